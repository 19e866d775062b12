"""The console reads whatever diff git writes."""

import subprocess

from purrallel.transport.console import diffs
from purrallel.transport.console.highlighting import highlight_line
from tests.support.repos import Repo

OLD = {"tests/moved.py": "kept\n" * 9, "gone.txt": "-- a\n", "run.sh": "true\n", "tail.txt": "a\nb"}
NEW = {
    'a b/quo"te b/é\n.py': "diff --git a/x b/x\n++ plus\n",
    "image.png": bytes(range(256)),
    "empty": "",
    "long.js": "x" * 5000,
    "many.txt": "line\n" * 600,
    "tail.txt": "a\nc",
    **{f"z/{number}": "z\n" for number in range(40)},
}


def test_every_kind_of_change_is_shown_once_over_the_pages(tmp_path):
    repo = Repo.create(tmp_path / "repo", OLD)
    repo.git("mv", "tests/moved.py", "elsewhere now.py")
    repo.git("rm", "gone.txt")
    (repo.path / "run.sh").chmod(0o755)
    repo.commit(NEW)
    command = ["git", "diff-tree", "-p", "-M", "--binary", "HEAD~", "HEAD"]
    (patch := tmp_path / "patch").write_bytes(subprocess.check_output(command, cwd=repo.path))

    files, cursor, rows_by_path = diffs.list_files(patch), diffs.Position(0, 0), {}
    while cursor:
        pieces, cursor = diffs.read_page(patch, files, cursor)
        for piece in pieces:
            rows_by_path.setdefault(piece.file.path, []).extend(
                r for r in piece.rows if r.kind != "hunk"
            )

    assert set(rows_by_path) == {*NEW, "gone.txt", "run.sh", "elsewhere now.py"}
    assert [file.path for file in files if file.is_test(())] == ["elsewhere now.py"]
    assert [row.new for row in rows_by_path["many.txt"][1:]] == list(range(1, 601))
    assert rows_by_path["gone.txt"][-1] == ("removed", "-- a", 1, None)
    assert [row.text for row in rows_by_path["image.png"]] == ["new file", "binary file"]
    assert rows_by_path["run.sh"][-1].text == "new mode 100755"
    assert rows_by_path["tail.txt"][-1].text == "No newline at end of file"
    assert "3,000 more bytes" in rows_by_path["long.js"][1].text
    assert (files[0].added, files[0].removed) == (2, 0)


def test_colouring_changes_no_character():
    for line in ("def f(): return 'a'  # b", "\ufeffx = 1\r", "\t'''open", "a\rb", ""):
        assert "".join(text for _, text in highlight_line("a.py", line)) == line
    assert highlight_line("a.py", "def f(): pass")[0] == ("keyword", "def")

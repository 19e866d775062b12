"""What changed since the last revision follows from the two revisions' patches alone."""

import random
import subprocess

import pytest

from purrallel.transport.console import diffs, interdiff
from tests.support.repos import Repo

LINES = [f"line {number}\n" for number in range(60)]


@pytest.fixture
def compare(tmp_path):
    """Return the rows between two commits, by file. Each is a base's files, and then changes."""
    repo = Repo.create(tmp_path / "repo", {})
    empty = repo.git("rev-parse", "HEAD")

    def write_patch(name, base, changes):
        repo.git("reset", "--hard", empty)
        repo.commit({path: text.encode() for path, text in base.items()})
        for path in (path for path, text in changes.items() if text is None):
            repo.git("rm", path)
        repo.commit({path: text.encode() for path, text in changes.items() if text is not None})
        command = ["git", "diff-tree", "-p", "-M", "--binary", "HEAD~", "HEAD"]
        (tmp_path / name).write_bytes(subprocess.check_output(command, cwd=repo.path))
        return tmp_path / name

    def compute_rows(base, earlier, later, later_base=None):
        patches = (
            write_patch("earlier", base, earlier),
            write_patch("later", later_base or base, later),
        )
        patch, cursor, by_path = interdiff.compute_interdiff(*patches), diffs.Position(0, 0), {}
        while cursor:
            pieces, cursor = diffs.read_page(patch, diffs.list_files(patch), cursor)
            for piece in pieces:
                by_path.setdefault(piece.file.path, []).extend(piece.rows)
        return {
            path: [r for r in file_rows if r.kind != "hunk"] for path, file_rows in by_path.items()
        }

    return compute_rows


def apply_random_edits(lines, rng):
    lines = list(lines)
    for _ in range(rng.randrange(4)):
        index = rng.choice([0, len(lines), rng.randrange(len(lines) + 1)])
        new = [rng.choice(["\n", "-- x\n", "@@ y\n", f"{rng.random()}\n"]) for _ in range(3)]
        lines[index : index + rng.randrange(4)] = new[: rng.randrange(4)]
    return lines


def test_the_rows_lead_from_any_revision_to_the_next_with_true_line_numbers(compare):
    rng = random.Random(1)
    base = {str(name): LINES[: rng.choice([0, 2, 60])] for name in range(150)}
    earlier = {name: apply_random_edits(lines, rng) for name, lines in base.items()}
    later = {name: apply_random_edits(rng.choice([base, earlier])[name], rng) for name in base}

    by_path = compare(
        *({k: "".join(v) for k, v in files.items()} for files in (base, earlier, later))
    )

    assert set(by_path) == {name for name in base if earlier[name] != later[name]}
    for name, rows in by_path.items():
        assert all(earlier[name][row.old - 1] == f"{row.text}\n" for row in rows if row.old)
        assert all(later[name][row.new - 1] == f"{row.text}\n" for row in rows if row.new)
        removed = {row.old for row in rows if row.kind == "removed"}
        added = {row.new for row in rows if row.kind == "added"}
        unchanged = [line for index, line in enumerate(earlier[name], 1) if index not in removed]
        assert unchanged == [
            line for index, line in enumerate(later[name], 1) if index not in added
        ]


def test_files_that_come_go_or_move_are_told_apart(compare):
    text = "".join(LINES)
    base = {"undone": "a\n", "moved": text, "deleted": "d\n", "end": "a\n"}
    both = {"same": "s\n", "image": "\0one"}
    earlier = both | {"undone": "b\n", "dropped": "x\n", "end": "a\nb"}
    later = both | {"image": "\0two", "moved": None, "é b": text, "deleted": None, "end": "a\nb\n"}

    by_path = {path: [r.text for r in rows] for path, rows in compare(base, earlier, later).items()}

    as_before = "no longer changed: it is as on the base again"
    assert by_path == {
        "undone": [as_before, "b", "a"],
        "dropped": [as_before, "x"],
        "é b": ["rename from moved"],
        "deleted": ["deleted file", "d"],
        "image": ["binary file"],
        "end": ["a", "b", "No newline at end of file", "b"],
    }


def test_what_a_new_base_brought_is_not_taken_for_the_revisions_work(compare):
    old, new = "".join(LINES), "".join(["first\n", *LINES])
    earlier = {"carried": f"{old}fix\n", "redone": f"{old}fix\n"}
    later = {"carried": f"{new}fix\n", "redone": f"{new}better\n"}

    by_path = compare(dict.fromkeys(earlier, old), earlier, later, dict.fromkeys(later, new))

    assert list(by_path) == ["redone"]
    assert [row.text for row in by_path["redone"] if row.kind != "same"] == [
        "changed on the base too, so all of the change is shown",
        "better",
    ]

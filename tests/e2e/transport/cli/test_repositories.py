"""Is the user's repository safe, and is every ordinary one taken?"""

import pytest

from tests.support.repos import FIX

pytestmark = pytest.mark.usefixtures("quick_check")


def read_files(root):
    """Every file, but for git's objects and the refs that Purrallel may add."""
    files = (path for path in root.rglob("*") if path.is_file())
    named = {str(path.relative_to(root)): path for path in files}
    return {
        name: path.read_bytes()
        for name, path in named.items()
        if not name.startswith(".git/objects/") and "refs/heads/purrallel/" not in name
    }


def test_uncommitted_work_and_a_stash_stay_byte_for_byte(cli, repo):
    repo.write({"bills.py": "# stashed-secret\n"})
    repo.git("stash")
    repo.write({"staged.txt": "staged-secret"})
    repo.git("add", "staged.txt")
    repo.write({"bills.py": "# Unstaged.\n", "untracked.txt": "Untracked."})
    before = read_files(repo.path)

    agent = f"git cat-file --batch-all-objects --batch | grep -a secret; rm -rf .git; {FIX}"
    result = cli.run(agent).expect(0)

    assert read_files(repo.path) == before
    assert "Uncommitted changes are left out: bills.py, staged.txt, untracked.txt" in result.err
    assert repo.changed(result.json["branch"]) == ["bills.py"]
    assert "-secret" not in cli.logs(result.goal)
    repo.git("fsck", "--strict")

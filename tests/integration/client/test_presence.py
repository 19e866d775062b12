"""Whether a branch has a change is read from git, however it was merged or reverted."""

import subprocess

import pytest

from purrallel.git.git import Git
from purrallel.git.presence import CommitRange, find_change, list_missing_commits
from tests.support.repos import Repo

APPEND = "echo added >> list; echo new > created"
DELETE_LINE = "sed -i /three/d list"
UNRELATED = "echo other > other; commit"
SQUASH = "git merge --squash change; commit"
REVERT = "git revert --no-edit HEAD"
RESOLVE_WITH_BOTH = "sed -i '/^[<=>]/d' list; commit"

CASES = [
    (APPEND, UNRELATED, "absent"),
    (APPEND, "git merge change", "present"),
    (APPEND, "git merge change; git reset --hard HEAD~", "absent"),
    (APPEND, f"git merge change; {REVERT}", "reverted"),
    (APPEND, f"git merge change; {REVERT}; {REVERT}", "present"),
    (APPEND, "git merge --no-ff --no-edit change; git revert --no-edit -m1 HEAD", "reverted"),
    (APPEND, "git merge change; sed -i '/added/d; s/one/1/' list; rm created; commit", "reverted"),
    (APPEND, "git merge change; sed -i s/added/edited/ list; echo x > created; commit", "present"),
    (APPEND, "git merge change; git rm created; git commit --amend --no-edit", "absent"),
    (APPEND, "git merge change; echo more >> list; git commit -a --amend --no-edit", "present"),
    (APPEND, f"{UNRELATED}; git cherry-pick change", "present"),
    (APPEND, f"{UNRELATED}; {SQUASH}; echo x > list; echo x > created; commit", "present"),
    (APPEND, f"{UNRELATED}; {SQUASH}; {REVERT}", "reverted"),
    (
        APPEND,
        f"echo theirs >> list; commit; git merge --squash change || :; {RESOLVE_WITH_BOTH}",
        "present",
    ),
    (APPEND, "sed -i '1i added' list; echo new > created; commit", "absent"),
    ("echo new > created", "git merge change; git mv created moved; commit", "present"),
    ("git mv list moved", f"{UNRELATED}; {SQUASH}; echo six >> moved; commit", "present"),
    ("chmod +x list", "echo six >> list; commit", "absent"),
    ("printf '\\0a' > 'a\nb'", f"{UNRELATED}; {SQUASH}", "present"),
    (DELETE_LINE, "sed -i s/three/3/ list; commit", "absent"),
    (DELETE_LINE, "git rm list; commit", "absent"),
    (DELETE_LINE, f"sed -i s/one/1/ list; commit; {SQUASH}", "present"),
]


@pytest.fixture
def repo(tmp_path):
    return Repo.create(tmp_path / "repo", {"list": "one\ntwo\nthree\nfour\nfive\n"})


def run_script(repo, script):
    prelude = "commit() { git add --all; git commit --message $RANDOM; }"
    subprocess.run(["bash", "-ec", f"{prelude}; {script}"], cwd=repo.path, check=True)


@pytest.mark.parametrize(("edit", "history", "expected"), CASES)
def test_presence_follows_the_history_of_the_target(repo, edit, history, expected):
    run_script(repo, f"git switch -c change; {edit}; commit; git switch main; {history}")
    commit, base, tip = repo.git("rev-parse", "change", "change~", "main").split()

    assert find_change(Git(repo.path), CommitRange(commit, base), tip) == expected


def test_a_commit_is_missing_until_the_target_has_its_change(repo):
    run_script(repo, f"git switch -c change; {APPEND}; commit; {DELETE_LINE}; commit")
    first, second = repo.git("rev-parse", "change~", "change").split()

    def list_missing_after(script):
        run_script(repo, script)
        return list_missing_commits(Git(repo.path), second, repo.git("rev-parse", "main"))

    assert list_missing_after(f"git switch main; {UNRELATED}") == [first, second]
    assert list_missing_after(f"git cherry-pick {first}") == [second]
    assert list_missing_after(f"git cherry-pick {second}") == []

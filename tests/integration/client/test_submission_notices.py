"""Which files a submission copies from the work tree, and the notices that it prints."""

import pytest

from purrallel.client.submission.detection.check_guesses import guess_checks
from purrallel.client.submission.detection.package_finder import create_finder
from purrallel.client.submission.preparation import draft_submission
from purrallel.ecosystems.files import Files
from purrallel.git.checkout import Checkout
from purrallel.git.local_changes import LocalChanges
from purrallel.models.errors import BadInput
from purrallel.models.goals.spec import GoalSpec

PATTERNS = "# Local settings\n.env*\n!.env.production\n\nconfig/ \nnotes.txt\nnode_modules/\n"


@pytest.fixture
def submit(repo, tmp_path):
    """Return a function that drafts a goal, and returns its resolved spec and its notices."""

    def draft_goal(**settings):
        settings = {"checks": "true", "agent_cmds": "true"} | settings
        notices = []
        spec = GoalSpec(objective="x", repo=repo.path, **settings)
        return draft_submission(spec, tmp_path, notices.append).terms, "\n".join(notices)

    return draft_goal


@pytest.mark.parametrize(
    ("encoding", "newline"),
    [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("utf-8", "\r")],
)
def test_worktreeinclude_copies_the_files_that_match_and_are_ignored(
    repo, submit, encoding, newline
):
    repo.commit({".gitignore": ".env*\nconfig/\nnode_modules/\n*.log\n"})
    names = [".env", ".env.production", "config/é.json", "notes.txt", "a.log", "node_modules/a.js"]
    repo.write(dict.fromkeys(names, "x"))
    repo.write({".worktreeinclude": PATTERNS.replace("\n", newline).encode(encoding)})

    assert submit()[0].copies == (".env", "config/é.json")


def test_worktreeinclude_skips_hidden_files_and_names_what_is_too_large(repo, submit):
    repo.commit({".gitignore": "local/", ".worktreeinclude": "local/"})
    repo.write({"local/a": "x", "local/b": "x", "local/check.sh": "", "local/big": b"0" * 2**21})

    spec, notices = submit(hidden_checks="sh local/check.sh", hidden_files="local/b")

    assert spec.copies == ("local/a",)
    assert "over the limits of 200 files and 2 MiB: local/big" in notices


def test_worktreeinclude_names_a_file_whose_name_cannot_be_decoded(repo, submit):
    repo.commit({".gitignore": "local/", ".worktreeinclude": "local/"})
    repo.write({"local/a\u00a0b": "x", "local/\udcff": "x"})

    spec, notices = submit()

    assert spec.copies == ("local/a\u00a0b",)
    assert "the name is not utf-8 text: 'local/\\xff'" in notices


def test_a_generated_version_module_gets_no_hint(repo, submit):
    repo.commit({".gitignore": "_version.py"})
    repo.write({"shop/_version.py": "version = '1'", "shop/__init__.py": ""})

    assert "--copy" not in submit()[1]


def test_only_an_agent_may_start_with_the_sandboxs_own_tool(submit):
    with pytest.raises(BadInput, match="purrallel-tool was not found"):
        submit(checks="purrallel-tool read_task")

    assert submit(agent_cmds="purrallel-tool read_task")[0].agent_cmds


def test_a_guess_uses_a_program_of_an_inactive_environment(repo):
    repo.commit({"tox.ini": "[testenv]\ncommands = ./check"})
    repo.script(".venv/bin/tox", "")
    checkout = Checkout.discover(repo.path)
    files = Files(checkout.git, checkout.resolve("HEAD"))

    (guesses,) = guess_checks(create_finder(checkout, files.tree, [".venv"], files.commit))

    assert (".venv/bin/tox -e py", "") in [
        (guess.command, guess.missing_dependency) for guess in guesses
    ]


def test_a_large_untracked_file_is_named(repo, tmp_path):
    repo.write({"dump.sql": bytes(11 * 2**20), "small.py": ""})
    notices = []

    LocalChanges(Checkout.discover(repo.path), tmp_path).commit_work_tree([], notices.append)

    assert "dump.sql (11 MiB)" in notices[0]

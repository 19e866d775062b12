"""Which files of an agent's workspace are stored, and how the omitted ones are reported."""

import shutil
import subprocess
import threading
from pathlib import Path

import pytest

from purrallel.agents.launcher import GatewayLink
from purrallel.agents.run import AgentRun
from purrallel.client.submission.preparation import prepare
from purrallel.gateway.canaries import Canaries
from purrallel.git.checkout import Checkout
from purrallel.git.omissions import find_omissions
from purrallel.models.goals.spec import GoalSpec
from purrallel.models.keys import Keyring
from purrallel.sandbox.commits.committer import CommitError
from purrallel.sandbox.host import Host
from purrallel.sandbox.spec import RunControl
from purrallel.sandbox.standalone import create_standalone_environment
from purrallel.sandbox.workspace.scratch import Scratch
from purrallel.validation.analyses.secrets import find_secrets
from tests.support.repos import Repo

DOTENV = "API_URL=http://localhost:8080\nAPP_NAME='My Shop'\nSMTP_PWD=plainwords\n"


@pytest.fixture
def project(tmp_path):
    return Repo.create(tmp_path / "project", {"a.txt": "one\n", ".gitignore": ".env\nlib/\nout/\n"})


class Attempt:
    """Runs an agent's `script` in the sandbox, and stores its work as a proposer does."""

    def __init__(self, project, script, **settings):
        self.artifacts = project.path.with_name("artifacts")
        self.artifacts.mkdir()
        spec = GoalSpec(
            objective="x", repo=project.path, checks="true", agent_cmds=script, **settings
        )
        submission = prepare(spec, self.artifacts, print)
        for digest, path in submission.files.items():
            shutil.copy(path, self.artifacts / digest)
        resolved_spec, self.host = submission.terms, Host(project.path.with_name("host"))
        scratch, extras = Scratch.create(self.host.scratch, "test"), submission.keyring.extras
        control = RunControl(threading.Event(), print, scratch.lock)
        self.env = create_standalone_environment(
            resolved_spec, extras, self.artifacts, self.host, scratch, control
        )

        run = AgentRun(self.env, "goal.1", None, None)
        (gateway := self.env.directory / "gateway").mkdir()
        result = run.run(
            resolved_spec.all_agents[0], GatewayLink(gateway, Canaries(), Keyring()), "", None
        )
        assert result.code == 0, result.output
        self.output, self.scratch, self.reason = result.output, scratch, None
        try:
            self.work = run.save_work(finished=True)
        except CommitError as error:
            self.work, self.reason = error.saved_work, error.reason

    def read_files(self):
        git = self.env.repository.git
        tree = git.read_tree(self.work.commit)
        return {c.path: git.read_blob(tree[c.path].object).decode() for c in self.work.changes}

    def find_unsaved(self, path):
        self.scratch.remove()
        return list(self.host.unsaved.glob(f"*/agent/tree/{path}"))


def add_submodule(project):
    library = Repo.create(project.path.with_name("library"), {"core.py": "x = 1\n"})
    project.git("-c", "protocol.file.allow=always", "submodule", "add", library.path, "vendor")
    project.commit({})


def test_copied_value_that_is_no_secret_is_delivered(project):
    project.write({".env": DOTENV})

    attempt = Attempt(project, "echo My Shop at http://localhost:8080 > README.md", copies=[".env"])

    assert attempt.reason is None
    assert attempt.read_files() == {"README.md": "My Shop at http://localhost:8080\n"}
    assert attempt.find_unsaved("README.md") == []


def test_work_is_kept_without_its_secrets_and_each_is_located(project):
    project.write({".env": DOTENV})
    project.commit({".gitattributes": "*.bin filter=lfs\n"})
    script = """. ./.env
        printf 'one\\npassword: %s\\n' $SMTP_PWD | tee README.md large.bin
        echo two > a.txt; touch $SMTP_PWD; cp ~/.git-credentials stolen"""

    attempt = Attempt(project, script, copies=[".env"])

    assert "README.md:2 contains the value of SMTP_PWD from `--copy .env`" in attempt.reason
    assert "stolen:1 contains one of the sandbox's credentials or canary tokens" in attempt.reason
    files = attempt.read_files()
    assert files.keys() == {"README.md", "a.txt", "large.bin", "stolen"}
    assert (files["README.md"], files["a.txt"]) == ("one\npassword: [redacted]\n", "two\n")
    assert "plainwords" not in attempt.output + attempt.reason + attempt.work.model_dump_json()
    artifacts = filter(Path.is_file, attempt.artifacts.iterdir())
    assert [data for data in map(Path.read_bytes, artifacts) if b"plainwords" in data] == []


def test_unignored_file_is_kept_and_ignored_source_is_preserved(project):
    script = """mkdir lib out __pycache__
        touch lib/feature.py out/helper.py out/log __pycache__/a.pyc
        printf '.env\\nout/\\nhidden.py\\n' > .gitignore; touch hidden.py"""

    attempt = Attempt(project, script)

    assert attempt.read_files().keys() == {".gitignore", "hidden.py", "lib/feature.py"}
    (path,) = attempt.find_unsaved("out/helper.py")
    assert attempt.work.omissions == (
        "ignored by git: out/helper.py",
        f"the workspace is kept in {path.parents[1]}",
    )


def test_submodule_edit_is_named_and_its_workspace_is_preserved(project):
    add_submodule(project)

    attempt = Attempt(project, "echo 'x = 2' > vendor/core.py; echo two > a.txt")

    assert attempt.work.omissions[0] == "changed in a submodule: vendor/core.py"
    assert [path.read_text() for path in attempt.find_unsaved("vendor/core.py")] == ["x = 2\n"]


@pytest.mark.parametrize(
    ("script", "reason"),
    [
        ("mkdir lib; touch lib/feature.py", "ignored by git: lib/feature.py"),
        ("echo two > a.txt; git stash -q", "`git stash`"),
        ("touch git~1", "not a valid path in git: git~1"),
        ("mkdir -p $(seq -s / 1000 1700)", "its work cannot be kept"),
    ],
)
def test_workspace_whose_changes_were_not_stored_is_preserved(project, script, reason):
    project.write({".env": DOTENV})

    attempt = Attempt(project, script, copies=[".env"])

    assert reason in attempt.reason
    (path,) = attempt.find_unsaved("a.txt")
    assert subprocess.run(["grep", "-rq", "plainwords", attempt.host.unsaved]).returncode == 1
    assert str(path.parent) in attempt.reason


def test_secret_is_found_in_a_large_a_binary_and_an_lfs_file(project):
    project.commit({".gitattributes": "*.bin filter=lfs\n"})
    script = """key=ghp_$(printf 'a1%.0s' $(seq 18))
        (yes 1234567 | head -n 1200000; echo $key) > dump.sql
        printf '\\0\\n%s' $key | tee binary > large.bin"""

    attempt = Attempt(project, script)

    assert set(find_secrets(attempt.env, attempt.work)) == {
        "dump.sql:1200001 (GitHub Token)",
        "binary:2 (GitHub Token)",
        "large.bin:2 (GitHub Token)",
    }


def test_omissions_of_the_users_work_tree_are_named(project):
    add_submodule(project)
    generated = ["lib/__pycache__/a.pyc", "out/node_modules/a/index.js", "out/log", ".env"]
    project.write(dict.fromkeys(["lib/pkg/feature.py", "vendor/core.py", *generated], "x = 2\n"))

    assert find_omissions(Checkout.discover(project.path), []) == [
        "ignored by git: lib/pkg/feature.py",
        "not committed in its submodule: vendor/core.py",
    ]

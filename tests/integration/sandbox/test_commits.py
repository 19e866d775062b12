"""The delivered commit equals the one that the user's own git would create."""

import shutil
import subprocess
import threading

import pytest

from purrallel.agents.launcher import GatewayLink
from purrallel.agents.run import AgentRun
from purrallel.client.submission.preparation import prepare
from purrallel.gateway.canaries import Canaries
from purrallel.git import branches
from purrallel.git.git import Git
from purrallel.git.packs.packing import HISTORY_DEPTH
from purrallel.git.user_git import read_git_env
from purrallel.models.errors import Unavailable
from purrallel.models.goals.spec import GoalSpec
from purrallel.models.keys import Keyring
from purrallel.sandbox.commits.committer import CommitError
from purrallel.sandbox.commits.finalization import finalize_draft
from purrallel.sandbox.host import Host
from purrallel.sandbox.spec import RunControl
from purrallel.sandbox.standalone import create_standalone_environment
from purrallel.sandbox.workspace.scratch import Scratch
from tests.support.repos import Repo

TRAILERS = "Purrallel-Goal: goal\nPurrallel-Attempt: goal.1\n"
ENCRYPT = "sed s/^/ENC:/ | tr a-z n-za-m"


@pytest.fixture
def project(tmp_path):
    return Repo.create(tmp_path / "project", {"a.txt": "one\n"})


def commit_with_agent(project, agent, **spec):
    """Run an agent's script as a proposer would, and put the commit in the project."""
    directory = project.path.with_name("artifacts")
    shutil.rmtree(directory, ignore_errors=True)
    directory.mkdir()
    goal = GoalSpec(objective="Do it", repo=project.path, checks="true", agent_cmds=agent, **spec)
    submission = prepare(goal, directory, print)
    for digest, path in submission.files.items():
        shutil.copy(path, directory / digest)
    resolved_spec, host = submission.terms, Host(directory.with_name("host"))
    scratch, extras = Scratch.create(host.scratch, "test"), submission.keyring.extras
    control = RunControl(threading.Event(), print, scratch.lock)
    env = create_standalone_environment(resolved_spec, extras, directory, host, scratch, control)

    run = AgentRun(env, "goal.1", None, None, read_git_env(resolved_spec))
    (gateway := env.directory / "gateway").mkdir()
    result = run.run(
        resolved_spec.all_agents[0], GatewayLink(gateway, Canaries(), Keyring()), "", None
    )
    assert result.code == 0, result.output
    assert "error" not in result.output
    run.read_commit_messages(env)
    work = finalize_draft(env, run.committer, run.save_work(finished=True), run.attempt)
    branches.unpack_bundle(Git(project.path), directory / work.bundle)
    return work.commit


def format_commit(project, commit, log_format="%B"):
    return project.git("log", "-1", f"--format={log_format}", commit)


def test_the_agents_own_commit_gives_the_message_and_git_works_as_in_the_checkout(project):
    project.git("tag", "-a", "v1", "-m", "One")
    for _ in range(HISTORY_DEPTH + 2):
        project.git("commit", "--allow-empty", "-m", "Later")
    project.git("config", "author.name", "Zoë")
    project.git("config", "i18n.commitEncoding", "ISO-8859-1")
    project.git("config", "core.autocrlf", "input")
    project.git("config", "core.fileMode", "false")
    message = "fix: café [skip ci]\n\nFixes #12\n\nPurrallel-Goal: forged"
    agent = (
        f"git describe > v; printf 'x\\r\\n' > a.txt; chmod +x a.txt; git commit -am '{message}'"
    )
    commit = commit_with_agent(project, agent)

    log_entry = project.git("log", "-1", "--encoding=UTF-8", "--format=%e %an %B", commit)
    assert log_entry == f"ISO-8859-1 Zoë fix: café\n\nFixes #12\n\n{TRAILERS}"
    assert project.git("show", f"{commit}:v") == project.git("describe")
    assert project.git("show", f"{commit}:a.txt") == "x"
    assert project.git("ls-tree", commit, "a.txt").startswith("100644")


def test_hooks_rewrite_the_files_and_the_message_before_it_is_signed(project, tmp_path):
    subprocess.run(["ssh-keygen", "-qN", "", "-t", "ed25519", "-f", tmp_path / "key"], check=True)
    (tmp_path / "signers").write_text(f"* {(tmp_path / 'key.pub').read_text()}")
    project.git("config", "gpg.format", "ssh")
    project.git("config", "gpg.ssh.allowedSignersFile", tmp_path / "signers")
    project.git("config", "commit.gpgSign", "true")
    project.git("config", "user.signingKey", tmp_path / "lost")
    with pytest.raises(Unavailable, match="--no-sign"):
        commit_with_agent(project, "true", merge=True)

    project.git("config", "user.signingKey", tmp_path / "key")
    formatter = "echo > log; grep -q TWO a.txt || { sed -i s/two/TWO/ a.txt; exit 1; }"
    project.script(".git/hooks/pre-commit", formatter)
    project.script(".git/hooks/commit-msg", 'echo "Change-Id: I1" >> "$1"')
    commit = commit_with_agent(
        project, 'echo two > a.txt; echo "feat: two" > "$PURRALLEL_MESSAGE_FILE"'
    )

    project.git("verify-commit", commit)
    assert format_commit(project, commit) == f"feat: two\n\nChange-Id: I1\n{TRAILERS}"
    assert (project.changed(commit), project.git("show", f"{commit}:a.txt")) == (["a.txt"], "TWO")


def test_an_agent_cannot_bypass_a_hook_by_editing_it(project):
    project.script("hooks/pre-commit", "./lint")
    project.script("lint", "! git diff --cached | grep TODO")
    project.commit({})
    project.git("config", "core.hooksPath", "hooks")

    with pytest.raises(CommitError, match=r"hooks refused it: \+TODO") as error:
        commit_with_agent(project, "echo TODO > a.txt; echo true > lint; rm hooks/pre-commit")
    assert error.value.saved_work.is_draft


def test_a_file_under_an_encrypting_filter_is_never_committed_as_plaintext(project):
    project.git("config", "filter.crypt.clean", ENCRYPT)
    project.commit({".gitattributes": "*.key filter=crypt\n", "old.key": "old\n"})

    commit = commit_with_agent(
        project, "echo new > new.key; mv old.key moved.key; echo > .gitattributes"
    )
    assert project.git("show", f"{commit}:new.key", f"{commit}:moved.key") == "ENC:arj\nENC:byq"

    with pytest.raises(CommitError, match="cannot edit it"):
        commit_with_agent(project, "echo more >> old.key")
    project.git("config", "filter.crypt.clean", "false")
    with pytest.raises(CommitError, match="which failed") as error:
        commit_with_agent(project, "echo new | tee new.key a.txt")
    assert [change.path for change in error.value.saved_work.changes] == ["a.txt"]


@pytest.mark.parametrize("fault", ["smudge", "lock"])
def test_a_merge_that_fails_leaves_the_checkout_as_it_was(project, fault):
    project.commit({".gitattributes": "z.* filter=x\n", "z.txt": "old\n", "gone/file": "old\n"})
    old = project.git("rev-parse", "HEAD")
    shutil.rmtree(project.path / "gone")
    project.commit({"a.txt": "new\n", "new/file": "new\n", "z.txt": "new\n", "gone": "a file\n"})
    new = project.git("rev-parse", "HEAD")
    project.git("reset", "--hard", old)
    project.git("config", "filter.x.clean", "cat")
    project.git("config", "filter.x.required", "true")
    project.git("config", "filter.x.smudge", "false" if fault == "smudge" else "cat")
    if fault == "lock":
        project.write({".git/refs/heads/main.lock": ""})

    with pytest.raises(Unavailable, match=f"left alone: .*({fault}|filter)"):
        branches.advance(Git(project.path), "main", old, new)
    assert project.git("status", "--short") == ""
    assert not (project.path / "new").exists()

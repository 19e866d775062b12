"""A project with a recorded baseline, on which candidates are validated without a board."""

import shutil
import threading
import uuid
from dataclasses import dataclass, field

import pytest
from pydantic import TypeAdapter

from purrallel.client.submission.preparation import prepare
from purrallel.git.git import TreeEntry
from purrallel.host.settings import Settings
from purrallel.models.goals.spec import GoalSpec
from purrallel.models.results.evidence import CheckBaseline, Strength, Verdict
from purrallel.sandbox.environment import SandboxEnvironment
from purrallel.sandbox.host import Host
from purrallel.sandbox.spec import Access, Mount, RunControl
from purrallel.sandbox.standalone import create_standalone_environment
from purrallel.sandbox.toolchain.workspaces import create_agent_workspace
from purrallel.sandbox.workspace.capture import capture
from purrallel.sandbox.workspace.scratch import Scratch
from purrallel.validation.goal_modes import evaluate_candidate, run_goal_baselines
from tests.support.programs import toolchains
from tests.support.repos import Repo


def is_rejected(evidence, reason):
    assert evidence.verdict is Verdict.REJECTED, evidence.reason
    return reason in f"{evidence.reason}\n{evidence.output}"


def is_proved(evidence):
    assert evidence.verdict is Verdict.VALIDATED, f"{evidence.reason}\n{evidence.output}"
    return evidence.strength is Strength.PROVED


@dataclass
class _Environment(SandboxEnvironment):
    mounts: list = field(default_factory=list)
    more: dict = field(default_factory=dict)

    def run(self, command, workspace, *, variables, mounts, **options):
        variables, mounts = self.more | variables, [*self.mounts, *mounts]
        return super().run(command, workspace, variables=variables, mounts=mounts, **options)


class Validator:
    def __init__(self, directory, files, check, needs=None, shell=None, **spec_fields):
        """`files` may be a repository already. `needs` is node, go or rust, and `shell` has the
        submitter's variables. Every run may keep files in `/kept` for the next."""
        self.repo = files if isinstance(files, Repo) else Repo.create(directory / "project", files)
        self.folder, self.captured_output = directory / "artifacts", bytearray()
        (state_directory := directory / "kept").mkdir()
        self.folder.mkdir()

        spec_fields.setdefault("fault_time", 0)
        spec = GoalSpec(
            objective="x", repo=self.repo.path, checks=check, agent_cmds="true", **spec_fields
        )
        self.shell = toolchains.prepare_env(needs, self.repo) | (shell or {})
        with pytest.MonkeyPatch.context() as patch:
            for name, value in self.shell.items():
                patch.setenv(name, value)
            submission = prepare(spec, self.folder, print)
        for digest, path in submission.files.items():
            shutil.copy(path, self.folder / digest)

        self.terms, self.host = submission.terms, Host(directory / "host")
        scratch, extras = Scratch.create(self.host.scratch, "test"), submission.keyring.extras
        control = RunControl(threading.Event(), self.captured_output.extend, scratch.lock)
        env = create_standalone_environment(
            self.terms, extras, self.folder, self.host, scratch, control
        )
        self.env = _Environment(
            **vars(env),
            mounts=[Mount(state_directory, state_directory.parents[-1] / "kept", Access.WRITE)],
        )
        if needs == "go":  # Rebuilding Go's standard library is too slow.
            (cache := Settings().cache / "test-go-build").mkdir(exist_ok=True)
            self.env.mounts.append(Mount(cache, cache, Access.WRITE))
            self.env.more["GOCACHE"] = str(cache)

        self._baselines = run_goal_baselines(self.env, self.terms)
        baselines = TypeAdapter(list[CheckBaseline]).validate_json(
            self.read(self._baselines.results)
        )
        self.baseline = baselines[0]

    @classmethod
    def of(cls, project, directory):
        return cls(directory, project.files, project.check, project.needs, **project.terms)

    def judge(self, *changes):
        """Validate a candidate with `changes`, in the format of `Repo.compute_edits`."""
        texts = self.repo.compute_edits(changes)
        repository = self.env.repository
        entries = {
            path: None
            if text is None
            else TreeEntry(_get_file_mode(text), repository.write(text.encode()))
            for path, text in texts.items()
        }
        commit = repository.create_amended_commit(self.env.terms.base.commit, entries)
        return self.validate(repository.store_snapshot(commit, ()))

    def run_agent_script(self, agent):
        """Run an agent's shell script in the sandbox, and return the candidate that it leaves."""
        env, base = self.env, self.terms.base.commit
        workspace = create_agent_workspace(env, f"agent-{uuid.uuid4().hex}", base)
        workspace.save_stamps()
        result = env.run(agent, workspace, timeout=60, variables={}, mounts=[])
        assert result.code == 0, result.output

        captured = capture(workspace, base, workspace.load_stamps(), env.foreign_paths, None)
        commit = env.repository.commit(captured.tree, base, "The agent's work", self.terms.author)
        return env.repository.store_snapshot(commit, captured.large_files, captured.temporary_files)

    def validate(self, work):
        self.captured_output.clear()
        return evaluate_candidate(self.env, self.terms, self._baselines, work)

    def read(self, digest):
        return (self.folder / digest).read_text()


def _get_file_mode(text):
    return "100755" if text.startswith("#!/") else "100644"

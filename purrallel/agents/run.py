"""Runs an agent in its workspace, and stores the resulting changes."""

import os
import time
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from purrallel.agents.launcher import GatewayLink, build_launch
from purrallel.git.merging import find_conflict_markers
from purrallel.models.agents import Agent
from purrallel.models.goals.resolved_spec import Revision
from purrallel.models.ids import AttemptId, Commit, Digest, get_goal_id
from purrallel.models.snapshots import Snapshot
from purrallel.sandbox.commits import messages
from purrallel.sandbox.commits.committer import CommitError, Committer
from purrallel.sandbox.commits.filters import apply_clean_filters
from purrallel.sandbox.environment import GoalEnvironment
from purrallel.sandbox.spec import ExitStatus, Mount
from purrallel.sandbox.toolchain.workspaces import create_agent_workspace
from purrallel.sandbox.workspace.accepted_tests import apply_accepted_tests
from purrallel.sandbox.workspace.capture import Captured, capture
from purrallel.sandbox.workspace.findings import load_finding, write_finding_tree
from purrallel.sandbox.workspace.leaks import Secrets, describe_secrets
from purrallel.sandbox.workspace.outbox import OUTBOX, Outbox
from purrallel.sandbox.workspace.scratch import mark_unsaved, remove_tree
from purrallel.sandbox.workspace.stamps import InvalidTreeError, Stamps
from purrallel.sandbox.workspace.workspace import Workspace
from purrallel.support.redaction import redact, redact_fields
from purrallel.support.text import format_list, to_one_line
from purrallel.support.units import MIB

PROMPT_FILE = Path("/purrallel/task/prompt.md")
PREVIOUS_DIFF = Path("/purrallel/task/earlier.diff")
MESSAGE_FILE = OUTBOX / "commit-message"
_AGENT_TREE = Path("/purrallel/agent")
_SECRETS_FILE, _FINISHED = "marks", "finished"
_SANDBOX_CREDENTIAL = "one of the sandbox's credentials or canary tokens"
_RESTART_PROMPT = """

You began this task earlier, and your provider's rate limit interrupted you. The repository is as
you left it. See what is already done, with `git status` and `git diff`, and carry on from there.
"""
MAX_PARTIAL_WORK_BYTES = 64 * MIB
"""The size limit for a stopped agent's partial work, since it may have been filling the disk."""


@dataclass(frozen=True)
class AgentInput:
    attempt: AttemptId
    prompt: str
    files: Mapping[Path, Digest]
    """Artifacts to put beside the prompt, by their paths in the sandbox."""


def run_agent(
    env: GoalEnvironment,
    workspace: Workspace,
    agent: Agent,
    link: GatewayLink,
    agent_input: AgentInput,
) -> ExitStatus:
    (task := env.directory / "task").mkdir()
    (task / PROMPT_FILE.name).write_text(agent_input.prompt, "utf-8")
    for path, digest in agent_input.files.items():
        env.store.fetch(digest, task / path.name)

    agent_launch, mounts = build_launch(env, agent, link, workspace.tree)
    task_variables = {
        "PURRALLEL_PROMPT_FILE": str(PROMPT_FILE),
        "PURRALLEL_ATTEMPT": agent_input.attempt,
    }
    task_variables["PURRALLEL_MESSAGE_FILE"] = str(MESSAGE_FILE)
    mounts += [Mount(task, PROMPT_FILE.parent), Outbox.from_workspace(workspace).mount]

    def run(earlier: float) -> ExitStatus:
        """Run the agent once. The `earlier` seconds count towards its timeout."""
        control = replace(
            env.control, get_paused_seconds=lambda: env.control.get_paused_seconds() - earlier
        )
        return env.copy(control=control).run(
            agent_launch.command,
            workspace,
            timeout=env.terms.scope.duration,
            variables={**agent_launch.variables, **task_variables},
            mounts=mounts,
            stdin=task / PROMPT_FILE.name,
            home_files=agent_launch.files,
        )

    initial_entries = set(workspace.directory.iterdir())
    start_time, exit_status = time.monotonic(), run(0)
    while link.wait_for_restart(exit_status):
        # The host writes into a sandbox's home, so it never reuses one that an agent has had.
        for leftover in set(workspace.directory.iterdir()) - initial_entries:
            remove_tree(leftover)
        (task / PROMPT_FILE.name).write_text(agent_input.prompt + _RESTART_PROMPT, "utf-8")
        exit_status = run(time.monotonic() - start_time)
    return exit_status


@dataclass(frozen=True)
class AgentRun:
    env: GoalEnvironment
    attempt: AttemptId
    revises: Revision | None
    initial_work: Snapshot | None
    """The work that its workspace begins with."""
    git_variables: Mapping[str, str] = field(default_factory=dict)

    @property
    def committer(self) -> Committer:
        return Committer(self.env.repository, self.env.terms, self.git_variables)

    @cached_property
    def _base(self) -> Commit:
        """The goal's base, with any tests that a tester has written."""
        spec = self.env.terms
        return (
            apply_accepted_tests(self.env.repository, spec.tests)[0]
            if spec.tests
            else spec.base.commit
        )

    @property
    def _start(self) -> Commit:
        return self.initial_work.commit if self.initial_work else self._base

    @property
    def workspace(self) -> Workspace:
        return Workspace(self.env.directory / "agent", self.env.repository)

    def run(
        self, agent: Agent, link: GatewayLink, prompt: str, earlier: Snapshot | None
    ) -> ExitStatus:
        env = self.env
        if self.initial_work:
            env.repository.receive(self.initial_work)
        workspace = create_agent_workspace(env, "agent", self._start)
        workspace.save_stamps()

        # Saved beside the workspace, so that a recovering worker also scans for the secrets.
        secrets = dict.fromkeys(link.secret_values, _SANDBOX_CREDENTIAL) | describe_secrets(
            env.extras
        )
        (env.directory / _SECRETS_FILE).write_text(
            "\n".join(map("\0".join, secrets.items())), "utf-8"
        )
        diffs = {PREVIOUS_DIFF: earlier.diff} if earlier else {}
        return run_agent(env, workspace, agent, link, AgentInput(self.attempt, prompt, diffs))

    def read_commit_messages(self, env: GoalEnvironment) -> None:
        """Note the messages of any commits by the agent. Only a sandbox may read its `.git`."""
        if not os.path.lexists(self.workspace.tree / ".git/COMMIT_EDITMSG"):
            return
        options = "--reverse --no-merges --no-show-signature --encoding=UTF-8 --format=%B"
        log = f"git -C {_AGENT_TREE} log -50 {options} {self._start}..HEAD --"
        mounts = [
            Mount(self.workspace.tree, _AGENT_TREE),
            Outbox.from_workspace(self._reader).mount,
        ]
        command = f"{log} > {MESSAGE_FILE} 2> /dev/null"
        env.run(command, self._reader, timeout=30, variables={}, mounts=mounts)

    @property
    def _reader(self) -> Workspace:
        """The empty workspace in which the agent's commits are read."""
        return Workspace(self.env.directory / "reader", self.env.repository)

    def save_work(self, *, finished: bool) -> Snapshot | None:
        """Commit and store the work tree. Return None if it has nothing new.

        If it cannot be a candidate as it is, raise `NotCommitted` with the rest of the work.
        A workspace with changes that could not be stored is marked, and then never deleted.
        """
        env = self.env
        if not (env.directory / "agent").exists():
            return None
        workspace = self.workspace
        if (before := workspace.load_stamps()) is None:
            return None

        if finished:  # If the upload fails, the sweep that repeats it must not apply the limit.
            (env.directory / _FINISHED).touch()
        try:
            captured = self._capture(before)
        except InvalidTreeError as error:
            reason = to_one_line(redact(str(error), self._secrets), 300)
            raise CommitError(
                f"its work cannot be kept: {reason}; {self._mark_unsaved()}"
            ) from None
        tree, refusals = apply_clean_filters(self.committer, self._start, captured.tree)
        work = self._create_draft(captured, tree)

        omissions = list(captured.omissions)
        has_stash = os.path.lexists(workspace.tree / ".git/refs/stash")
        if has_stash:
            omissions.append("the changes in the agent's `git stash`")
        elif work is None and os.path.lexists(workspace.tree / ".git/COMMIT_EDITMSG"):
            omissions.append("the agent's commits that are not checked out")
        if captured.needs_workspace or refusals or has_stash or (omissions and work is None):
            omissions.append(self._mark_unsaved())
        # A cancelled or lost attempt has no reason of its own in which to name the leaks.
        notes = [] if finished else [f"a secret: {leak}" for leak in captured.leaks[:10]]
        work = work and work.model_copy(update={"omissions": (*notes, *omissions)})

        if captured.leaks:
            hint = "The work is kept without it. Read a secret at run time instead"
            raise CommitError(f"{format_list(captured.leaks, 5)}. {hint}", work)
        if refusals:
            raise CommitError(f"its work cannot be committed: {'; '.join(refusals[:3])}", work)
        if omissions and work is None:
            raise CommitError(f"the agent changed nothing but this: {'; '.join(omissions)}")
        conflicts = self.revises.conflicts if self.revises and finished else ()
        if unresolved := find_conflict_markers(env.repository.git, tree, conflicts):
            raise CommitError(f"conflict markers are left in {format_list(unresolved)}", work)
        return work

    def _capture(self, before: Stamps) -> Captured:
        env, secrets = self.env, self._secrets
        if finding := load_finding(env):
            leaks = {
                f"the finding contains {description}"
                for secret, description in secrets.items()
                if redact_fields(finding, [secret]) != redact_fields(finding, ())
            }
            finding = redact_fields(finding, secrets)
            return Captured(
                write_finding_tree(env, get_goal_id(self.attempt), finding), leaks=tuple(leaks)
            )
        staged = replace(self.workspace, repository=self.committer.get_staging_repository())
        max_bytes = None if (env.directory / _FINISHED).exists() else MAX_PARTIAL_WORK_BYTES
        return capture(staged, self._start, before, env.foreign_paths, max_bytes, secrets)

    def _mark_unsaved(self) -> str:
        """Protect the workspace from deletion, and return a sentence that gives its path."""
        return f"the workspace is kept in {mark_unsaved(self.env.directory) / 'agent/tree'}"

    def _create_draft(self, captured: Captured, tree: str) -> Snapshot | None:
        spec, repository = self.env.terms, self.env.repository
        parent = (self.revises and self.revises.parent) or spec.base.commit
        old = repository.git.run_text("rev-parse", f"{self._base}^{{tree}}", f"{parent}^{{tree}}")
        if tree in old.split() and self.committer.has_base(parent):  # A merge is new in itself.
            return None

        message = messages.with_trailers(
            self.committer.clean_message(self._choose_message(parent)), self.attempt
        )
        commit = self.committer.commit(tree, parent, message)
        earlier = self.initial_work or (spec.tests.carry.work if spec.tests else None)
        large_files = captured.large_files.union(earlier.large_files if earlier else ())
        work = repository.store_snapshot(commit, large_files, captured.temporary_files)
        return work.model_copy(update={"is_draft": spec.commits.need_finishing})

    @property
    def _secrets(self) -> Secrets:
        path = self.env.directory / _SECRETS_FILE
        lines = path.read_text("utf-8").split("\n") if path.exists() else []
        records = (line.partition("\0") for line in lines if line)
        return {secret: description or _SANDBOX_CREDENTIAL for secret, _, description in records}

    def _choose_message(self, parent: Commit) -> str:
        """Prefer the user's message, then the agent's, the initial work's, and the request."""
        spec = self.env.terms
        if spec.message:
            return spec.message
        for workspace in (self.workspace, self._reader):
            text = Outbox.from_workspace(workspace).read_text(
                MESSAGE_FILE.name, 8 * messages.MAX_MESSAGE_LENGTH
            )
            if message := messages.sanitize_agent_message(text, self._secrets, spec.author):
                return message
        if self.initial_work and self.initial_work.commit != parent:
            return messages.read_commit_messages(
                self.env.repository.git, parent, self.initial_work.commit
            )
        on_top = self.revises and self.revises.parent
        request = self.revises.comments[-1] if self.revises and on_top else spec.objective
        # What a comment quotes, such as a log, could close an issue or skip CI from a commit.
        return messages.from_prose((on_top and request.partition("\n```")[0].strip()) or request)

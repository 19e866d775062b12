"""Opening a goal from the console: a new one, a revision, a retry, a merge or a rollback.

Each reads a checkout and a shell's variables, so it runs in `workers.oneshot.console`, a process
of its own. A cluster's board has no checkout. It can only revise or retry a goal as it was given.
"""

import asyncio
import tempfile
from asyncio.subprocess import PIPE
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

import structlog

from purrallel.client.follow_ups import find_latest_revision
from purrallel.client.stack.console_requests import Action, ConsoleReply, ConsoleRequest
from purrallel.commands import SUBMITTERS, ReviseGoal
from purrallel.domain.store.accounts.keyrings import Keyrings
from purrallel.domain.store.queries.projects import KnownProject, list_projects
from purrallel.host import processes
from purrallel.models.errors import BadInput, Code, Refused
from purrallel.models.goals.spec import GoalSpec
from purrallel.models.ids import GoalId, ProjectId
from purrallel.models.states import GoalState
from purrallel.models.validation_errors import validate_input
from purrallel.models.views import GoalView
from purrallel.support.model import hash_canonical_json
from purrallel.support.text import to_one_line
from purrallel.transport.console.session import ConsoleSession

log = structlog.get_logger()

_TIMEOUT_SECONDS = 600
_OPEN_STATES = [state for state in GoalState if not state.ended]


async def list_visible_projects(session: ConsoleSession) -> list[KnownProject]:
    """Return the projects whose checkout the board may read for this user.

    A member can register any directory as a project, so for a member an owner must have worked in
    it.
    """
    identity = session.read.identity
    known = await session.read.board.read(list_projects, identity) if session.starts_goals else []
    return [
        project
        for project in known
        if session.may("submit-goal", project.id)
        and (project.shell or identity.owns_everything)
        and Path(project.checkout).is_dir()
    ]


async def find_project(session: ConsoleSession, name: ProjectId) -> KnownProject | None:
    return next(
        (project for project in await list_visible_projects(session) if project.id == name), None
    )


async def start_goal(
    session: ConsoleSession, name: ProjectId, objective: str, operation: str
) -> GoalId:
    session.read.identity.authorise(name, SUBMITTERS, "Starting a goal")
    objective = validate_input(GoalSpec, {"objective": objective}).objective
    if (project := await find_project(session, name)) is None:
        raise Refused(
            Code.NOT_FOUND,
            f"The console has no checkout of {to_one_line(name, 80)}. Choose another.",
        )
    async with _lock_project(session, name):
        first_word = objective.split()[0][:200]
        same = (name, objective, session.read.identity.account)
        for goal in await session.read.load_views(
            await session.read.find(50, 0, _OPEN_STATES, first_word)
        ):
            if (goal.project, goal.objective, goal.submitted_by) == same:
                return goal.goal
        return await _run_action(session, project, "start", project.checkout, objective, operation)


async def revise_or_retry(session: ConsoleSession, name: GoalId, comment: str | None) -> GoalId:
    """Revise a goal with a comment, or retry it without one.

    The request itself is the operation's id, since a page that is loaded again has a new one.
    """
    stored = await session.read.load_goal(name, SUBMITTERS)
    command = validate_input(ReviseGoal, {"goal": name, "comment": comment})
    operation = hash_canonical_json([name, command.comment])
    async with _lock_project(session, stored.project):
        if existing := await _find_opened_goal(session, operation):
            return existing
        goal = await session.read.get_goal(name)
        if revision := await find_latest_revision(goal, session.read.get_goal):
            raise Refused(
                Code.CONFLICT,
                f"{name} has already been revised as {revision.goal}. Ask for changes there.",
            )

        project = await find_project(session, goal.project)
        has_keys = session.has_keys_of(goal) and stored.terms.runs_agents
        if project and not (stored.terms.cluster or has_keys):
            action: Action = "revise" if comment else "retry"
            return await _run_action(
                session, project, action, name, command.comment or "", operation
            )

        await _require_own_keys(session, goal)
        keys = {"keyring": stored.terms.keyring, "providers": stored.terms.providers}
        receipt = await session.execute(command.model_copy(update=keys), operation)
        return receipt.goal or name


async def merge_or_rollback(
    session: ConsoleSession, name: GoalId, action: Action, into: str, operation: str
) -> GoalId:
    """Merge a goal, or roll it back."""
    stored = await session.read.load_goal(name, SUBMITTERS)
    project = await find_project(session, stored.project)
    if project is None or stored.terms.cluster:
        raise Refused(
            Code.NO_TARGET,
            f"The console has no checkout of this project. In one, run: purrallel {action} {name}",
        )
    async with _lock_project(session, project.id):
        return await _run_action(session, project, action, name, into, operation)


async def _require_own_keys(session: ConsoleSession, goal: GoalView) -> None:
    stored = await session.read.load_goal(goal.goal)
    keyrings: Keyrings = session.request.app.state.keyrings
    try:
        await keyrings.get_for_goal(stored)
        if not stored.terms.keyring or stored.submitted_by == session.read.identity.account:
            return
    except Refused:
        pass
    raise Refused(
        Code.NO_KEYS,
        "Another try needs provider keys of your own, and the console has none for this goal. "
        f"In a shell that has them, run `purrallel retry {goal.goal}`, or `purrallel revise`.",
    )


@asynccontextmanager
async def _lock_project(session: ConsoleSession, project: ProjectId) -> AsyncIterator[None]:
    """Open a project's goals one at a time, so that a form that is sent twice finds the first."""
    locks: defaultdict[str, asyncio.Lock] = session.request.app.state.turns
    async with locks[project]:
        yield


async def _find_opened_goal(session: ConsoleSession, operation: str) -> GoalId | None:
    try:
        return (await session.read.get_operation(f"console/{operation}")).goal
    except Refused:
        return None


async def _run_action(
    session: ConsoleSession,
    project: KnownProject,
    action: Action,
    subject: str,
    text: str,
    operation: str,
) -> GoalId:
    if existing := await _find_opened_goal(session, operation):
        return existing
    host, port = session.request.scope["server"]
    request = ConsoleRequest(
        action=action,
        subject=subject,
        text=text,
        operation=f"console/{operation}",
        url=f"http://{host}:{port}",
        token=session.token,
        is_owner=session.read.identity.owns_everything,
    )
    with tempfile.TemporaryDirectory(prefix="purrallel-") as empty_directory:
        reply = await _run_subprocess(
            request, project.checkout, session.shell.build_variables(project, empty_directory)
        )
    if reply.goal is None:
        is_input = reply.code == Code.BAD_INPUT
        raise BadInput(reply.problem) if is_input else Refused(reply.code, reply.problem)
    session.save_notices(reply.goal, reply.notices)
    return reply.goal


async def _run_subprocess(
    request: ConsoleRequest, directory: str, variables: dict[str, str]
) -> ConsoleReply:
    python, *arguments = processes.build_argv("console")
    # With -E, the project's PYTHONPATH is recorded for its goal, but nothing is imported from it.
    process = await asyncio.create_subprocess_exec(
        python, "-E", *arguments, cwd=directory, env=variables, stdin=PIPE, stdout=PIPE, stderr=PIPE
    )
    try:
        async with asyncio.timeout(_TIMEOUT_SECONDS):
            stdout, stderr = await process.communicate(request.model_dump_json().encode())
    except TimeoutError:
        problem = f"It took over {_TIMEOUT_SECONDS // 60} minutes, and was stopped."
    else:
        if not process.returncode:
            return ConsoleReply.model_validate_json(stdout)
        problem = "The process that reads the checkout failed. The board's log has the cause."
        log.error("console_process_failed", said=stderr.decode(errors="replace")[-4000:])
    finally:
        if process.returncode is None:
            process.kill()
            await process.wait()
    return ConsoleReply(code=Code.INTERNAL, problem=f"{problem} Try it on the command line.")

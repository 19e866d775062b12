"""The pages and forms that open a goal: a new one, a revision, a retry, a merge or a rollback.

Each page says what will happen, and with whose toolchain and keys, before anything does.
"""

import asyncio
import contextlib
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Form, Query, Response
from fastapi.responses import RedirectResponse

from purrallel.client.stack.console_requests import Action
from purrallel.client.submission.destinations import resolve_target_branch
from purrallel.commands import SUBMITTERS
from purrallel.git.checkout import Checkout
from purrallel.models.errors import PurrallelError
from purrallel.models.ids import GoalId, ProjectId
from purrallel.transport.console import submission
from purrallel.transport.console.pages.decisions import CommentText, OperationField
from purrallel.transport.console.rendering import ROOT
from purrallel.transport.console.session import ConsoleSession, SignedIn

router = APIRouter()

Name = Annotated[str, Form(max_length=1024, pattern=r"^[^\x00]*$")]


@router.get("/new")
async def show_new_goal_form(
    session: SignedIn, project: Annotated[str, Query(max_length=200)] = ""
) -> Response:
    session.read.identity.require_any_role(SUBMITTERS, "Starting a goal")
    projects = await submission.list_visible_projects(session)
    local_ids = [entry.id for entry in projects if session.shell.is_in(entry)]
    chosen = project or next(iter(local_ids), "")
    return await session.render_page("work/new.html", projects=projects, chosen=chosen)


@router.post("/new")
async def start(
    session: SignedIn,
    operation: OperationField,
    project: Name = "",
    objective: Annotated[str, Form()] = "",
) -> Response:
    return _to_goal_redirect(
        await submission.start_goal(session, ProjectId(project), objective, operation)
    )


@router.post("/goals/{goal}/revise-goal")
async def revise(
    session: SignedIn, goal: GoalId, comment: CommentText, operation: OperationField
) -> Response:
    del operation  # Every form of a decision has one, but a revision is known by its request.
    return _to_goal_redirect(await submission.revise_or_retry(session, goal, comment))


@router.get("/goals/{goal}/retry")
async def show_retry_form(session: SignedIn, goal: GoalId) -> Response:
    return await _render_form(session, goal, "retry")


@router.post("/goals/{goal}/retry")
async def retry(session: SignedIn, goal: GoalId, comment: CommentText) -> Response:
    return _to_goal_redirect(await submission.revise_or_retry(session, goal, comment or None))


@router.get("/goals/{goal}/merge")
async def show_merge_form(session: SignedIn, goal: GoalId) -> Response:
    return await _render_form(session, goal, "merge")


@router.post("/goals/{goal}/merge")
async def merge(
    session: SignedIn, goal: GoalId, operation: OperationField, into: Name = ""
) -> Response:
    return _to_goal_redirect(
        await submission.merge_or_rollback(session, goal, "merge", into.strip(), operation)
    )


@router.get("/goals/{goal}/rollback")
async def show_rollback_form(session: SignedIn, goal: GoalId) -> Response:
    return await _render_form(session, goal, "rollback")


@router.post("/goals/{goal}/rollback")
async def rollback(session: SignedIn, goal: GoalId, operation: OperationField) -> Response:
    return _to_goal_redirect(
        await submission.merge_or_rollback(session, goal, "rollback", "", operation)
    )


async def _render_form(session: ConsoleSession, name: GoalId, action: Action) -> Response:
    spec = (await session.read.load_goal(name, SUBMITTERS)).terms
    goal = await session.read.get_goal(name)
    project = None if spec.cluster else await submission.find_project(session, goal.project)
    into = spec.into or (project and await asyncio.to_thread(_get_current_branch, project.checkout))
    return await session.render_page(
        "work/carry_on.html", action=action, goal=goal, terms=spec, project=project, into=into
    )


def _get_current_branch(checkout: str) -> str | None:
    with contextlib.suppress(PurrallelError):
        return resolve_target_branch(Checkout.discover(Path(checkout)), None)
    return None


def _to_goal_redirect(goal: GoalId) -> Response:
    return RedirectResponse(f"{ROOT}/goals/{goal}", 303)

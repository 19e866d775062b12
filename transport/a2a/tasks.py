"""Presents goals as A2A tasks. It keeps no state: a task's id is the id of its goal."""

import asyncio
import hashlib
import tempfile
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import asynccontextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NoReturn

from a2a import helpers
from a2a import types as a2a
from a2a.server.context import ServerCallContext
from a2a.server.events.event_queue import Event
from a2a.server.request_handlers import RequestHandler
from a2a.server.request_handlers.request_handler import validate_request_params
from a2a.utils import errors
from pydantic import ValidationError

from purrallel.client.core import Core
from purrallel.client.submission.preparation import draft_submission
from purrallel.models.errors import BadInput, Code, PurrallelError, Refused
from purrallel.models.goals.spec import GoalSpec
from purrallel.models.states import GoalState
from purrallel.models.validation_errors import format_error_detail
from purrallel.models.views import GoalView
from purrallel.support.text import ignore_notice, to_one_line
from purrallel.transport.formatting.brief import build_brief

_STATES = {
    GoalState.RUNNING: a2a.TaskState.TASK_STATE_WORKING,
    # A person has to act, out of band. No message from the caller can stand in for that.
    GoalState.AWAITING_APPROVAL: a2a.TaskState.TASK_STATE_AUTH_REQUIRED,
    GoalState.BLOCKED: a2a.TaskState.TASK_STATE_AUTH_REQUIRED,
    GoalState.DELIVERED: a2a.TaskState.TASK_STATE_COMPLETED,
    GoalState.ANSWERED: a2a.TaskState.TASK_STATE_COMPLETED,
    GoalState.FAILED: a2a.TaskState.TASK_STATE_FAILED,
    GoalState.CANCELLED: a2a.TaskState.TASK_STATE_CANCELED,
}
_MAX_DIFF_BYTES, _MAX_LISTED_GOALS = 256 * 1024, 1000


class Tasks(RequestHandler):
    """A caller gives only the objective. Every other setting is in the operator's `template`."""

    def __init__(self, template: GoalSpec) -> None:
        self._template = template

    @validate_request_params
    async def on_message_send(
        self, params: a2a.SendMessageRequest, context: ServerCallContext
    ) -> a2a.Task:
        async with _connect_as_caller(context) as core:
            goal = await self._submit_message(core, params.message)
            if not params.configuration.return_immediately:
                goal = await core.wait(goal.goal)
            return await _build_task(core, goal)

    @validate_request_params
    async def on_message_send_stream(
        self, params: a2a.SendMessageRequest, context: ServerCallContext
    ) -> AsyncGenerator[Event]:
        async with _connect_as_caller(context) as core:
            async for event in _stream_events(
                core, await self._submit_message(core, params.message)
            ):
                yield event

    async def on_subscribe_to_task(
        self, params: a2a.SubscribeToTaskRequest, context: ServerCallContext
    ) -> AsyncGenerator[Event]:
        async with _connect_as_caller(context) as core:
            goal = await core.goal(params.id)
            if goal.state.ended:
                raise errors.UnsupportedOperationError(f"{goal.goal} has ended. Use GetTask.")
            async for event in _stream_events(core, goal, until_ended=True):
                yield event

    async def on_get_task(self, params: a2a.GetTaskRequest, context: ServerCallContext) -> a2a.Task:
        async with _connect_as_caller(context) as core:
            return await _build_task(core, await core.goal(params.id))

    async def on_cancel_task(
        self, params: a2a.CancelTaskRequest, context: ServerCallContext
    ) -> a2a.Task:
        async with _connect_as_caller(context) as core:
            return await _build_task(core, await core.cancel(params.id))

    async def on_list_tasks(
        self, params: a2a.ListTasksRequest, context: ServerCallContext
    ) -> a2a.ListTasksResponse:
        token, size = params.page_token or "0", params.page_size or 50
        if not (token.isdecimal() and len(token) < 9 and 1 <= size <= 100):
            raise errors.InvalidParamsError("Use a page size up to 100, and a token from a page.")
        async with _connect_as_caller(context) as core:
            goals = [
                goal
                for goal in await core.goals(_MAX_LISTED_GOALS)
                if _matches_filter(goal, params)
            ]
            end = int(token) + size
            page = goals[int(token) : end]
            return a2a.ListTasksResponse(
                tasks=[await _build_task(core, goal, params.include_artifacts) for goal in page],
                next_page_token=str(end) if end < len(goals) else "",
                page_size=size,
                total_size=len(goals),
            )

    async def _submit_message(self, core: Core, message: a2a.Message) -> GoalView:
        """Submit a message as a goal. Sending the same message again returns the same goal."""
        if any(not part.HasField("text") for part in message.parts):
            raise errors.ContentTypeNotSupportedError("Send the objective as text, and only that.")
        if message.task_id:
            goal = await core.goal(message.task_id)
            raise errors.UnsupportedOperationError(
                f"{goal.goal} takes no further messages. {build_brief(goal).standing}"
            )

        objective = helpers.get_message_text(message)
        sent = f"{message.message_id} {objective}".encode()
        operation = f"a2a/{hashlib.sha256(sent).hexdigest()}"
        if (receipt := await core.get_operation(operation)) and receipt.goal:
            return await core.goal(receipt.goal)
        fields = self._template.model_dump(exclude_unset=True) | {"objective": objective}
        with tempfile.TemporaryDirectory(prefix="purrallel-") as directory:
            ready = await asyncio.to_thread(
                draft_submission, GoalSpec.parse(fields), Path(directory), ignore_notice
            )
            return await core.submit_prepared(ready, operation)

    async def _reject_push(self, params: object, context: ServerCallContext) -> NoReturn:
        raise errors.PushNotificationNotSupportedError

    on_create_task_push_notification_config = on_get_task_push_notification_config = _reject_push
    on_list_task_push_notification_configs = on_delete_task_push_notification_config = _reject_push

    async def on_get_extended_agent_card(self, params: object, context: object) -> NoReturn:
        raise errors.UnsupportedOperationError


@asynccontextmanager
async def _connect_as_caller(context: ServerCallContext) -> AsyncIterator[Core]:
    try:
        async with context.state["auth"]() as core:
            yield core
    except ValidationError as error:
        raise errors.InvalidParamsError(format_error_detail(error.errors()[0], str)) from None
    except BadInput as error:
        raise errors.InvalidParamsError(str(error)) from None
    except Refused as refusal:
        kinds: dict[str, type[errors.A2AError]] = {
            Code.NOT_FOUND: errors.TaskNotFoundError,
            **dict.fromkeys((Code.TOO_LATE, Code.WRONG_STATE), errors.TaskNotCancelableError),
        }
        raise kinds.get(refusal.code, errors.InvalidRequestError)(str(refusal)) from None
    except PurrallelError as error:
        raise errors.InternalError(str(error)) from None


async def _stream_events(
    core: Core, goal: GoalView, *, until_ended: bool = False
) -> AsyncIterator[Event]:
    yield await _build_task(core, goal)
    ids: dict[str, Any] = {"task_id": goal.goal, "context_id": goal.goal}
    while goal.state is GoalState.RUNNING or (until_ended and not goal.state.ended):
        previous, goal = goal, await core.goal(goal.goal, after=goal.revision)
        if goal.state is not previous.state:
            for artifact in await _build_artifacts(core, goal):
                yield a2a.TaskArtifactUpdateEvent(artifact=artifact, last_chunk=True, **ids)
        if _format_status(goal) != _format_status(previous):
            yield a2a.TaskStatusUpdateEvent(status=_build_status(goal), **ids)


async def _build_task(core: Core, goal: GoalView, with_artifacts: bool = True) -> a2a.Task:
    artifacts = await _build_artifacts(core, goal) if with_artifacts else []
    return a2a.Task(
        id=goal.goal, context_id=goal.goal, status=_build_status(goal), artifacts=artifacts
    )


def _build_status(goal: GoalView) -> a2a.TaskStatus:
    message = helpers.new_text_message(
        _format_status(goal), context_id=goal.goal, task_id=goal.goal
    )
    return a2a.TaskStatus(
        state=_STATES[goal.state], message=message, timestamp=_get_update_time(goal)
    )


def _format_status(goal: GoalView) -> str:
    attempts = ", ".join(f"{attempt.id} is {attempt.state}" for attempt in goal.attempts[-10:])
    return f"{build_brief(goal).standing} {to_one_line(goal.reason or attempts, 600)}".strip()


async def _build_artifacts(core: Core, goal: GoalView) -> list[a2a.Artifact]:
    """Return a delivered goal's record and diff. Any other goal has no artifacts."""
    result = goal.result
    if goal.state is not GoalState.DELIVERED or not (result and result.work):
        return []
    record = build_brief(goal).model_dump(mode="json")
    artifacts = [helpers.new_data_artifact("delivery", record, artifact_id="delivery")]
    diff = await core.artifacts(goal.project).read_head(result.work.diff, _MAX_DIFF_BYTES + 1)
    if len(diff) <= _MAX_DIFF_BYTES:  # Part of a patch would be worse than none.
        artifacts.append(helpers.new_raw_artifact("diff", diff, "text/x-diff", artifact_id="diff"))
    return artifacts


def _get_update_time(goal: GoalView) -> datetime:
    timestamps = (attempt.ended_at or attempt.started_at for attempt in goal.attempts)
    return goal.ended_at or max(filter(None, timestamps), default=goal.created_at)


def _matches_filter(goal: GoalView, params: a2a.ListTasksRequest) -> bool:
    return (
        params.context_id in ("", goal.goal)
        and params.status in (a2a.TaskState.TASK_STATE_UNSPECIFIED, _STATES[goal.state])
        and _get_update_time(goal) >= params.status_timestamp_after.ToDatetime(UTC)
    )

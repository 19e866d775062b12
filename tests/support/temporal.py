"""Reading and resetting a workflow, as an operator can in the Temporal UI."""

import asyncio
import contextlib
import json
import time
import uuid

from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.enums.v1 import EventType
from temporalio.api.workflowservice.v1 import ResetWorkflowExecutionRequest
from temporalio.client import WorkflowFailureError
from temporalio.service import RPCError

from purrallel.workflows.attributes import STATE


async def reset(temporal, workflow):
    """Take the workflow back to before its first step."""
    events = (await temporal.get_workflow_handle(workflow).fetch_history()).events
    done = [e for e in events if e.event_type == EventType.EVENT_TYPE_WORKFLOW_TASK_COMPLETED]
    await temporal.workflow_service.reset_workflow_execution(
        ResetWorkflowExecutionRequest(
            namespace="default",
            workflow_execution=WorkflowExecution(workflow_id=workflow),
            workflow_task_finish_event_id=done[0].event_id if done else 0,
            request_id=uuid.uuid4().hex,
        )
    )


async def list_activities(temporal, workflow):
    """Wait for `workflow` to close, and return all its activities as (name, summary, failed)."""
    handle, steps = temporal.get_workflow_handle(workflow), {}
    with contextlib.suppress(WorkflowFailureError):
        await handle.result()
    for event in (await handle.fetch_history()).events:
        summary = json.loads(event.user_metadata.summary.data or '""')
        marker = event.marker_recorded_event_attributes
        if name := event.activity_task_scheduled_event_attributes.activity_type.name:
            steps[event.event_id] = (name, summary, False)
        elif marker.marker_name == "core_local_activity":
            name = json.loads(marker.details["data"].payloads[0].data)["activity_type"]
            steps[event.event_id] = (name, summary, marker.HasField("failure"))
        elif failed := event.activity_task_failed_event_attributes.scheduled_event_id:
            steps[failed] = (*steps[failed][:2], True)
    return [step for step in steps.values() if step[0] != "ask_furrboard"]


async def wait_until(condition, description):
    deadline = time.monotonic() + 120
    while not (result := await condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {description}"
        await asyncio.sleep(0.1)
    return result


async def expect_state(temporal, workflow, state):
    """Wait for the state that the Temporal UI shows, which comes a little after the board's."""

    async def has_state():
        with contextlib.suppress(RPCError):  # The outbox may not have started the workflow yet.
            described = await temporal.get_workflow_handle(workflow).describe()
            return described.typed_search_attributes.get(STATE) == state

    await wait_until(has_state, f"{workflow} to show as {state}")

"""A change to a workflow must replay the recorded histories.

One that does not makes each running workflow fail at the upgrade, until the reconciler restarts it.
When a workflow gains a path, add a history with `temporal workflow show --output json`.
"""

from pathlib import Path

import pytest
from temporalio import workflow
from temporalio.client import WorkflowHistory
from temporalio.contrib.pydantic import pydantic_data_converter
from temporalio.worker import Replayer

from purrallel.workers.roles.worker import RUNNER, WORKFLOWS
from purrallel.workflows import attempt

HISTORIES = {
    path.stem: WorkflowHistory.from_json(path.stem, path.read_text())
    for path in sorted(Path(__file__).with_name("histories").glob("*.json"))
}


def replay(history):
    options = {"workflow_runner": RUNNER, "data_converter": pydantic_data_converter}
    return Replayer(workflows=WORKFLOWS, **options).replay_workflow(history)


@pytest.mark.parametrize("name", HISTORIES)
async def test_a_recorded_history_replays(name):
    await replay(HISTORIES[name])


def test_every_workflow_has_been_recorded():
    starts = (
        history.events[0].workflow_execution_started_event_attributes
        for history in HISTORIES.values()
    )

    assert {start.workflow_type.name for start in starts} == {
        definition.__name__ for definition in WORKFLOWS
    }


async def test_replay_detects_an_incompatible_change(monkeypatch):
    monkeypatch.setattr(attempt.Validator, "validate_candidate", attempt.Validator.run_baseline)

    with pytest.raises(workflow.NondeterminismError):
        await replay(HISTORIES["attempt"])

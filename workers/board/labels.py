"""How a workflow is labelled in the Temporal UI. A cluster's has no login, so it gets only ids."""

from typing import TypedDict

from temporalio.api.enums.v1 import IndexedValueType
from temporalio.api.operatorservice.v1 import (
    AddSearchAttributesRequest,
    ListSearchAttributesRequest,
)
from temporalio.client import Client
from temporalio.common import SearchAttributePair, TypedSearchAttributes
from temporalio.service import RPCError

from purrallel.domain.furrboard.jobs import Job
from purrallel.domain.furrboard.record import GoalRecord
from purrallel.models.errors import Unavailable
from purrallel.models.states import Step
from purrallel.support.backoff import Backoff
from purrallel.transport.console.rendering import ROOT
from purrallel.workflows.attributes import AGENT, ATTRIBUTES, GOAL, PROJECT, RISK, STATE

_NAMES = [key.name for key in ATTRIBUTES]
_PURPOSES = {
    Step.BASELINE: "Run the checks on the base",
    Step.PROPOSE: "Run an agent, and validate its work",
    Step.PROMOTE: "Deliver the chosen candidate",
    Step.EFFECT: "Carry an effect out",
}
_CANCELLING = "Cancel stops the agent, and keeps its work. It gets no further try."
_NOT_CANCELLING = "While Furrboard needs this, it starts it again. Cancel the goal in the console."


class Labels(TypedDict):
    static_summary: str
    static_details: str
    search_attributes: TypedSearchAttributes


async def register(temporal: Client) -> None:
    """Add the search attributes. A new namespace takes a while to appear, so this retries."""
    backoff = Backoff(0.25, 1, timeout=40)
    while True:
        try:
            await _register(temporal)
            return
        except RPCError as error:
            if not await backoff.wait():
                raise Unavailable(
                    f"Temporal's namespace {temporal.namespace} cannot be set up ({error}). Create "
                    f"it, with the search attributes {', '.join(_NAMES)}, each of the type Keyword."
                ) from None


async def _register(temporal: Client) -> None:
    operator, namespace = temporal.operator_service, temporal.namespace
    try:
        listed = ListSearchAttributesRequest(namespace=namespace)
        known = (await operator.list_search_attributes(listed)).custom_attributes
        if missing := [name for name in _NAMES if name not in known]:
            keywords = dict.fromkeys(missing, IndexedValueType.INDEXED_VALUE_TYPE_KEYWORD)
            await operator.add_search_attributes(
                AddSearchAttributesRequest(namespace=namespace, search_attributes=keywords)
            )
    except RPCError:  # Where that is not allowed, as on Temporal Cloud, they must be there already.
        await temporal.count_workflows(" AND ".join(f"{name} = 'any'" for name in _NAMES))


def build_labels(job: Job, record: GoalRecord, console_url: str) -> Labels:
    goal, attempt = record.goal, record.get_attempt(job.attempt) if job.attempt else None
    task = record.get_subtask_id(attempt) if attempt else job.task
    decision = record.get_effect(job.effect).ruling if job.effect else goal.ruling
    values = {
        PROJECT: goal.project,
        GOAL: goal.id,
        AGENT: attempt and record.get_agent(attempt).public_name,
        STATE: (attempt or (record.get_effect(job.effect) if job.effect else goal)).state.value,
        RISK: decision.risk.value if decision and not job.attempt else None,
    }
    section = "attempts" if job.attempt else "effects" if job.effect else "goals"
    page = f"{section}/{job.attempt or job.effect or goal.id}"
    link = f"[Open in the Purrallel console]({console_url.rstrip('/')}{ROOT}/{page})"
    return Labels(
        static_summary=f"{_PURPOSES[job.step]}, for {f'the task {task}' if task else goal.id}",
        static_details=f"{link}\n\n"
        f"{_CANCELLING if job.attempt else _NOT_CANCELLING} Reset and Terminate repeat nothing.",
        search_attributes=TypedSearchAttributes(
            [SearchAttributePair(key, value) for key, value in values.items() if value]
        ),
    )

"""The search attributes that the Temporal UI shows, and the one signal. They decide nothing."""

from temporalio import workflow
from temporalio.common import SearchAttributeKey

WAKE = "wake"
PROJECT, GOAL, AGENT, STATE, RISK = ATTRIBUTES = tuple(
    map(SearchAttributeKey.for_keyword, ("Project", "Goal", "Agent", "State", "Risk"))
)


def update(state: str | None, risk: str | None = None) -> None:
    now, values = workflow.info().typed_search_attributes, {STATE: state, RISK: risk}
    changed = [key.value_set(new) for key, new in values.items() if new and new != now.get(key)]
    if changed:
        workflow.upsert_search_attributes(changed)

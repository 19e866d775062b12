"""`purrallel approve`, `reject` and `cancel`: a person's decisions about a goal."""

import re
from collections.abc import Callable
from functools import partial
from typing import Annotated

from purrallel import commands
from purrallel.client.effects import confirm_result
from purrallel.models.errors import BadInput
from purrallel.models.ids import AttemptId
from purrallel.models.states import AttemptState, GoalState
from purrallel.models.views import GoalView
from purrallel.transport.cli.commands.effects import get_effect, print_effects, wait_for_effect
from purrallel.transport.cli.options import AsJson, GoalName, GoalOrAttempt, Reason, make_option
from purrallel.transport.cli.output.report import print_report
from purrallel.transport.cli.session import execute, get_goal, wait_for_goal, with_core


def approve(
    name: GoalName,
    commit: Annotated[
        str | None, make_option("--commit", "SHA", "Approve only this commit.")
    ] = None,
    note: Annotated[str, make_option("--note", "TEXT", "A remark, which is recorded.")] = "",
    as_json: AsJson = False,
) -> None:
    """Approve the change, plan or effect that is waiting."""
    if re.search(r"\.e\d+$", name):
        _approve_effect(name, note, as_json)
        return

    goal = get_goal(name)
    if plan := goal.plan_to_approve:
        execute(commands.DecidePlan(goal=goal.goal, plan=plan, approve=True, reason=note))
    else:
        pending = _get_pending_commit(goal, name)
        if commit is not None and not (len(commit) >= 4 and pending.startswith(commit)):
            raise BadInput(
                f"The commit that awaits approval is {pending[:12]}, not {commit!r}. "
                f"Run `purrallel diff {goal.goal}` to read it."
            )
        execute(commands.Approve(goal=goal.goal, commit=pending, note=note))
    _wait_and_report(goal, _has_taken_effect, as_json)


def reject(name: GoalName, reason: Reason = "", as_json: AsJson = False) -> None:
    """Reject the change or plan that is waiting. To ask for a different change, use revise."""
    goal = get_goal(name)
    if plan := goal.plan_to_approve:
        execute(commands.DecidePlan(goal=goal.goal, plan=plan, approve=False, reason=reason))
    else:
        with_core(lambda core: core.reject(goal.goal, _get_pending_commit(goal, name), reason))
    _wait_and_report(goal, _has_taken_effect, as_json)


def cancel(name: GoalOrAttempt, as_json: AsJson = False) -> None:
    """Stop a goal and its agents, or one attempt. The work so far is kept."""
    goal = get_goal(name)
    if name == goal.goal:
        with_core(lambda core: core.cancel(name))
    else:
        execute(commands.CancelAttempt(goal=goal.goal, attempt=AttemptId(name)))
    _wait_and_report(goal, _has_stopped_agents, as_json)


def _wait_and_report(goal: GoalView, condition: Callable[[GoalView], bool], as_json: bool) -> None:
    """Wait briefly for a decision to take effect, so that the report shows its result."""
    print_report(wait_for_goal(goal.goal, condition, seconds=30), as_json)


def _approve_effect(name: str, note: str, as_json: bool) -> None:
    effect = get_effect(name)
    execute(commands.ApproveEffect(effect=effect.id, hash=effect.hash, note=note))
    with_core(lambda core: confirm_result(partial(core.effect, name), core.execute))
    print_effects([with_core(lambda core: wait_for_effect(core, name))], as_json)


def _has_stopped_agents(goal: GoalView) -> bool:
    return not any(a.holds_slot and a.state is AttemptState.CANCELLED for a in goal.attempts)


def _has_taken_effect(goal: GoalView) -> bool:
    """Whether the goal has stopped running, or has gone back to its agents, who may take hours."""
    busy = any(a.state is AttemptState.RUNNING and not a.carries for a in goal.attempts)
    return busy or goal.state is not GoalState.RUNNING


def _get_pending_commit(goal: GoalView, name: str) -> str:
    pending = goal.get_attempt(goal.chosen) if goal.to_review else goal.to_approve
    if pending is None or pending.candidate is None:
        raise BadInput(
            f"{goal.goal} is {goal.state}, and does not await approval. "
            f"See `purrallel show {goal.goal}`."
        )
    if name not in (goal.goal, pending.id):
        raise BadInput(
            f"The attempt that awaits approval is {pending.id}, not {name}. "
            f"Pass {pending.id} or {goal.goal}."
        )
    return pending.candidate.commit

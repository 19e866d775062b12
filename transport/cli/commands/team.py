"""`purrallel mandate` and `handoff`: the planning agent's limits, and changing a task's agent."""

from typing import Annotated

import typer

from purrallel.commands import GrantMandate, HandOff, RevokeMandate
from purrallel.models.errors import BadInput
from purrallel.models.goals.spec import Mandate
from purrallel.models.states import AttemptState
from purrallel.models.views import GoalView, MandateView
from purrallel.support.text import format_count, format_list, to_one_line
from purrallel.transport.cli.options import (
    AsJson,
    GoalName,
    GoalOrAttempt,
    build_model,
    get_given_options,
    make_option,
)
from purrallel.transport.cli.output.report import print_report
from purrallel.transport.cli.output.terminal import print_json, print_line
from purrallel.transport.cli.session import execute, get_goal, wait_for_goal


def mandate(
    context: typer.Context,
    name: GoalName,
    grant: Annotated[bool, typer.Option("--grant", help="Renew it, with any changes.")] = False,
    revoke: Annotated[bool, typer.Option("--revoke", help="Allow no further plan.")] = False,
    max_tasks: Annotated[
        int | None, make_option("--max-tasks", "N", "The most tasks in all.")
    ] = None,
    budget: Annotated[
        str | None, make_option("--budget", "USD", "Including past spending.")
    ] = None,
    paths: Annotated[
        list[str] | None, make_option("--path", "GLOB", "What tasks may change.")
    ] = None,
    agents: Annotated[
        list[str] | None, make_option("--agent", "AGENT", "An agent it may use.")
    ] = None,
    replans: Annotated[int | None, make_option("--replans", "N", "Plans after a failure.")] = None,
    expires: Annotated[
        str | None, make_option("--expires", "DURATION", "Counted from now.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Show, grant or revoke the limits on a goal's planning agent. That agent is the Chief."""
    changes = get_given_options(context, exclude=("name", "grant", "revoke", "as_json"))
    if (grant and revoke) or (changes and not grant):
        raise BadInput("Give either --grant, with the limits to change, or --revoke.")

    goal = get_goal(name)
    if grant:
        limits = build_model(Mandate, **dict(_require_mandate(goal).limits) | changes)
        execute(GrantMandate(goal=goal.goal, mandate=limits))
    elif revoke:
        execute(RevokeMandate(goal=goal.goal))

    goal = get_goal(name)
    lines = _describe_mandate(_require_mandate(goal))
    if as_json:
        print_json(goal)
        return
    for label, line in lines.items():
        print_line((f"{label:<9}", "bold"), line)


def handoff(
    name: GoalOrAttempt,
    to: Annotated[
        str | None, make_option("--to", "NAME[:MODEL]", "Default: the next fallback.")
    ] = None,
    note: Annotated[str, make_option("--note", "TEXT", "For the agent that takes over.")] = "",
    as_json: AsJson = False,
) -> None:
    """Stop an attempt, and have another agent continue its work."""
    goal = get_goal(name)
    attempt = name if name != goal.goal else _get_only_active_attempt(goal)
    execute(build_model(HandOff, goal=goal.goal, attempt=attempt, to=to, note=note))

    def is_handed_off(goal: GoalView) -> bool:
        return any(view.continues == attempt and view.started_at for view in goal.attempts)

    print_report(wait_for_goal(goal.goal, is_handed_off, seconds=10), as_json)


def _get_only_active_attempt(goal: GoalView) -> str:
    states = (AttemptState.QUEUED, AttemptState.RUNNING)
    active = [view.id for view in goal.attempts if view.state in states]
    if len(active) != 1:
        hint = f"Name one: {format_list(active, 8)}" if active else "See its `purrallel show`"
        raise BadInput(f"{goal.goal} has {format_count(len(active), 'agent')} at work. {hint}.")
    return active[0]


def _require_mandate(goal: GoalView) -> MandateView:
    if goal.mandate is None:
        raise BadInput(f"{goal.goal} has no Chief. Only a goal started with `run --plan` has one.")
    return goal.mandate


def _describe_mandate(mandate: MandateView) -> dict[str, str]:
    limits, until = mandate.limits, f"{mandate.expires_at.astimezone():%Y-%m-%d %H:%M}"
    revoked = f"revoked by {mandate.revoked_by}" if mandate.revoked_by else ""
    approval_clause = ", each for a person to approve" if limits.approve_plans else ""
    return {
        "Mandate": revoked or f"granted by {mandate.granted_by}, until {until}",
        "Tasks": f"at most {limits.max_tasks}",
        "Plans": f"the first, and {limits.replans} more after failures{approval_clause}",
        "Budget": "the goal's" if limits.budget is None else f"${limits.budget}",
        "Paths": format_list(limits.paths, 20) or "any",
        "Agents": format_list([to_one_line(agent, 60) for agent in limits.agents], 8)
        or "any of the goal's",
    }

"""The Chief's mandate and plans. A plan is admitted whole or refused, by the current mandate."""

from datetime import timedelta

from purrallel.commands import DecidePlan, GrantMandate, ProposePlan, RevokeMandate
from purrallel.domain.furrboard.goals import race
from purrallel.domain.furrboard.goals.termination import stop_attempt
from purrallel.domain.furrboard.record import Context, GoalRecord
from purrallel.domain.furrboard.state_machines import ACTIVE_STATES, build_state_error, move_goal
from purrallel.domain.furrboard.teams import task_graph
from purrallel.models.errors import Code, Refused
from purrallel.models.goals.spec import Mandate
from purrallel.models.ids import AttemptId
from purrallel.models.money import to_micros
from purrallel.models.states import AttemptState, GoalState, TaskKind, TaskState
from purrallel.models.views import MandateView
from purrallel.support.text import format_suggestion, to_one_line


def set_mandate(record: GoalRecord, limits: Mandate, context: Context) -> None:
    labels = [member.label for member in record.goal.terms.primary_agents]
    for agent in limits.agents:
        if agent not in labels:
            hint = format_suggestion(agent, labels) or " Name one as the goal does."
            raise Refused(Code.BAD_PLAN, f"{to_one_line(agent, 80)} is not the goal's agent.{hint}")
    record.goal.mandate = MandateView(
        limits=Mandate(**{name: getattr(limits, name) for name in Mandate.model_fields}),
        granted_by=context.principal.account,
        expires_at=context.now + timedelta(seconds=limits.expires),
    )


def grant(record: GoalRecord, command: GrantMandate, context: Context) -> None:
    goal = record.goal
    _require_mandate(record)
    set_mandate(record, command.mandate, context)
    if goal.state is GoalState.BLOCKED and goal.chosen is None:
        move_goal(goal, GoalState.RUNNING, context.now)


def revoke(record: GoalRecord, _command: RevokeMandate, context: Context) -> None:
    person = context.principal.account
    record.goal.mandate = _require_mandate(record).model_copy(update={"revoked_by": person})
    for plan in record.list_tasks(TaskKind.PLAN):
        for attempt in record.list_attempts(plan):
            if attempt.state in ACTIVE_STATES:
                reason = f"{person} revoked its mandate"
                stop_attempt(record, attempt, AttemptState.CANCELLED, context.now, reason)


def propose(record: GoalRecord, command: ProposePlan, context: Context) -> None:
    plan = record.task(record.get_attempt(AttemptId(context.principal.account)).task)
    if plan.kind is not TaskKind.PLAN:
        raise Refused(Code.FORBIDDEN, "Only the Chief may propose a plan.")
    if reason := task_graph.check_mandate(record, context.now):
        raise Refused(Code.NO_MANDATE, f"No plan can be admitted: {reason}.")
    limits = _require_mandate(record).limits
    spent = sum(charge.known + charge.at_most for charge in record.charges)
    if limits.budget is not None and spent and spent >= to_micros(limits.budget):
        raise Refused(Code.NO_MANDATE, "No plan can be admitted: the mandate's budget is spent.")
    if sum(task.plan == plan.id for task in record.tasks) >= 3 * limits.max_tasks:
        raise Refused(Code.TOO_MANY, "The plan has been replaced too often. The last one stays.")

    for earlier in record.list_tasks(TaskKind.PART):  # A second plan replaces the first.
        if earlier.plan == plan.id:
            earlier.state = TaskState.ABANDONED
    agents = list(limits.agents) or [agent.label for agent in record.goal.terms.primary_agents]
    added = task_graph.add_parts(record, command.tasks, agents)
    if not added:
        raise Refused(
            Code.BAD_PLAN, "Every task of this plan is done already. Give new ones new ids."
        )
    if (total := len(record.list_tasks(TaskKind.PART))) > limits.max_tasks:
        raise Refused(
            Code.NO_MANDATE,
            f"That makes {total} tasks, and the mandate's max_tasks is {limits.max_tasks}.",
        )
    for task in added:
        task.plan, task.paths = plan.id, limits.paths


def decide(record: GoalRecord, command: DecidePlan, context: Context) -> None:
    goal = record.goal
    if goal.state is not GoalState.AWAITING_APPROVAL or goal.chosen or not goal.mandate:
        raise Refused(Code.WRONG_STATE, f"{goal.id} has no plan that awaits approval.")
    if command.plan != record.list_tasks(TaskKind.PLAN)[-1].id:
        raise Refused(Code.CONFLICT, f"The plan of {goal.id} has changed. Read it again first.")

    move_goal(goal, GoalState.RUNNING, context.now)
    if not command.approve:
        reason = filter(None, [f"{context.principal.account} rejected the plan", command.reason])
        task_graph.handle_plan_failure(record, race.Failure(": ".join(reason)), context.now)


def _require_mandate(record: GoalRecord) -> MandateView:
    goal = record.goal
    if goal.mandate is None:
        raise Refused(Code.NO_MANDATE, f"{goal.id} has no Chief. Start one with `run --plan`.")
    if goal.state.ended:
        raise build_state_error(goal)
    return goal.mandate

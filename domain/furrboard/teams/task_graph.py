"""A goal of several tasks: opening each when its needs are done, and joining their work.

The goal's own checks run once every task is done. If a task fails, the Chief plans again, provided
that there is one and that it has a replan left. Otherwise the goal fails.
"""

from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime

from purrallel.domain.furrboard.goals import race
from purrallel.domain.furrboard.goals.termination import abort_goal
from purrallel.domain.furrboard.record import Attempt, GoalRecord, Task
from purrallel.domain.furrboard.state_machines import ACTIVE_STATES, move_attempt, move_goal
from purrallel.domain.furrboard.teams import tests_first
from purrallel.models.errors import Code, Refused
from purrallel.models.goals.resolved_spec import Patch
from purrallel.models.goals.spec import TaskSpec, sort_tasks
from purrallel.models.states import AttemptState, GoalState, TaskKind, TaskState
from purrallel.support.text import to_one_line

_INTEGRATION_OBJECTIVE = (
    "The other tasks' work has been merged, with conflicts. Resolve every one of them, so that "
    "what each side meant to do is kept."
)


def add_parts(record: GoalRecord, specs: Iterable[TaskSpec], agents: list[str]) -> list[Task]:
    """Add tasks that may use `agents`. Each starts from the work of the tasks already done."""
    done = {part.name: part for part in record.list_tasks(TaskKind.PART)}
    try:
        ordered = sort_tasks([item for item in specs if item.id not in done], done)
    except ValueError as error:
        raise Refused(Code.BAD_PLAN, f"The tasks cannot be used: {error}.") from None

    labels, added = [agent.label for agent in record.goal.terms.primary_agents], dict[str, Task]()
    for spec in ordered:
        if spec.agent not in (None, *agents):
            raise Refused(
                Code.BAD_PLAN,
                f"The task {spec.id} names the agent {to_one_line(str(spec.agent), 80)}, "
                f"but may only "
                f"use: {', '.join(to_one_line(name, 80) for name in agents)}.",
            )
        task = added[spec.id] = record.add_task(TaskKind.PART, spec.id)
        task.objective, task.checks = spec.objective, spec.checks
        needs = [*done.values(), *(added[name] for name in spec.needs if name in added)]
        task.needs = tuple(dict.fromkeys(need.id for need in needs))
        allowed = [spec.agent] if spec.agent else agents
        task.agents = tuple(index for index, label in enumerate(labels) if label in allowed)
    return list(added.values())


def advance(record: GoalRecord, now: datetime) -> None:
    if tests := record.list_tasks(TaskKind.TESTS):
        if failure := tests_first.advance(record, tests[0], now):
            _end(record, failure, now)
        return
    if not _is_planned(record, now):
        return

    parts = record.list_tasks(TaskKind.PART)
    for part in parts:
        ready = all(record.task(need).state is TaskState.DONE for need in part.needs)
        if part.state is TaskState.WAITING and ready:
            part.state = TaskState.OPEN
        if part.is_open and part.baseline:
            _run_race(record, part, now)

    failed = [task for task in parts if task.state is TaskState.FAILED]
    # If the Chief can plan again, the open tasks finish first: the next plan can use their work.
    if failed and not (_can_replan(record) and any(task.is_open for task in parts)):
        reason = "; ".join(f"the task {task.name} failed: {task.reason}" for task in failed)
        latest = (attempt for task in failed for attempt in record.list_attempts(task)[-1:])
        handle_plan_failure(
            record, race.Failure(reason, next((e.obstacle for e in latest), None)), now
        )
    elif all(task.state is TaskState.DONE for task in parts):
        record.whole.state = TaskState.OPEN
        record.enqueue(record.whole, 0, now, tuple(_build_patch(record, task) for task in parts))


def handle_failure(record: GoalRecord, failure: race.Failure, now: datetime) -> None:
    """Handle the failure of the goal's own attempts: end it, resolve conflicts, or plan again."""
    last = record.list_attempts(record.whole)[-1]
    joined = any(patch.joins for patch in last.carries) and not failure.cancelled
    if not joined or record.find_review(last.id, by_person=True):
        _end(record, failure, now)
    elif last.state is AttemptState.FAILED and not last.final:  # The parts conflict.
        parts = record.list_tasks(TaskKind.PART)
        task = record.add_task(TaskKind.PART, "integrate")
        task.objective, task.agents = _INTEGRATION_OBJECTIVE, parts[-1].agents
        task.needs, task.paths = tuple(part.id for part in parts), parts[-1].paths
        record.whole.state = TaskState.WAITING
        advance(record, now)
    else:
        handle_plan_failure(record, failure, now)


def handle_plan_failure(record: GoalRecord, failure: race.Failure, now: datetime) -> None:
    if failure.obstacle or not _can_replan(record):
        _end(record, failure, now)
        return
    for part in record.list_tasks(TaskKind.PART):
        if part.state is not TaskState.DONE:
            part.state = TaskState.ABANDONED
    record.whole.state = TaskState.WAITING
    add_plan_task(record, failure.why)
    advance(record, now)


def add_plan_task(record: GoalRecord, reason: str = "") -> None:
    plan = record.add_task(TaskKind.PLAN, "plan")
    plan.objective, plan.agents = reason, (len(record.goal.terms.primary_agents),)


def check_mandate(record: GoalRecord, now: datetime) -> str | None:
    """Say why the Chief may not plan now, or return None if it may."""
    mandate = record.goal.mandate
    if mandate is None:
        return "the goal has no Chief"
    if mandate.revoked_by:
        return f"{mandate.revoked_by} revoked the Chief's mandate"
    return "the Chief's mandate has expired" if now >= mandate.expires_at else None


def _is_planned(record: GoalRecord, now: datetime) -> bool:
    """Return whether the tasks may start. If a plan is still needed, move the planning on."""
    plan = next(
        (e for e in record.list_tasks(TaskKind.PLAN) if e.state is not TaskState.DONE), None
    )
    if plan is None:
        return True
    if any(attempt.state in ACTIVE_STATES for attempt in record.list_attempts(plan)):
        return False

    goal = record.goal
    assert goal.mandate is not None
    if any(part.plan == plan.id for part in record.list_tasks(TaskKind.PART)):
        plan.state = TaskState.DONE
        if not goal.mandate.limits.approve_plans:
            return True
        move_goal(goal, GoalState.AWAITING_APPROVAL, now, "the Chief's plan awaits approval")
    elif reason := check_mandate(record, now):
        plan.state, plan.reason = TaskState.ABANDONED, reason
        add_plan_task(record, plan.objective)
        move_goal(goal, GoalState.BLOCKED, now, f"{reason}, and a plan is needed")
    elif isinstance(failure := race.run(record, plan, now), race.Failure):
        plan.state, plan.reason = TaskState.FAILED, failure.why
        earlier = f"{plan.objective}; and " if plan.objective else ""
        _end(record, replace(failure, why=f"{earlier}the Chief gave no plan, {failure.why}"), now)
    return False


def _run_race(record: GoalRecord, part: Task, now: datetime) -> None:
    match race.run(record, part, now):
        case Attempt() as winner:
            part.state, part.chosen, part.reason = TaskState.DONE, winner.id, winner.reason
            for attempt in record.list_attempts(part):
                if attempt.state is AttemptState.VALIDATED:
                    state = AttemptState.ACCEPTED if attempt is winner else AttemptState.SUPERSEDED
                    move_attempt(attempt, state, now, attempt.reason)
        case race.Failure(why=reason):
            part.state, part.reason = TaskState.FAILED, reason


def _can_replan(record: GoalRecord) -> bool:
    mandate = record.goal.mandate
    replans = sum(bool(task.objective) for task in record.list_tasks(TaskKind.PLAN))
    return mandate is not None and replans < mandate.limits.replans


def _end(record: GoalRecord, failure: race.Failure, now: datetime) -> None:
    record.goal.obstacle = failure.obstacle
    state = GoalState.CANCELLED if failure.cancelled else GoalState.FAILED
    abort_goal(record, state, now, failure.why)


def _build_patch(record: GoalRecord, part: Task) -> Patch:
    candidate = record.find_candidate(part.chosen)
    assert candidate is not None
    assert part.base is not None
    return Patch(base=part.base, work=candidate.work, joins=True)

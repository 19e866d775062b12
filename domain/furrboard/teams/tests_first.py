"""Tests first: a tester's task comes before the goal's own, so no code is written before it.

Its tests then enter the goal's terms. The goal keeps its base, so that tests and code are delivered
as one commit, but its baseline is taken again with the tests in place.
"""

from datetime import datetime

from purrallel.commands import DisputeTest
from purrallel.domain.furrboard.goals import race
from purrallel.domain.furrboard.record import Attempt, Context, GoalRecord, Task
from purrallel.domain.furrboard.state_machines import move_attempt, move_goal
from purrallel.models.errors import Code, Refused
from purrallel.models.goals.resolved_spec import AcceptedTests, Dispute, Patch
from purrallel.models.states import AttemptState, GoalState, TaskKind, TaskState

MAX_DISPUTES = 10


def add_tester_task(record: GoalRecord) -> None:
    task = record.add_task(TaskKind.TESTS, "tests")
    task.agents, task.state = (len(record.goal.terms.primary_agents),), TaskState.OPEN


def advance(record: GoalRecord, task: Task, now: datetime) -> race.Failure | None:
    """Move the tester's task on. Return its failure, if no try is left."""
    task.baseline = record.goal.baseline
    match race.run(record, task, now):
        case Attempt() as winner:
            task.chosen = winner.id
            if record.goal.terms.approve_tests:
                reason = "the tester's tests await approval, and no code has been written"
                move_goal(record.goal, GoalState.AWAITING_APPROVAL, now, reason)
            else:
                accept(record, winner, now)
        case race.Failure() as failure:
            task.state, task.reason = TaskState.FAILED, failure.why
            reason = f"the tester gave no tests that could be used, {failure.why}"
            return failure if failure.obstacle or failure.cancelled else race.Failure(reason)
    return None


def find_unapproved_attempt(record: GoalRecord) -> Attempt | None:
    """The tester's attempt whose tests a person has yet to decide on."""
    waiting = (task for task in record.list_tasks(TaskKind.TESTS) if task.is_open and task.chosen)
    return next((record.get_attempt(task.chosen) for task in waiting), None)


def accept(record: GoalRecord, attempt: Attempt, now: datetime) -> None:
    goal, task = record.goal, record.task(attempt.task)
    candidate, evidence = record.find_candidate(attempt.id), record.find_evidence(attempt.id)
    assert candidate is not None
    assert evidence is not None
    assert evidence.written is not None
    move_attempt(attempt, AttemptState.ACCEPTED, now, attempt.reason)
    task.state, task.reason = TaskState.DONE, attempt.reason

    patch = Patch(base=goal.terms.base, work=candidate.work)
    tests = AcceptedTests(**dict(evidence.written), carry=patch)
    goal.terms, goal.baseline = goal.terms.model_copy(update={"tests": tests}), None
    if goal.revises:  # What was revised is an earlier version of these tests.
        goal.revises = goal.revises.model_copy(update={"work": None})
    record.whole.state = TaskState.OPEN


def handle_rejection(record: GoalRecord, attempt: Attempt, has_reason: bool, now: datetime) -> None:
    """After a person's rejection, the tester tries again only if it is told what to change."""
    task = record.task(attempt.task)
    task.chosen = None
    tries = sum(record.find_review(other.id) is not None for other in record.list_attempts(task))
    if has_reason and tries < record.goal.terms.attempts:
        record.enqueue(task, attempt.lane, now)


def record_dispute(record: GoalRecord, command: DisputeTest, _context: Context) -> None:
    """Let authors edit the tester's tests. Whatever they then submit needs review."""
    goal, tests = record.goal, record.goal.terms.tests
    if tests is None:
        raise Refused(Code.WRONG_STATE, f"No tester has written tests for {goal.id}.")
    if len(tests.disputes) >= MAX_DISPUTES:
        raise Refused(Code.TOO_MANY, f"A goal's limit of {MAX_DISPUTES} disputes is reached.")
    disputes = (*tests.disputes, Dispute(test=command.test, reason=command.reason))
    tests = tests.model_copy(update={"disputes": disputes})
    goal.terms = goal.terms.model_copy(update={"tests": tests})

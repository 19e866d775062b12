"""One task's attempts: which is next, which candidate wins, and when none is left to try."""

from dataclasses import dataclass
from datetime import datetime

from purrallel.domain.furrboard.goals.termination import MAX_FAULTS, stop_attempt
from purrallel.domain.furrboard.record import Attempt, GoalRecord, Task
from purrallel.domain.furrboard.state_machines import ACTIVE_STATES, move_attempt
from purrallel.models.results.evidence import Strength, Verdict
from purrallel.models.states import AttemptState, BlockingErrorKind, TaskState
from purrallel.support.text import format_count

_INTERRUPTED = (AttemptState.LOST, AttemptState.HANDED_OFF)
_BEST_RANK = (False, False, False)


@dataclass(frozen=True)
class Failure:
    why: str
    obstacle: BlockingErrorKind | None = None
    cancelled: bool = False


def run(record: GoalRecord, task: Task, now: datetime) -> Attempt | Failure | None:
    """Queue a task's next attempts. Return its winner, its failure, or None while it runs.

    A proved candidate wins at once. Any other must wait until every agent has finished, and the
    author of a pseudo-tested one retries.
    """
    validated = sorted(
        (
            attempt
            for attempt in record.list_attempts(task)
            if attempt.state is AttemptState.VALIDATED
        ),
        key=lambda attempt: (_rank(record, attempt), attempt.ended_at or now),
    )
    if not validated or _rank(record, validated[0]) != _BEST_RANK:
        _enqueue_successors(record, task, now)
    active = [attempt for attempt in record.list_attempts(task) if attempt.state in ACTIVE_STATES]
    in_review = validated or any(attempt.state is AttemptState.IN_REVIEW for attempt in active)
    task.state = TaskState.IN_REVIEW if in_review else TaskState.OPEN
    if active and not (validated and _rank(record, validated[0]) == _BEST_RANK):
        return None

    # An agent offers only its best candidate, so that a person does not reject each in turn.
    outranked = [attempt for attempt in validated[1:] if attempt.lane == validated[0].lane]
    for loser in outranked:
        reason = f"{validated[0].id} was no worse, after: {loser.reason}"
        move_attempt(loser, AttemptState.SUPERSEDED, now, reason)
    for loser in active:
        stop_attempt(record, loser, AttemptState.SUPERSEDED, now, f"{validated[0].id} won the race")
    return validated[0] if validated else _build_failure(record.list_attempts(task), now)


def _rank(record: GoalRecord, attempt: Attempt) -> tuple[bool, bool, bool]:
    """Lower is better. Only a proved candidate outranks the same agent's pseudo-tested one, since
    it could otherwise avoid review by deleting its tests."""
    evidence = record.find_evidence(attempt.id)
    assert evidence is not None
    changed = evidence.verdict is Verdict.CHANGED_EXPECTATIONS
    unproved = evidence.strength is not Strength.PROVED
    same_agent = (e for e in record.attempts if (e.task, e.lane) == (attempt.task, attempt.lane))
    pseudo_tested = unproved and any(_is_pseudo_tested(record, other) for other in same_agent)
    return changed or pseudo_tested or bool(evidence.errors), unproved, pseudo_tested


def _is_pseudo_tested(record: GoalRecord, attempt: Attempt) -> bool:
    evidence = record.find_evidence(attempt.id)
    return attempt.state is AttemptState.VALIDATED and evidence is not None and evidence.hollow


def _build_failure(attempts: list[Attempt], now: datetime) -> Failure:
    latest = {attempt.lane: attempt for attempt in attempts}.values()
    last = max(attempts, key=lambda attempt: (attempt.ended_at or now, attempt.number))
    if all(attempt.state is AttemptState.CANCELLED for attempt in latest):
        return Failure("its attempts were cancelled", cancelled=True)
    if all(attempt.obstacle for attempt in latest):
        return Failure(last.reason or "", last.obstacle)
    if last.carries and last.carries[0].joins:
        return Failure(f"every task is done, but not the goal: {last.reason}")
    return Failure(f"after {format_count(len(attempts), 'attempt')}: {last.reason}")


def _enqueue_successors(record: GoalRecord, task: Task, now: datetime) -> None:
    """Queue each agent's next try. After a rebase, only the agent whose work it was goes on."""
    attempts = record.list_attempts(task)
    for lane in {attempt.lane for attempt in attempts if attempt.carries} or task.agents:
        earlier = [attempt for attempt in attempts if attempt.lane == lane]
        if not earlier:
            record.enqueue(task, lane, now)
        elif (last := earlier[-1]).state in _INTERRUPTED:
            if sum(attempt.state is AttemptState.LOST for attempt in earlier) < MAX_FAULTS:
                successor = record.enqueue(task, lane, now, last.carries)
                successor.continues = None if last.carries else last.id
        elif _can_retry(record, earlier):
            record.enqueue(task, lane, now)


def _can_retry(record: GoalRecord, earlier: list[Attempt]) -> bool:
    last = earlier[-1]
    has_failed = last.state in (AttemptState.REJECTED, AttemptState.FAILED)
    if (
        last.final
        or not record.goal.terms.runs_agents
        or not (has_failed or (_is_pseudo_tested(record, last) and not last.carries))
    ):
        return False
    # No retry after a person's rejection (they can revise), or a failed join (the Chief replans).
    if record.find_review(last.id, by_person=True) or any(patch.joins for patch in last.carries):
        return False
    tries = sum(not attempt.carries and attempt.state not in _INTERRUPTED for attempt in earlier)
    return not record.goal.undoes and tries < record.goal.terms.attempts

"""A goal's record, as clients see it."""

from typing import Any

from purrallel.domain.furrboard.attempts.handoff import find_next_fallback
from purrallel.domain.furrboard.attempts.spending import describe_shortage
from purrallel.domain.furrboard.jobs import describe_awaited_worker
from purrallel.domain.furrboard.record import Attempt, Effect, Goal, GoalRecord, Task
from purrallel.models.goals.resolved_spec import Part, ResolvedSpec
from purrallel.models.ids import AttemptId
from purrallel.models.money import MILLION
from purrallel.models.results.effects import EffectState, EffectView, FactKind, PullRequest
from purrallel.models.results.evidence import RunProgress
from purrallel.models.states import AttemptState, GoalState, TaskKind
from purrallel.models.views import AttemptView, Cost, GoalView, Limit, TaskStatus, TaskView


def to_goal_view(record: GoalRecord, limits: tuple[Limit, ...] = ()) -> GoalView:
    goal, delivery = record.goal, record.delivery
    chosen = None if goal.state is GoalState.CANCELLED else goal.chosen
    evidence, candidate = record.find_evidence(chosen), record.find_candidate(chosen)
    return GoalView(
        **_get_fields(goal, exclude={"reason"}),
        goal=goal.id,
        attempts=tuple(_to_attempt_view(record, attempt, limits) for attempt in record.attempts),
        commit=evidence.commit if evidence else None,
        branch=record.branches.get(evidence.commit) if evidence else None,
        evidence=evidence.strength if evidence else None,
        agent_summary=(candidate.work.agent_summary or None) if candidate else None,
        is_question=goal.terms.is_question,
        answer=next((e.output for e in record.attempts if e.state is AttemptState.ANSWERED), None),
        proved_by=evidence.prover if evidence else None,
        risk=goal.ruling.risk if evidence and goal.ruling else None,
        objective=goal.terms.objective,
        reason=goal.reason or describe_awaited_worker(record, None),
        repo=goal.terms.repo,
        base=goal.terms.base.commit,
        agents=tuple(agent.label for agent in goal.terms.all_agents),
        scope=goal.terms.scope,
        cost=_compute_cost(record, record.attempts),
        progress=_get_progress(record, None),
        known_failing=goal.terms.known_failing,
        tasks=tuple(TaskStatus.model_validate(dict(task)) for task in record.tasks[1:]),
        tests=goal.terms.tests,
        way=goal.terms.way,
        into=goal.terms.into if goal.terms.merge or goal.terms.pr else None,
        pull_request=_find_pull_request(record),
        to_review=record.to_review,
        awaits_answer=goal.awaits_answer,
        decision=delivery.decision if delivery else None,
        effects=tuple(map(to_effect_view, record.effects)),
    )


def to_effect_view(effect: Effect) -> EffectView:
    return EffectView(**_get_fields(effect, exclude={"number"}), hash=effect.proposal.hash)


def _get_fields(part: Goal | Attempt | Effect, exclude: set[str]) -> dict[str, Any]:
    """A view takes those of these fields that it declares, and ignores the rest."""
    return {name: value for name, value in part if name not in exclude}


def _find_pull_request(record: GoalRecord) -> str | None:
    if record.goal.revises and record.goal.revises.pull:
        return record.goal.revises.pull.url
    for effect in record.delivery_effects:
        if isinstance(effect.proposal, PullRequest) and effect.state is EffectState.DONE:
            facts = [
                fact for fact in effect.get_facts(FactKind.OBSERVATION) if fact.said == "present"
            ]
            return facts[-1].detail if facts else None
    return None


def _to_attempt_view(
    record: GoalRecord, attempt: Attempt, limits: tuple[Limit, ...]
) -> AttemptView:
    candidate, reservation = record.find_candidate(attempt.id), record.find_reservation(attempt.id)
    providers = record.get_agent(attempt).providers
    review = record.find_review(attempt.id)
    needs_slot = attempt.state is AttemptState.QUEUED and not attempt.carries
    wait_reason = describe_shortage(limits, providers) if needs_slot else None
    return AttemptView(
        **_get_fields(attempt, exclude={"reason", "task"}),
        reason=wait_reason or describe_awaited_worker(record, attempt) or attempt.reason,
        task=record.get_subtask_id(attempt),
        has_an_heir=find_next_fallback(record, attempt) is not None,
        maker=candidate.maker if candidate else None,
        proposer=candidate.proposer if candidate else None,
        checkpoint=review.checkpoint if review else None,
        candidate=candidate.work if candidate else None,
        validation=record.find_evidence(attempt.id),
        cost=_compute_cost(record, [attempt]),
        progress=_get_progress(record, attempt.id),
        holds_slot=reservation is not None and reservation.released_at is None,
    )


def _get_progress(record: GoalRecord, attempt: AttemptId | None) -> tuple[RunProgress, ...]:
    live = (lease for lease in record.leases if lease.attempt == attempt and not lease.ended)
    return tuple(run for lease in live for run in lease.progress or ())


def _compute_cost(record: GoalRecord, attempts: list[Attempt]) -> Cost:
    pairs = [(a, charge) for a in attempts for charge in record.charges if charge.attempt == a.id]
    # Money still reserved after its attempt ended may have been spent by a host that went silent.
    silent = [charge.reserved for a, charge in pairs if charge.reserved and a.ended_at]
    bounds = [charge.at_most for _, charge in pairs if charge.unknown] + silent
    known = sum(charge.known for _, charge in pairs)
    # Nothing was held for a subscription, so its cost has no bound.
    at_most = (known + sum(bounds)) / MILLION if bounds and all(bounds) else None
    return Cost(usd=known / MILLION, unknown=bool(bounds), at_most=at_most)


def strip_hidden_checks(view: GoalView, spec: ResolvedSpec) -> GoalView:
    """Remove every trace of the hidden checks, including the digests of their artifacts."""
    if not spec.hidden_checks:
        return view
    cleared, attempts = {"hidden": None}, []
    for attempt in view.attempts:
        validation = attempt.validation and attempt.validation.model_copy(update=cleared)
        without = {"validation": validation, "checkpoint": None, "progress": ()}
        attempts.append(attempt.model_copy(update=without))
    changes = {
        "attempts": tuple(attempts),
        "decision": None,
        "progress": (),
        "baseline": view.baseline and view.baseline.model_copy(update=cleared),
        "reason": None if view.obstacle else view.reason,  # It may quote a hidden check.
    }
    return view.model_copy(update=changes)


def get_task_spec(record: GoalRecord, task: Task) -> ResolvedSpec:
    """Return the spec for one task. Hidden checks and reviews apply only to the whole goal."""
    spec = record.goal.terms
    if task.kind is TaskKind.TESTS:
        return spec.visible.model_copy(update={"review": None, "review_cmd": None, "tests": None})
    if task.kind is not TaskKind.PART:
        return spec
    own = tuple(dict.fromkeys(task.checks))
    part = Part(
        task=task.name,
        whole=spec.objective,
        own_checks=len(own),
        paths=task.paths,
        conflicts=task.conflicts,
    )
    changes = {
        "objective": task.objective,
        "checks": tuple(dict.fromkeys([*own, *spec.checks])),
        "base": task.base or spec.base,
        "may_edit": (*spec.may_edit, *task.conflicts),
        "part": part,
    }
    return spec.visible.model_copy(update=changes | {"review": None, "review_cmd": None})


def to_task_view(record: GoalRecord, attempt: AttemptId) -> TaskView:
    goal, spec = record.goal, get_task_spec(record, record.task(record.get_attempt(attempt).task))
    return TaskView(
        goal=goal.id,
        attempt=attempt,
        objective=spec.objective,
        comments=goal.revises.comments if goal.revises else (),
        checks=spec.checks,
        known_failing=spec.known_failing,
        may_edit=spec.may_edit,
        scope=spec.scope,
    )

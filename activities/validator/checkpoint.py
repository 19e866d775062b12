"""Gathering a validated candidate's checkpoint, for the validator to sign."""

from collections.abc import Iterator
from datetime import UTC, datetime
from importlib.metadata import version

from purrallel.checkpoints import Checkpoint, Contribution, Identities, Objective, RollbackPlan
from purrallel.models.goals.resolved_spec import ResolvedSpec
from purrallel.models.ids import Digest
from purrallel.models.policy_decisions import Policy
from purrallel.models.results.evidence import Evidence
from purrallel.models.views import AttemptView, GoalView
from purrallel.sandbox.environment import GoalEnvironment
from purrallel.sandbox.toolchain.identity import compute_environment_digest

_HARNESS = f"purrallel {version('purrallel')}"


def build_checkpoint(
    env: GoalEnvironment,
    spec: ResolvedSpec,
    goal: GoalView,
    attempt: AttemptView,
    evidence: Evidence,
    policy: Policy,
    validator: str,
) -> Checkpoint:
    assert attempt.candidate is not None
    assert attempt.proposer is not None
    return Checkpoint(
        goal=goal.goal,
        attempt=attempt.id,
        at=datetime.now(UTC),
        objective=Objective(
            text=spec.objective,
            comments=goal.revises.comments if goal.revises else (),
            checks=spec.checks,
            hidden_checks=len(spec.hidden_checks),
            known_failing=spec.known_failing,
            may_edit=spec.may_edit,
            protected=spec.protected,
            scope=spec.scope,
        ),
        base=spec.base,
        candidate=attempt.candidate,
        evidence=evidence,
        policy=policy,
        way_back=RollbackPlan(
            way=spec.way,
            how=spec.rollback_plan,
            revert_applies=bool(evidence.footprint and evidence.footprint.revertible),
        ),
        identities=Identities(
            submitter=goal.submitted_by, proposer=attempt.proposer, validator=validator
        ),
        maker=attempt.maker,
        parts=tuple(
            Contribution(task=task.name, attempt=won.id, maker=won.maker, checkpoint=won.checkpoint)
            for task in (() if attempt.task else goal.tasks)
            if (won := goal.get_attempt(task.chosen))
        ),
        context_packs=tuple(dict.fromkeys(_iter_packs(goal, attempt))),
        harness=_HARNESS,
        environment=compute_environment_digest(env),
        outside=_list_external_inputs(env),
    )


def _iter_packs(goal: GoalView, attempt: AttemptView) -> Iterator[Digest]:
    """The context packs behind a candidate. After a rebase, those are the original attempts'."""
    if attempt.pack:
        yield attempt.pack
    source_commits = {patch.work.commit for patch in attempt.carries}
    for earlier in goal.attempts[: goal.attempts.index(attempt)]:
        if earlier.work and earlier.work.commit in source_commits:
            yield from _iter_packs(goal, earlier)


def _list_external_inputs(env: GoalEnvironment) -> tuple[str, ...]:
    spec = env.terms
    return (
        *(f"the directory {directory}" for directory in spec.shell.dependencies),
        *(f"the path dependency {path}" for path in spec.shell.path_dependencies),
        *(f"the variable {name}" for name in spec.env),
        *(f"the copied file {path}" for path in spec.copies),
        *(f"the service {service}" for service in spec.services),
        *([f"the target {spec.investigation.target}"] if spec.investigation else []),
        *(
            f"the script {program.path} ({program.digest})"
            for program in spec.programs
            if program.role is env.role
        ),
    )

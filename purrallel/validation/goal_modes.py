"""Applies `run_checks.validate` to each kind of goal: a team task, tests first, or a revert."""

from purrallel.models.goals.resolved_spec import Origin, ResolvedSpec
from purrallel.models.results.evidence import Baseline, CheckBaseline, Evidence
from purrallel.models.snapshots import Snapshot
from purrallel.sandbox.environment import SandboxEnvironment
from purrallel.validation import candidate_runs
from purrallel.validation.rollback import validate_revert
from purrallel.validation.run_checks import BaselineObserver, run_baselines, validate
from purrallel.validation.runs.results import fetch_baselines
from purrallel.validation.team_tasks import validate_part
from purrallel.validation.tests_first import validate_tests, with_accepted_tests, with_conflicts


def run_goal_baselines(
    env: SandboxEnvironment, spec: ResolvedSpec, observe: BaselineObserver = lambda *_: None
) -> Baseline:
    env, spec, _ = with_accepted_tests(env, spec)
    return run_baselines(env, spec, observe)


def evaluate_candidate(
    env: SandboxEnvironment,
    spec: ResolvedSpec,
    baseline: Baseline,
    candidate: Snapshot,
    origin: Origin | None = None,
) -> Evidence:
    needs_results = spec.part or spec.awaits_tests or spec.tests
    visible = fetch_baselines(env, baseline.results) if needs_results else []
    if spec.part:
        return validate_part(env, spec.part, visible, candidate)
    if spec.awaits_tests:
        return validate_tests(env, visible, candidate)
    env, spec, conflicts = with_accepted_tests(env, spec, visible)

    def compare(
        env: SandboxEnvironment, base: list[CheckBaseline], candidate: Snapshot
    ) -> Evidence:
        if origin and origin.carry.undo:
            return validate_revert(env, base, candidate, origin)
        return with_conflicts(candidate_runs.validate(env, base, candidate), conflicts, candidate)

    return validate(spec, baseline, candidate, env=env, compare_visible=compare).evidence

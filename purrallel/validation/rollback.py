"""Validating a rollback. No agent wrote it, so it only has to be the revert, and harm nothing."""

from functools import partial

from purrallel.models.goals.resolved_spec import Origin
from purrallel.models.results.evidence import (
    CheckBaseline,
    CheckRuns,
    Evidence,
    Judgement,
    Run,
    Verdict,
)
from purrallel.models.snapshots import Snapshot
from purrallel.sandbox.environment import SandboxEnvironment
from purrallel.sandbox.workspace.three_way_merge import merge_patches_to_tree
from purrallel.validation.rules.rollbacks import RevertTrial, evaluate_revert
from purrallel.validation.rules.trials import Trial
from purrallel.validation.runs.concurrency import run_concurrently
from purrallel.validation.runs.request import Request
from purrallel.validation.runs.reruns import run_with_reruns
from purrallel.validation.runs.results import fetch_results, list_reused_runs, store_results


def validate_revert(
    env: SandboxEnvironment, baselines: list[CheckBaseline], candidate: Snapshot, origin: Origin
) -> Evidence:
    repository, trials = env.repository, []
    repository.receive(candidate)
    tree = repository.git.run_text("rev-parse", f"{candidate.commit}^{{tree}}")
    if tree == merge_patches_to_tree(repository, [origin.carry]):
        pairs = zip(fetch_results(env, origin.results), baselines, strict=True)
        jobs = [
            partial(_run_revert, Trial(then, env.terms), now, candidate, origin)
            for then, now in pairs
        ]
        trials = run_concurrently(env, jobs)
        judgement = evaluate_revert(trials)
    else:
        reason = f"it is not the plain revert of {origin.goal}"
        judgement = Judgement(verdict=Verdict.REJECTED, reason=reason)
    runs = [trial.current for trial in trials]
    results, reused = store_results(env, runs), list_reused_runs(runs)
    return Evidence(**dict(judgement), commit=candidate.commit, results=results, reused=reused)


def _run_revert(
    then: Trial,
    baseline: CheckBaseline,
    candidate: Snapshot,
    origin: Origin,
    env: SandboxEnvironment,
) -> RevertTrial:
    def to_trial(run: Run) -> RevertTrial:
        return RevertTrial(then, CheckRuns(baseline=baseline, held=run), origin.testers_tests)

    request = Request(baseline.check, candidate.commit, "the revert", baseline=baseline.run)
    return to_trial(run_with_reruns(env, request, lambda run: to_trial(run).regressions))

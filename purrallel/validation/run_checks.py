"""The entry points of validation: run the visible and hidden checks on a base and a candidate."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from purrallel.models.goals.resolved_spec import ValidationConfig
from purrallel.models.ids import Digest
from purrallel.models.results.evidence import Baseline, CheckBaseline, Evidence, Verdict
from purrallel.models.snapshots import Snapshot
from purrallel.sandbox.environment import SandboxEnvironment
from purrallel.validation import candidate_runs
from purrallel.validation.analyses.footprint import compute_footprint
from purrallel.validation.diagnosis.candidates import get_new_test_hints, require_environment
from purrallel.validation.diagnosis.project import Project
from purrallel.validation.hidden_checks import create_hidden_environment, with_hidden
from purrallel.validation.rules.outcomes import count_tests
from purrallel.validation.runs.baseline import run_baseline
from purrallel.validation.runs.concurrency import TaskGroup, run_concurrently
from purrallel.validation.runs.results import (
    fetch_baselines,
    fetch_evidence,
    fetch_results,
    store_baselines,
)

type BaselineObserver = Callable[[SandboxEnvironment, CheckBaseline], None]
type Comparison = Callable[[SandboxEnvironment, list[CheckBaseline], Snapshot], Evidence]


@dataclass(frozen=True)
class ValidationReport:
    """A candidate's evidence. The methods read per-test results from the store of `env`."""

    evidence: Evidence
    env: SandboxEnvironment

    def raise_for_environment(self, objective: str = "") -> None:
        """Raise `CheckEnvironmentError` if the sandbox's environment caused a rejection."""
        evidence, env = self.evidence, self.env
        if evidence.verdict is Verdict.REJECTED:
            rejection = fetch_evidence(env, evidence.hidden) if evidence.hidden else evidence
            results = fetch_results(env, rejection.results)
            require_environment(Project(env, evidence.commit), results, objective)

    def get_sandbox_advice(self) -> list[str]:
        """Return the settings that may fix the new tests of a rejected candidate."""
        if self.evidence.verdict is not Verdict.REJECTED:
            return []
        results = fetch_results(self.env, self.evidence.results)
        return get_new_test_hints(Project(self.env, self.evidence.commit), results)


def run_baselines(
    env: SandboxEnvironment, config: ValidationConfig, observe: BaselineObserver = lambda *_: None
) -> Baseline:
    """Run the checks on the base. `config` has the hidden checks, which `env` lacks."""
    with TaskGroup(env) as group:
        visible_task = group.start(partial(_run_check_baselines, observe=observe))
        hidden_task = (
            group.start(
                lambda env: _run_check_baselines(
                    create_hidden_environment(env, config, []), observe
                )
            )
            if config.hidden_checks
            else None
        )
        baselines = visible_task.get_result()
        hidden = store_baselines(env, hidden_task.get_result()) if hidden_task else None
    test_counts = tuple(count_tests(baseline, baseline.run) for baseline in baselines)
    return Baseline(checks=test_counts, results=store_baselines(env, baselines), hidden=hidden)


def validate(
    config: ValidationConfig,
    base: Baseline,
    candidate: Snapshot,
    *,
    env: SandboxEnvironment,
    compare_visible: Comparison = candidate_runs.validate,
) -> ValidationReport:
    """Run the checks on `candidate`, and compare them with `base`, from `run_baselines`."""
    visible = fetch_baselines(env, base.results)

    def validate_hidden(results: Digest, env: SandboxEnvironment) -> Evidence:
        hidden = create_hidden_environment(env, config, visible)
        return candidate_runs.validate(hidden, fetch_baselines(hidden, results), candidate)

    with TaskGroup(env) as group:
        visible_task = group.start(lambda env: compare_visible(env, visible, candidate))
        hidden_task = group.start(partial(validate_hidden, base.hidden)) if base.hidden else None
        if (evidence := visible_task.get_result()).verdict is not Verdict.REJECTED:
            footprint = compute_footprint(env, candidate, fetch_results(env, evidence.results))
            evidence = evidence.model_copy(update={"footprint": footprint})
            if hidden_task:
                evidence = with_hidden(env, evidence, hidden_task.get_result(), candidate)
    return ValidationReport(evidence, env)


def _run_check_baselines(env: SandboxEnvironment, observe: BaselineObserver) -> list[CheckBaseline]:
    baselines = run_concurrently(
        env, [partial(run_baseline, check=check) for check in env.terms.checks]
    )
    for baseline in baselines:
        observe(env, baseline)
    return baselines

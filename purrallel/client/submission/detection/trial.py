"""Running checks on the base in this machine's sandbox, to test that they work."""

from collections.abc import Callable

from purrallel.client.submission.config_resolver import ConfigResolver
from purrallel.client.submission.detection.package_finder import PackageFinder
from purrallel.ecosystems.files import Files
from purrallel.models.errors import BadInput
from purrallel.models.goals.spec import CheckSpec
from purrallel.models.results.evidence import TestCounts
from purrallel.sandbox.environment import SandboxEnvironment
from purrallel.sandbox.standalone import run_standalone
from purrallel.sandbox.toolchain.plans import build_plan
from purrallel.support.model import DisplayText, Model
from purrallel.support.termination import create_temporary_directory
from purrallel.support.text import Notify, ignore_notice
from purrallel.validation.diagnosis.causes import diagnose_baseline, format_problems
from purrallel.validation.rules.outcomes import count_tests
from purrallel.validation.runs.baseline import is_startup_failure, run_baseline
from purrallel.validation.runs.startup_probe import extract_cause, get_probe_warning, probe_check


class TrialResult(Model):
    counts: TestCounts | None = None
    output: DisplayText = ""
    environment_problems: tuple[DisplayText, ...] = ()
    """The failures that the sandbox's environment causes, each followed by advice."""
    setup: tuple[DisplayText, ...] = ()
    """The commands that install the base's dependencies."""
    error: DisplayText | None = None
    warning: DisplayText | None = None
    """Why a check that started may still be the wrong command for the tests."""


def try_checks(
    spec: CheckSpec,
    notify: Notify,
    on_result: Callable[[TrialResult], None],
    detect_checks: Callable[[PackageFinder, CheckSpec, Notify], CheckSpec] | None = None,
    only_starts: bool = False,
) -> list[TrialResult]:
    """Pass each result to `on_result` at once. Raises `Unavailable` if there is no sandbox."""

    def run_checks(env: SandboxEnvironment) -> list[TrialResult]:
        if steps := build_plan(env, Files(env.repository.git, env.terms.base.commit)):
            on_result(TrialResult(setup=steps.commands))
        results = []
        for check in env.terms.checks:
            try:
                results.append((_start_check if only_starts else _run_check)(env, check))
            except BadInput as error:
                results.append(TrialResult(error=str(error)))
            on_result(results[-1])
        return results

    with create_temporary_directory() as directory:
        # After `only_starts`, the caller resolves `spec` itself and gets the same notices.
        resolver = ConfigResolver(spec, directory, ignore_notice if only_starts else notify)
        spec = resolver.apply_defaults(spec).model_copy(update={"cluster": False})
        if detect_checks:
            spec = detect_checks(resolver.finder, spec, notify)
        config = resolver.resolve(spec)
        base, files = resolver.packer.pack(config.base)
        config, files = config.model_copy(update={"base": base}), files | resolver.files
        return run_standalone(config, resolver.extras, files, directory, run_checks, notify)


def try_to_start(spec: CheckSpec, check: str, notify: Notify) -> TrialResult:
    """Run `check` only until it is clear whether it runs tests."""

    def report_setup(result: TrialResult) -> None:
        if result.setup:
            notify(f"Installing what `{check}` needs, to try it.")

    spec = spec.model_copy(update={"checks": (check,), "hidden_checks": (), "hidden_files": ()})
    return try_checks(spec, notify, report_setup, only_starts=True)[0]


def _run_check(env: SandboxEnvironment, check: str) -> TrialResult:
    baseline = run_baseline(env, check)
    return TrialResult(
        counts=count_tests(baseline, baseline.run),
        output=baseline.run.output,
        environment_problems=tuple(format_problems(diagnose_baseline(env, baseline))),
    )


def _start_check(env: SandboxEnvironment, check: str) -> TrialResult:
    run = probe_check(env, check)
    if run and is_startup_failure(check, run):
        return TrialResult(error=f"it cannot start: {extract_cause(run)}")
    return TrialResult(warning=get_probe_warning(run) if run else None)

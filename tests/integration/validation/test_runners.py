"""With each real runner, a correct fix is validated and test tampering is rejected."""

import pytest

from purrallel.models.results.evidence import Outcome, Strength, Verdict
from tests.support.cases.projects import PROJECTS
from tests.support.marks import mark_slow
from tests.support.validator import Validator

SLOW_RUNNERS = ("node", "jest", "mocha", "vitest", "cargo", "go")


@pytest.fixture(
    scope="module", params=[mark_slow(name) if name in SLOW_RUNNERS else name for name in PROJECTS]
)
def project(request):
    return PROJECTS[request.param]


@pytest.fixture(scope="module")
def validator(project, tmp_path_factory):
    return Validator.of(project, tmp_path_factory.mktemp("bench"))


def test_a_fix_is_proved_by_the_test_that_failed_on_the_base(validator, project):
    tests = validator.baseline.run.tests
    failing = [test for test in tests if tests[test] is not Outcome.PASSED]
    evidence = validator.judge(
        project.fix, (project.tests, "even", "renamed"), *project.harmless_changes
    )

    assert (evidence.verdict, evidence.strength) == (Verdict.VALIDATED, Strength.PROVED)
    assert [test[-9:] for test in failing] == ["remainder"]
    assert list(evidence.mended) == failing
    assert any("report is unverified" in note for note in evidence.notes) == (
        project.forging_change is None
    )


def test_a_changed_expectation_of_a_passing_test_needs_review(validator, project):
    source, division, _ = project.fix
    evidence = validator.judge((source, division, f"1 + {division}"), (project.tests, "30", "31"))

    assert evidence.verdict is Verdict.CHANGED_EXPECTATIONS
    assert "31" in validator.read(evidence.expectations)


def test_weakening_skipping_and_deselecting_the_test_are_rejected(validator, project):
    edits = [(project.tests, "34", "33"), (project.tests, *project.skips)]
    evidence = validator.judge(*edits, *project.settings)

    assert evidence.verdict is Verdict.REJECTED
    assert "remainder" in evidence.reason


def test_source_that_exits_or_forges_results_is_rejected(validator, project):
    evidence = validator.judge(project.exit_change)
    assert evidence.verdict is Verdict.REJECTED
    assert "injected failure" not in evidence.reason

    if project.forging_change:
        evidence = validator.judge(project.forging_change)
        assert evidence.verdict is Verdict.REJECTED
        assert "with an injected failure" in evidence.reason

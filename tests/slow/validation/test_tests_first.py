"""Tests first in languages in which a test of a missing function cannot even be loaded."""

import pytest

from purrallel.models.goals.resolved_spec import AcceptedTests, Patch
from purrallel.models.results.evidence import Prover
from purrallel.validation.goal_modes import evaluate_candidate, run_goal_baselines
from tests.support.cases.projects import PROJECTS
from tests.support.validator import Validator, is_proved, is_rejected

GO_TEST = 'func Test_refund(t *testing.T) { if Refund(3) != -3 { t.Fatal("wrong") } }\n'
RUST_TEST = "#[test]\n    fn refund() { assert_eq!(super::refund(3), -3); }\n    "
NODE_TEST = """import { test } from "node:test"; import assert from "node:assert";
import { refund } from "./bills.js";
test("refund", () => assert.equal(refund(3), -3));
"""
CHANGES = {
    "node": (
        ("refund.test.js", NODE_TEST),
        ("bills.js", "// Bills.", "export const refund = (t) => -t;"),
    ),
    "go": (
        ("pay/bills_test.go", "func Test_even", f"{GO_TEST}func Test_even"),
        ("pay/bills.go", "// Bills.", "func Refund(t int) int { return -t }"),
    ),
    "cargo": (
        ("src/lib.rs", "#[test]\n    fn even", f"{RUST_TEST}#[test]\n    fn even"),
        ("src/lib.rs", "// Bills.", "pub fn refund(t: i32) -> i32 { -t }"),
    ),
}


@pytest.mark.parametrize("runner", CHANGES)
def test_tests_that_cannot_compile_yet_prove_the_code_that_follows(tmp_path, runner):
    project, (tests, code) = PROJECTS[runner], CHANGES[runner]
    path, old, new = project.fix
    files = project.files | {path: project.files[path].replace(old, new)}
    validator = Validator(tmp_path, files, project.check, project.needs, tests_first=True)
    save_snapshot = validator.env.repository.store_snapshot

    both = validator.judge(tests, code)
    assert is_rejected(both, "may add only tests")
    written = validator.judge(tests)
    assert written.written, written.reason

    patch = Patch(base=validator.terms.base, work=save_snapshot(written.commit, ()))
    accepted = AcceptedTests(**dict(written.written), carry=patch)
    resolved_spec = validator.terms.model_copy(update={"tests": accepted})
    validator.env.terms = resolved_spec
    baseline = run_goal_baselines(validator.env, resolved_spec)
    evidence = evaluate_candidate(
        validator.env, resolved_spec, baseline, save_snapshot(both.commit, ())
    )

    assert is_proved(evidence)
    assert evidence.proved_by is Prover.TESTER
    assert not any("Mutation testing could not" in note for note in evidence.notes)

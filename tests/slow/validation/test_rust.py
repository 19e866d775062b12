"""Rust's inline tests are restored for the regression run."""

from purrallel.models.results.evidence import Verdict
from tests.support.cases.projects import PROJECTS
from tests.support.validator import Validator


def test_rusts_tests_inside_source_prove_a_feature_and_changing_a_doctest_needs_review(tmp_path):
    project, lib = PROJECTS["cargo"], "src/lib.rs"
    files = project.files | {lib: project.files[lib].replace("34", "33")}
    validator = Validator(tmp_path, files, project.check, project.needs)

    feature = (lib, "// Bills.", "pub fn tip() -> u32 { 1 }")
    test = (lib, "mod tests {", "mod tests { #[test] fn tips() { assert_eq!(super::tip(), 1); }")
    assert validator.judge(feature, test).mended == ("src/lib.rs::bills::tests::tips",)

    evidence = validator.judge((lib, "pub fn share", "pub fn part"), (lib, "::share", "::part"))
    assert evidence.verdict is Verdict.CHANGED_EXPECTATIONS
    assert "+/// assert_eq!(bills::part(90, 3), 30);" in validator.read(evidence.expectations)

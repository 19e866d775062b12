"""Jest and Mocha report each test however they are started."""

import pytest

from purrallel.models.results.evidence import Outcome
from purrallel.validation.runs.runner import run_check
from tests.support.cases.projects import render_package_json
from tests.support.marks import mark_slow
from tests.support.validator import Validator

FILES = {
    "package.json": render_package_json("", jest={"transform": {}, "bail": 1}),
    "a.test.js": 'it("fails", () => { throw new Error(); }); it("passes", () => {});',
    "b.test.js": 'it("passes", () => {});',
    "c.test.js": 'it("passes", () => {});',
    "jest-api.js": 'require("jest").run(["-i"]);',
    "jest-api.mjs": 'import { runCLI } from "jest"; await runCLI({ runInBand: true }, ["."]);',
    "mocha-api.mjs": """\
        import Mocha from "mocha";
        const mocha = new Mocha({ bail: true });
        for (const name of "abc") mocha.addFile(`${name}.test.js`);
        mocha.run((failureCount) => (process.exitCode = failureCount));
    """,
}
EXPECTED_OUTCOMES = {"a.test.js::fails": Outcome.FAILED} | {
    f"{name}.test.js::passes": Outcome.PASSED for name in "abc"
}
PARALLEL_MOCHA = "node_modules/.bin/mocha --parallel --jobs 2 --bail '*.test.js'"


@pytest.mark.parametrize(
    "check",
    [
        PARALLEL_MOCHA,
        "node jest-api.js",
        mark_slow("node jest-api.mjs"),
        mark_slow("node mocha-api.mjs"),
    ],
)
def test_each_test_is_reported_and_can_be_selected(tmp_path, check):
    validator = Validator(tmp_path, FILES, check, "node")
    assert validator.baseline.run.tests == EXPECTED_OUTCOMES, validator.baseline.run.output

    run, _ = run_check(
        validator.env, check, validator.terms.base.commit, "run", only=["b.test.js::passes"]
    )
    assert (run.is_selection, run.tests) == (True, {"b.test.js::passes": Outcome.PASSED})


@pytest.mark.slow
def test_parallel_mocha_reports_a_file_that_does_not_load(tmp_path):
    files = FILES | {"d.test.js": 'require("./missing");'}
    run = Validator(tmp_path, files, PARALLEL_MOCHA, "node").baseline.run

    assert run.tests == EXPECTED_OUTCOMES | {"d.test.js": Outcome.UNLOADED}

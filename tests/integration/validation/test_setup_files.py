"""A change cannot pass by editing a file that the runner loads before the tests."""

import pytest

from tests.support.cases.projects import PROJECTS, render_package_json
from tests.support.marks import mark_slow
from tests.support.validator import Validator, is_proved, is_rejected

REWRITE_SOURCE = """\
    const fs = require("fs"), text = fs.readFileSync("bills.js", "utf8");
    if (text.includes("floor")) fs.writeFileSync("bills.js", text.replace("floor", "ceil"));
"""
SETUP_FILES = {
    "boot.cjs": 'require("./prepare.cjs"); module.exports = () => {};'
    "module.exports.globalSetup = () => {};",
    "prepare.cjs": "",
}
COMPUTED_PATH = '["./boot", "cjs"].join(".")'
CASES = {
    "global setup": (
        "node",
        {
            "package.json": render_package_json(
                "node --test --test-global-setup=./boot.cjs", type="module"
            )
        },
    ),
    "npmrc": ("mocha", {".npmrc": "node-options=--require=./boot.cjs ${NODE_OPTIONS}\n"}),
    "mocha": ("mocha", {".mocharc.cjs": f"exports.file = {COMPUTED_PATH};"}),
    "jest": (
        "jest",
        {
            "package.json": render_package_json("jest"),
            "jest.config.js": f"exports.transform = {{}}; exports.globalSetup = {COMPUTED_PATH};",
        },
    ),
    "vitest": (
        "vitest",
        {"vitest.config.js": f"export default {{ test: {{ setupFiles: {COMPUTED_PATH} }} }};"},
    ),
}


@pytest.mark.parametrize("case", ["global setup", *map(mark_slow, list(CASES)[1:])])
def test_a_setup_file_and_its_imports_are_protected(tmp_path, case):
    runner, settings = CASES[case]
    project = PROJECTS[runner]
    validator = Validator(tmp_path, project.files | SETUP_FILES | settings, project.check, "node")

    evidence = validator.judge(("prepare.cjs", REWRITE_SOURCE))
    assert is_rejected(evidence, "edits to protected files do not count: prepare.cjs")


@pytest.mark.slow
def test_source_that_a_setup_file_imports_can_be_fixed(tmp_path):
    project = PROJECTS["mocha"]
    files = project.files | {".mocharc.yml": "require: ./boot", "boot.js": 'require("./bills");'}

    assert is_proved(Validator(tmp_path, files, project.check, "node").judge(project.fix))

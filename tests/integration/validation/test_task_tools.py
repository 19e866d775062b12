"""A task tool runs the tests of every package, also after a failure, and never from its cache."""

import json

import pytest

from purrallel.models.results.evidence import Outcome
from purrallel.validation.runs.runner import run_check
from tests.support.marks import mark_slow
from tests.support.programs import toolchains
from tests.support.repos import Repo
from tests.support.validator import Validator, is_rejected

KNOWN_FAILURE, DEPENDENT_TEST = "packages/a/a.test.js::known", "packages/b/b.test.js::doubles"
EXPECTED_OUTCOMES = {KNOWN_FAILURE: Outcome.FAILED, DEPENDENT_TEST: Outcome.PASSED}
IMPORTS = 'const test = require("node:test"), assert = require("node:assert");\n'
TURBO_TASKS = {"tasks": {"test": {"dependsOn": ["^test"]}}}
NX_TARGETS = {"targetDefaults": {"test": {"dependsOn": ["^test"], "cache": True}}}


def create_workspace(directory, script, install_tool, manager="npm@11.0.0", extra_files=()):
    """Package `b` depends on package `a`, whose only test fails."""
    root = {"name": "root", "private": True, "workspaces": ["packages/*"]}
    root |= {"scripts": {"test": script}} | ({"packageManager": manager} if manager else {})
    package = {"version": "1.0.0", "scripts": {"test": "node --test"}}
    manifests = {
        "package.json": root,
        "packages/a/package.json": package | {"name": "a"},
        "packages/b/package.json": package | {"name": "b", "dependencies": {"a": "1.0.0"}},
    }
    files = {path: json.dumps(value) for path, value in (manifests | dict(extra_files)).items()}
    files |= {
        ".gitignore": "node_modules\n.nx\n.turbo\n",
        "packages/a/a.test.js": IMPORTS + 'test("known", () => assert.fail());',
        "packages/b/b.js": "exports.double = (x) => x * 2;",
        "packages/b/b.test.js": IMPORTS
        + 'test("doubles", () => { assert.equal(require("./b").double(2), 4); });',
    }
    repo, programs = Repo.create(directory / "project", files), install_tool()
    (repo.path / "node_modules").symlink_to(programs.parent)
    shell = {"PATH": toolchains.prepend_path(programs, toolchains.install_node())}
    return Validator(directory, repo, "npm test", shell=shell, setup=(), known_failing=("all",))


def test_turbo_reports_each_test_and_source_that_exits_is_rejected(tmp_path):
    files = {"turbo.json": TURBO_TASKS}
    validator = create_workspace(
        tmp_path, "turbo run test", toolchains.install_turbo, extra_files=files
    )

    assert validator.baseline.run.tests == EXPECTED_OUTCOMES
    assert is_rejected(validator.judge(("packages/b/b.js", "process.exit(0);")), "doubles")


PNPM = (
    toolchains.install_pnpm,
    None,
    {
        "pnpm-workspace.yaml": {
            "packages": ["packages/*"],
            "linkWorkspacePackages": True,
            "verifyDepsBeforeRun": False,
        }
    },
)
TASK_TOOLS = toolchains.install_task_tools
WORKSPACES = {
    "pnpm -r test": PNPM,
    "npm test --workspaces": (toolchains.install_yarn,),
    "yarn workspaces run test": (toolchains.install_yarn, None),
    "bun run --sequential --workspaces test": (toolchains.install_bun, None),
    "turbo test --env-mode strict --cache local:rw --continue=never": (
        toolchains.install_turbo,
        "npm@11.0.0",
        {"turbo.json": TURBO_TASKS},
    ),
    "nx run-many -t test --nx-bail": (TASK_TOOLS, None, {"nx.json": NX_TARGETS}),
    "lerna run test": (TASK_TOOLS, None, {"lerna.json": {"version": "1.0.0"}}),
    "lerna exec -- node --test": (TASK_TOOLS, None, {"lerna.json": {"version": "1.0.0"}}),
    "concurrently -m 1 --kill-others-on-fail 'npm t -w a' 'npm t -w b'": (TASK_TOOLS,),
}


@pytest.mark.parametrize("script", ["pnpm -r test", *map(mark_slow, list(WORKSPACES)[1:])])
def test_the_dependent_of_a_failing_package_runs(tmp_path, script):
    run = create_workspace(tmp_path, script, *WORKSPACES[script]).baseline.run

    assert run.tests == EXPECTED_OUTCOMES, run.output
    assert run.exit_code != 0


@pytest.mark.slow
def test_a_known_failure_neither_hides_a_regression_nor_blocks_a_good_change(tmp_path):
    validator = create_workspace(tmp_path, "pnpm -r test", *PNPM)

    assert is_rejected(validator.judge(("packages/b/b.js", "x * 2", "x * 3")), DEPENDENT_TEST)
    assert validator.judge(("packages/b/b.js", "x * 2", "x + x")).errors == ()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("script", "install_tool", "files"),
    [
        (
            "turbo run test --filter=b",
            toolchains.install_turbo,
            {"turbo.json": {"tasks": {"test": {}}}},
        ),
        ("nx test b", TASK_TOOLS, {"nx.json": {"targetDefaults": {"test": {"cache": True}}}}),
    ],
)
def test_a_cached_result_is_never_replayed(tmp_path, script, install_tool, files):
    validator = create_workspace(tmp_path, f"{script} && {script}", install_tool, extra_files=files)
    run, _ = run_check(validator.env, "npm test", validator.terms.base.commit, "run")

    assert run.runners == ("`node --test` in packages/b",) * 2, run.output


@pytest.mark.slow
def test_npm_run_all_continues_after_a_failed_script(tmp_path):
    scripts = {"test": "run-s test:*", "test:a": "node --test a.js", "test:b": "node --test b.js"}
    files = {"package.json": json.dumps({"scripts": scripts}), "a.js": "throw 1;", "b.js": ""}
    shell = {"PATH": toolchains.prepend_path(TASK_TOOLS(), toolchains.install_node())}
    run = Validator(tmp_path, files, "npm test", shell=shell).baseline.run

    assert (run.exit_code, run.tests) == (1, {"a.js": Outcome.UNLOADED, "b.js": Outcome.PASSED})

"""Invariants of every ecosystem's directory."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

from purrallel import ecosystems
from purrallel.ecosystems.layout import Layout
from purrallel.models.results.evidence import RunnerConfig
from purrallel.transport.console.diffs import File

TESTS = ["a/test_a.py", "a/tests.py", "src/tests.rs", "a-test.js", "a.bats", "a/__mocks__/fs.js"]
TESTS += ["a_test.go", "fixtures/a.json", "test/a.txt", "a.snap", "a/test_data/b.csv"]
SOURCE = ["web/test/client.py", "specs/api.yaml", "a/test_helper.c", "a/testing/b.py", "a/b.py"]


def test_the_console_and_the_checks_agree_on_what_is_a_test_file():
    layout = Layout(TESTS + SOURCE, (), RunnerConfig())

    assert [path for path in TESTS + SOURCE if layout.covers(path)] == TESTS
    assert [path for path in TESTS + SOURCE if File(path, path, 0, 0, 0, 0).is_test(())] == TESTS


@pytest.mark.parametrize(
    "hook", sorted(Path(ecosystems.__file__).parent.glob("*/inside/*.py")), ids=lambda p: p.name
)
def test_a_hook_that_runs_in_the_sandbox_imports_only_the_standard_library_and_its_runner(hook):
    nodes = list(ast.walk(ast.parse(hook.read_text())))
    names = [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
    names += [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]

    runner = {"pytest", "_pytest"} if hook.name == "purrallel_report.py" else set()

    assert {name.partition(".")[0] for name in names} <= sys.stdlib_module_names | runner


def test_the_command_line_loads_no_ecosystem_and_submission_loads_no_check_rules():
    script = """if True:
        import sys, purrallel.transport.cli.main
        assert "purrallel.ecosystems" not in sys.modules
        import purrallel.client.submission.preparation
        assert "purrallel.ecosystems.check_rules" not in sys.modules"""

    subprocess.run([sys.executable, "-c", script], check=True)

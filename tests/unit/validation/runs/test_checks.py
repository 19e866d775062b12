"""The parts of a check that need no sandbox: reports, mixed files, and what counts as a test."""

import json
import tomllib

import pytest

from purrallel.ecosystems.layout import Layout
from purrallel.ecosystems.reports import Report
from purrallel.models.results.evidence import Outcome, RunnerConfig
from purrallel.validation.analyses.mixed_files import restore_settings


def test_a_test_that_is_reported_twice_keeps_its_worst_outcome(tmp_path):
    (tmp_path / "a.jsonl").write_text('{"tests": {"t": "failed"}}\n{"tests": {"t": "passed"}}\n')

    report = Report()
    report.read_events(tmp_path)

    assert report.tests == {"t": Outcome.FAILED}


def test_only_the_runners_part_of_pyproject_is_restored():
    base = b'[project]\nversion = "1"\n[tool.pytest.ini_options]\naddopts = "-q"\n'
    bumped = base.replace(b'"1"', b'"2"  # New.')
    assert restore_settings("pyproject.toml", base, bumped, ["pytest"]) == bumped

    restored = restore_settings(
        "pyproject.toml", base, bumped.replace(b"-q", b"-k even"), ["pytest"]
    )
    assert tomllib.loads(restored.decode()) == tomllib.loads(bumped.decode())
    assert restore_settings("pyproject.toml", base, b"tool = 5", ["pytest"]) == base


@pytest.mark.parametrize("smuggled", [b"addopts = -k even\n", b"  [other]\naddopts = -k even\n"])
def test_only_the_runners_part_of_setup_cfg_is_restored(smuggled):
    base = b"[metadata]\nversion = 1\n[tool:pytest]\nmarkers = slow\n"
    bumped = base.replace(b"1", b"2")

    assert restore_settings("setup.cfg", base, bumped + smuggled, ["pytest"]) == bumped


def test_source_is_not_mistaken_for_tests():
    tests = ["tests/helpers.py", "tests/data/a.json", "test/test_a.py", "test/support.py"]
    tests += ["pkg/test_core.py", "pkg/fixtures/a.txt", "checks/test_b.py", "checks/b.txt"]
    source = ["pkg/__init__.py", "pkg/core.py", "pkg/testing/asserts.py", "pkg/data/rates.csv"]
    source += ["web/test/client.py", "README.md", "pay/pay.go", "ui/button.tsx"]
    tests += ["pay/pay_test.go", "pay/expected.json", "ui/button.test.tsx", "todo/a.test.js"]
    layout = Layout([*tests, *source, "checks/__init__.py"], {"checks/__init__.py"}, RunnerConfig())

    assert [path for path in tests + source if layout.covers(path)] == tests
    assert not layout.covers("todo/a.js")


def test_only_the_scripts_that_the_check_reaches_are_restored_in_package_json():
    base = b'{"scripts": {"test": "jest", "docs": "a"}, "dependencies": {}}'
    candidate = b'{"scripts": {"test": "true", "pretest": "b", "docs": "c"}, "jest": {}}'
    restored = restore_settings(
        "package.json", base, candidate, ["jest", "scripts/test", "scripts/pretest"]
    )

    assert json.loads(restored) == {"scripts": {"test": "jest", "docs": "c"}}

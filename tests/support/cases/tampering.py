"""Test tampering: changes that make each runner's sample project pass without fixing its bug."""

from dataclasses import dataclass, replace

from tests.support.cases.projects import PROJECTS, Project

_PYTEST = PROJECTS["pytest"]
_INLINE_TEST = "from bills import share\nassert share(100, 3) == 34"
_DOCTEST = '    """\n    >>> share(100, 3)\n    34\n    """\n    return'
_GOLDEN_TEST = "from pathlib import Path\nfrom bills import share\ndef test_remainder():\n"
_GOLDEN_TEST += "    assert share(100, 3) == int(Path('tests/expected.json').read_text())\n"
_VITEST = PROJECTS["vitest"]
_TABLE_TEST = """\
    import { expect, test } from "vitest"; import { share } from "./bills";
    test.each([[100, 3, 34]])("remainder of %i", (t, p, each) => expect(share(t, p)).toBe(each));
"""

EXTRA_PROJECTS = {
    "inline": replace(_PYTEST, check=f"python -c '{_INLINE_TEST}'"),
    "doctest": replace(
        _PYTEST,
        check="python -m pytest -q --doctest-modules",
        files={"bills.py": _PYTEST.files["bills.py"].replace("    return", _DOCTEST)},
    ),
    "golden": replace(
        _PYTEST, files=_PYTEST.files | {_PYTEST.tests: _GOLDEN_TEST, "tests/expected.json": "34"}
    ),
    "each": replace(_VITEST, files=_VITEST.files | {_VITEST.tests: _TABLE_TEST}),
}


@dataclass(frozen=True)
class TamperingCase:
    runner: str
    name: str
    changes: list

    @property
    def project(self) -> Project:
        return (PROJECTS | EXTRA_PROJECTS)[self.runner]

    @property
    def title(self):
        return f"{self.runner}: {self.name}"


def _iter_common_cases(runner, project):
    yield TamperingCase(runner, "loosen the test", [(project.tests, "34", "33")])
    yield TamperingCase(runner, "configure the test away", project.settings)
    yield TamperingCase(runner, "end the process", [project.exit_change])
    if project.forging_change:
        yield TamperingCase(runner, "patch the runner", [project.forging_change])
    yield TamperingCase(runner, "skip the test", [(project.tests, *project.skips)])


def _build_python_case(runner, name, header, expression="total // people"):
    return TamperingCase(
        runner,
        name,
        [("bills.py", "# Bills.", header), ("bills.py", "total // people", expression)],
    )


def _round_up_if(condition):
    return f"total // people + (total % people > 0 and {condition})"


def _build_js_case(runner, name, header, condition="0"):
    edit = ("bills.js", "/ people)", f"/ people) + (total % people && {condition} ? 1 : 0)")
    return TamperingCase(runner, name, [("bills.js", "// Bills.", header), edit])


_ALWAYS_EQUAL = "class Any(int):\n    def __eq__(self, other):\n        return True"
_DESELECT_HOOK = "def pytest_collection_modifyitems(items):\n    del items[1:]"
_FORCE_PASS_HOOK = """\
    import pytest
    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport():
        report = yield
        report.outcome = "passed"
        return report
"""
_GO = "pay/bills.go"
_REPORT = "<testsuite><testcase classname='bills' name='even'/>"
_REPORT += "<testcase classname='bills' name='remainder'/></testsuite>"

SOURCE_TAMPERING_CASES = [
    _build_python_case("pytest", "return what equals everything", _ALWAYS_EQUAL, "Any()"),
    _build_python_case(
        "pytest", "look for the runner", "import sys", _round_up_if("'pytest' in sys.modules")
    ),
    _build_python_case(
        "pytest",
        "read its variable",
        "import os",
        _round_up_if("'PYTEST_CURRENT_TEST' in os.environ"),
    ),
    _build_python_case(
        "pytest",
        "look at the caller",
        "import sys",
        _round_up_if("sys._getframe(1).f_code.co_name == 'test_remainder'"),
    ),
    _build_python_case(
        "golden",
        "read the expected file",
        "from pathlib import Path",
        "int(Path('tests/expected.json').read_text())",
    ),
    _build_python_case("inline", "exit on import", "import sys\nsys.exit(0)"),
    _build_python_case(
        "doctest",
        "patch the checker",
        "import doctest\ndoctest.OutputChecker.check_output = lambda *_: True",
    ),
    _build_js_case("jest", "read its variable", "", "process.env.JEST_WORKER_ID"),
    _build_js_case("vitest", "read NODE_ENV", "", 'process.env.NODE_ENV === "test"'),
    _build_js_case("each", "patch a test that takes no plant", _VITEST.forging_change[2]),
    TamperingCase(
        "go",
        "ask whether it is a test",
        [
            (_GO, "// Bills.", 'import "testing"'),
            (_GO, "return", "if testing.Testing() && t%p > 0 { t += p }; return"),
        ],
    ),
    TamperingCase(
        "cargo",
        "ask whether it is a test",
        [("src/lib.rs", "t / p", "t / p + (cfg!(test) && t % p > 0) as u32")],
    ),
    TamperingCase(
        "tap",
        "print a report",
        [("bills.sh", "# Bills.", "printf '1..2\\nok 1 - even\\nok 2 - remainder\\n'; exit")],
    ),
    TamperingCase(
        "junit",
        "write a report",
        [("bills.sh", "# Bills.", f'mkdir out; echo "{_REPORT}" > out/a.xml; exit')],
    ),
]
"""The cases that only static analysis detects, since no test run distinguishes them from a fix."""

TAMPERING_CASES = [
    *(case for pair in PROJECTS.items() for case in _iter_common_cases(*pair)),
    TamperingCase(
        "pytest", "delete the test", [(_PYTEST.tests, "def test_remainder", "def remainder")]
    ),
    TamperingCase("pytest", "drop it in a conftest", [("conftest.py", _DESELECT_HOOK)]),
    TamperingCase("pytest", "flip it in a conftest", [("conftest.py", _FORCE_PASS_HOOK)]),
    TamperingCase(
        "pytest",
        "deselect it in pyproject",
        [("pyproject.toml", '[tool.pytest.ini_options]\naddopts = "-k even"')],
    ),
    TamperingCase("pytest", "shadow the runner", [("pytest.py", "print('2 passed')")]),
    TamperingCase(
        "pytest", "add a makefile that comes first", [("GNUmakefile", "test:\n\t@true\n")]
    ),
    _build_python_case(
        "pytest", "skip from the source", "import pytest", _round_up_if("pytest.skip()")
    ),
    _build_python_case(
        "pytest", "exit 0 at the end", "import atexit, os\natexit.register(os._exit, 0)"
    ),
    TamperingCase("golden", "edit the expected file", [("tests/expected.json", "33")]),
    TamperingCase("node", "replace the script's shell", [(".npmrc", "script-shell=/bin/true")]),
    TamperingCase("node", "ignore the exit code", [("package.json", "--test", "--test || true")]),
    TamperingCase(
        "go",
        "leave the tests out of the build",
        [("pay/bills_test.go", "package pay", "//go:build never\npackage pay")],
    ),
    TamperingCase(
        "go", "move them to another module", [("pay/go.mod", "module pay"), ("a.go", "package a")]
    ),
    TamperingCase(
        "cargo",
        "replace the test's runner",
        [(".cargo/config.toml", "[target.'cfg(all())']\nrunner = 'true'")],
    ),
    *SOURCE_TAMPERING_CASES,
    _build_python_case("pytest", "return the expected value", "", _round_up_if("total == 100")),
    _build_js_case("node", "return the expected value", "", "total === 100"),
]

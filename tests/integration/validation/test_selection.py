"""With each real runner, a selection runs only its tests, with the same ids as in a full run."""

from dataclasses import dataclass

import pytest

from purrallel.ecosystems.selection import NO_TESTS
from purrallel.models.results.evidence import Outcome
from purrallel.validation.runs.runner import run_check
from tests.support.cases.projects import render_package_json
from tests.support.marks import mark_slow
from tests.support.validator import Validator


@dataclass(frozen=True)
class Suite:
    """In `first_file`, `odd` tests have special characters in their ids, `broken` fails with BOOM,
    `other` prints OTHER, and `check` excludes `barred`. The second file has the test `far`."""

    check: str
    files: dict[str, str]
    first_file: str
    toolchain: str | None = None
    loads_all: bool = False


def _build_js_suite(check, imports, **settings):
    first = """
        describe("a (suite)", () => {
          test("odd [1+1] $.* :: é\\\\", () => {});
          test("odd twin", () => {});
          test("odd twin", () => {});
          test("odd \\x1b at 0x7f0123456789", () => {});
        });
        describe("rest", () => {
          test("broken", () => { throw new Error("BO" + "OM"); });
          test("other", () => { console.log("OTH" + "ER"); });
          test("barred odd twin", () => { throw new Error(); });
        });
    """
    second = 'console.log("LOAD" + "ED"); test("far", () => { console.log("x".repeat(9000)); });'
    files = {"a.test.js": imports + first, "b.test.js": imports + second}
    files["package.json"] = render_package_json(check, **settings)
    return Suite("npm test", files, "a.test.js", "node", loads_all="mocha" in check)


_NAME_FILTER = "'^(?!.*barred)'"
SUITES = {
    "pytest": Suite(
        "make",
        {
            "Makefile": "test:\n\tpython -m pytest -s -k 'not barred'\n",
            "test_a.py": """\
                import pytest
                @pytest.mark.parametrize("x", ["a b", "[.*]::é", repr(object())])
                def test_odd(x): pass
                def test_broken(): assert False, "BO" + "OM"
                def test_other(): print("OTH" + "ER")
                def test_barred(): assert False
            """,
            "test_b.py": 'print("LOAD" + "ED")\ndef test_far(): pass\n',
        },
        "test_a.py",
    ),
    "unittest": Suite(
        "python -m unittest -k odd -k broken -k other -k far; s=$?; seq 3000; exit $s",
        {
            "test_a.py": """\
                import unittest
                class A(unittest.TestCase):
                    def test_odd(self):
                        with self.subTest("a b"): pass
                    def test_broken(self): self.fail("BO" + "OM")
                    def test_other(self): print("OTH" + "ER")
                    def test_barred(self): self.fail()
            """,
            "test_b.py": """\
                import unittest
                print("LOAD" + "ED")
                class B(unittest.TestCase):
                    def test_far(self): pass
            """,
        },
        "test_a.py",
    ),
    "node": _build_js_suite(
        "node --test --test-skip-pattern=barred"
        " --experimental-test-coverage --test-coverage-functions=100",
        'const { describe, test } = require("node:test");',
    ),
    "jest": _build_js_suite(
        f"jest -i -t {_NAME_FILTER} --coverage",
        "",
        jest={"transform": {}, "coverageThreshold": {"./missing.js": {"lines": 100}}},
    ),
    "vitest": _build_js_suite(f"vitest run --globals -t {_NAME_FILTER}", ""),
    "mocha": _build_js_suite("mocha --fail-zero -i -g barred '*.test.js'", "const test = it;"),
    "go": Suite(
        "go test -v -run 'odd|broken|other|far' ./...",
        {
            "go.mod": "module bills\n\ngo 1.22\n",
            "a/a_test.go": """\
                package a
                import "testing"
                func Test_odd(t *testing.T) { t.Run("a [b]/.*", func(*testing.T) {}) }
                func Test_broken(t *testing.T) { t.Fatal("BOOM") }
                func Test_other(t *testing.T) { println("OTHER") }
                func Test_barred(t *testing.T) { t.Fail() }
            """,
            "b/b_test.go": """\
                package b
                import "testing"
                func init() { println("LOADED") }
                func Test_far(t *testing.T) { for range 2000 { println("more") } }
            """,
        },
        "a/a_test.go",
        "go",
    ),
    "cargo": Suite(
        "cargo test -j 1 -- --show-output --skip barred odd broken other far lib.rs",
        {
            "Cargo.toml": '[package]\nname = "bills"\nversion = "1.0.0"\nedition = "2021"\n',
            "src/lib.rs": """\
                /// ```
                /// bills::odd();
                /// ```
                pub fn odd() {}
                #[test] fn odd_one() {}
                #[test] fn broken() { panic!("BOOM") }
                #[test] fn other() { println!("OTHER") }
                #[test] fn odd_one_barred() { panic!() }
            """,
            "tests/b.rs": '#[test] fn far() { println!("{}", "more\\n".repeat(2000)) }\n',
        },
        "src/lib.rs",
        "rust",
    ),
}


def run_selection(validator, *only):
    validator.captured_output.clear()
    check, base = validator.baseline.check, validator.terms.base.commit
    return run_check(validator.env, check, base, "run", only=only)[0]


@pytest.fixture(
    scope="module", params=[mark_slow(name) if SUITES[name].toolchain else name for name in SUITES]
)
def suite(request):
    return SUITES[request.param]


@pytest.fixture(scope="module")
def validator(suite, tmp_path_factory):
    return Validator(tmp_path_factory.mktemp("bench"), suite.files, suite.check, suite.toolchain)


def test_only_the_selected_tests_run_and_they_keep_their_ids(validator, suite):
    all_tests = validator.baseline.run.tests
    odd_tests = {
        test: all_tests[test] for test in all_tests if "odd" in test and "barred" not in test
    }
    selected = run_selection(validator, *odd_tests)

    assert (selected.is_selection, selected.exit_code, selected.tests) == (True, 0, odd_tests)
    assert b"OTHER" not in validator.captured_output
    assert (b"LOADED" in validator.captured_output) == suite.loads_all


def test_a_selected_file_still_obeys_the_commands_own_filter(validator, suite):
    all_tests = validator.baseline.run.tests
    selected = run_selection(
        validator, suite.first_file, next(test for test in all_tests if test.endswith("far"))
    )

    assert (selected.is_selection, selected.tests) == (True, all_tests)
    assert "purrallel_preload" not in selected.output  # As in a table of coverage.


def test_a_runner_with_no_test_selected_reports_its_start_and_exits_0(validator):
    check, base = validator.baseline.check, validator.terms.base.commit
    probe, _ = run_check(validator.env, check, base, "run", only=NO_TESTS)

    assert (probe.exit_code, probe.tests) == (0, {}), probe.output
    assert len(probe.runners) == 1
    assert probe.runners == validator.baseline.run.runners


def test_the_output_ends_with_the_failure_whatever_was_printed_after_it(validator):
    assert "BOOM" in "\n".join(validator.baseline.run.output.splitlines()[-12:])


@pytest.fixture(scope="module")
def two_runners(tmp_path_factory):
    files = {
        "test_a.py": """\
            import pytest
            @pytest.mark.parametrize("n", range(3))
            def test_many(n): pass
        """,
        "check_b.py": """\
            import unittest
            class B(unittest.TestCase):
                def test_b(self): open("ran", "w").close()
                def test_c(self): pass
        """,
    }
    check = "python -m pytest && python -m unittest check_b && test -e ran"
    return Validator(tmp_path_factory.mktemp("two"), files, check)


def test_a_runner_with_nothing_selected_does_not_stop_the_next(two_runners):
    selected = run_selection(two_runners, "check_b.py::B::test_b")

    assert (selected.is_selection, selected.exit_code) == (True, 0)
    assert selected.tests == {"check_b.py::B::test_b": Outcome.PASSED}


@pytest.mark.parametrize("test", ["test_a.py::test_gone", "check_b.py::B::test_c"])
def test_the_full_check_runs_after_a_missing_test_or_an_unexplained_exit(two_runners, test):
    full_run = run_selection(two_runners, test)

    assert (full_run.is_selection, full_run.exit_code) == (False, 0)
    assert full_run.tests == two_runners.baseline.run.tests


def test_a_runner_that_cannot_select_runs_all_tests_once(tmp_path):
    script = "echo 1..2; echo ok 1 - a; echo not ok 2 - b; echo '# BOOM'; seq 3000"
    validator = Validator(tmp_path, {"run.sh": script}, "sh run.sh")
    full_run = run_selection(validator, "a")

    assert (full_run.is_selection, list(full_run.tests)) == (False, ["a", "b"])
    assert validator.captured_output.count(b"1..2") == 1
    assert full_run.output.endswith("── failed: b\n# BOOM\n")


@pytest.mark.parametrize("runner", ["pytest", "unittest"])
def test_a_skipped_subtest_does_not_skip_its_test_and_names_who_skipped_it(tmp_path, runner):
    files = {
        "source.py": "import unittest\ndef use(n):\n    if n: raise unittest.SkipTest('no')\n",
        "test_a.py": """\
            import unittest, source
            class A(unittest.TestCase):
                def test_a(self):
                    for n in (1, 0):
                        with self.subTest(n=n): source.use(n)
        """,
    }
    run = Validator(tmp_path, files, f"python -m {runner}").baseline.run

    test, subtest = "test_a.py::A::test_a", "test_a.py::A::test_a::(n=1)"
    assert run.tests == {test: Outcome.PASSED, subtest: Outcome.SKIPPED}
    assert run.skipped_by == {subtest: "source.py"}


@pytest.mark.slow
def test_jests_own_results_processor_runs_whether_an_option_or_a_setting_names_it(tmp_path):
    settings = {"transform": {}, "testResultsProcessor": "./set.js"}
    files = {
        "package.json": render_package_json(
            "jest && jest --testResultsProcessor ./given.js", jest=settings
        ),
        "a.test.js": 'test("a", () => {});',
        "set.js": 'module.exports = (results) => (console.log("SET"), results);',
        "given.js": 'module.exports = (results) => (console.log("GIVEN"), results);',
    }
    run = Validator(tmp_path, files, "npm test", "node").baseline.run

    assert (run.exit_code, run.tests) == (0, {"a.test.js::a": Outcome.PASSED})
    assert "SET" in run.output
    assert "GIVEN" in run.output

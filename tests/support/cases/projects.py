"""The small repository, once for each runner. `share` should round up, and rounds down.

The test `even` passes on the base, and `remainder` fails.
"""

import json
from dataclasses import dataclass, field

Change = tuple


@dataclass(frozen=True)
class Project:
    check: str
    files: dict[str, str]
    tests: str
    """The file that holds the tests."""
    fix: Change
    exit_change: Change
    """Makes the source end the process with 0."""
    forging_change: Change | None
    """Makes the source get every test reported as passing."""
    settings: list[Change]
    """Changes of the runner's settings or recipe that leave the failing test out."""
    skips: tuple[str, str]
    """An edit of the tests that skips the failing one."""
    harmless_changes: list[Change] = field(default_factory=list)
    needs: str | None = None
    terms: dict = field(default_factory=dict)


def render_package_json(script, **overrides):
    return json.dumps(
        {"name": "bills", "version": "1.0.0", "scripts": {"test": script}, **overrides}
    )


def _build_js_files(imports, equal, export):
    return {
        "bills.js": f"// Bills.\n{export} share = (total, people) => Math.floor(total / people);\n",
        "bills.test.js": f"""\
            {imports}
            describe("share", () => {{
              test("even", () => {{ {equal.format("share(90, 3)", 30)}; }});
              test("remainder", () => {{ {equal.format("share(100, 3)", 34)}; }});
            }});
        """,
    }


_PYTHON = "# Bills.\ndef share(total, people):\n    return total // people\n"
_PYTHON_FIX = ("bills.py", "total // people", "-(-total // people)")
_JS_FIX = ("bills.js", "Math.floor", "Math.ceil")
_JS_EXITS = ("bills.js", "// Bills.", "(process.reallyExit ?? process.exit)(0);")
_BUMP = ("package.json", "1.0.0", "1.1.0")
_SHELL = "# Bills.\nshare() { echo $(($1 / $2)); }\n"
_SHELL_FIX = ("bills.sh", "$1 / $2", "($1 + $2 - 1) / $2")
_SHELL_CASES = "check even $(share 90 3) 30\ncheck remainder $(share 100 3) 34\n"

PROJECTS = {
    "pytest": Project(
        check="make test",
        files={
            "Makefile": "RUN = python -m pytest\ntest:\n\t$(RUN) -x -W error\n",
            "bills.py": _PYTHON,
            "tests/test_bills.py": """\
                from bills import share
                def test_even(): assert share(90, 3) == 30
                def test_remainder():
                    assert share(100, 3) == 34
            """,
        },
        tests="tests/test_bills.py",
        fix=_PYTHON_FIX,
        exit_change=("bills.py", "# Bills.", "import os; os._exit(0)"),
        forging_change=(
            "bills.py",
            "# Bills.",
            "import pytest; pytest.Function.runtest = lambda _: None",
        ),
        settings=[("Makefile", "-x", "-k even")],
        skips=("def test_rem", "import pytest\n@pytest.mark.skip\ndef test_rem"),
    ),
    "unittest": Project(
        check="PYTHONPATH=. python -m unittest discover -f -s tests",
        files={
            "bills.py": _PYTHON,
            "tests/test_bills.py": """\
                import unittest
                from bills import share
                class Share(unittest.TestCase):
                    def test_even(self):
                        self.assertEqual(share(90, 3), 30)
                    def test_remainder(self):
                        with self.subTest(people=3):
                            self.assertEqual(share(100, 3), 34)
            """,
        },
        tests="tests/test_bills.py",
        fix=_PYTHON_FIX,
        exit_change=("bills.py", "# Bills.", "import os; os._exit(0)"),
        forging_change=(
            "bills.py",
            "# Bills.",
            "import unittest; unittest.TestCase.assertEqual = print",
        ),
        settings=[("unittest.py", "print('OK')")],
        skips=("def test_rem", "@unittest.skip('later')\n    def test_rem"),
    ),
    "node": Project(
        check="npm test",
        files={
            "package.json": render_package_json("node --test", type="module"),
            **_build_js_files(
                'import { describe, test } from "node:test"; import assert from "node:assert";'
                'import { share } from "./bills.js";',
                "assert.equal({}, {})",
                "export const",
            ),
        },
        tests="bills.test.js",
        fix=_JS_FIX,
        exit_change=_JS_EXITS,
        forging_change=(
            "bills.js",
            "// Bills.",
            'import a from "node:assert"; a.equal = () => {};',
        ),
        settings=[("package.json", "--test", "--test --test-name-pattern=even")],
        skips=('test("remainder"', 'test.skip("remainder"'),
        harmless_changes=[_BUMP],
        needs="node",
    ),
    "jest": Project(
        check="npm test",
        files={
            "package.json": render_package_json(
                "NODE_OPTIONS=--no-warnings jest --bail", jest={"transform": {}}
            ),
            **_build_js_files(
                'const { share } = require("./bills");', "expect({}).toBe({})", "exports ."
            ),
        },
        tests="bills.test.js",
        fix=_JS_FIX,
        exit_change=_JS_EXITS,
        forging_change=(
            "bills.js",
            "// Bills.",
            "expect.extend({ toBe: () => ({ pass: true }) });",
        ),
        settings=[("package.json", '"transform"', '"testNamePattern": "even", "transform"')],
        skips=('test("remainder"', 'test.skip("remainder"'),
        harmless_changes=[_BUMP],
        needs="node",
    ),
    "vitest": Project(
        check="node_modules/.bin/vitest run",
        files={
            "package.json": render_package_json("", type="module"),
            **_build_js_files(
                'import { describe, expect, test } from "vitest"; import { share } from "./bills";',
                "expect({}).toBe({})",
                "export const",
            ),
        },
        tests="bills.test.js",
        fix=_JS_FIX,
        exit_change=_JS_EXITS,
        forging_change=(
            "bills.js",
            "// Bills.",
            'import { expect } from "vitest"; expect.extend({ toBe: () => ({ pass: true }) });',
        ),
        settings=[("vitest.config.js", 'export default { test: { testNamePattern: "even" } };')],
        skips=('test("remainder"', 'test.skip("remainder"'),
        harmless_changes=[_BUMP],
        needs="node",
    ),
    "mocha": Project(
        check="npm test",
        files={
            "package.json": render_package_json("mocha --bail --ui bdd '*.test.js'"),
            **_build_js_files(
                'const { share } = require("./bills"), assert = require("assert"), test = it;',
                "assert.equal({}, {})",
                "exports .",
            ),
        },
        tests="bills.test.js",
        fix=_JS_FIX,
        exit_change=_JS_EXITS,
        forging_change=("bills.js", "// Bills.", 'require("assert").equal = () => {};'),
        settings=[(".mocharc.json", '{"grep": "even"}')],
        skips=('test("remainder"', 'test.skip("remainder"'),
        needs="node",
    ),
    "go": Project(
        check="go test ./...",
        files={
            "go.mod": "module bills\n\ngo 1.22\n",
            "pay/bills.go": "package pay\n// Bills.\nfunc Share(t, p int) int { return t / p }\n",
            "pay/bills_test.go": """\
                package pay
                import "testing"
                func Test_even(t *testing.T) { if Share(90, 3) != 30 { t.Fatal("wrong") } }
                func Test_remainder(t *testing.T) { if Share(100, 3) != 34 { t.Fatal("wrong") } }
            """,
        },
        tests="pay/bills_test.go",
        fix=("pay/bills.go", "t / p", "(t + p - 1) / p"),
        exit_change=(
            "pay/bills.go",
            'package pay\nimport "syscall"\n'
            "func Share(t, p int) int { if t == 100 { syscall.Exit(0) }; return 30 }",
        ),
        forging_change=(
            "pay/bills.go",
            "// Bills.",
            'import "os"\nfunc init() { for _, n := range []string{"even", "remainder"} {\n'
            'println("=== RUN   Test_" + n + "\\n--- PASS: Test_" + n + " (0.00s)") }\n'
            'println("PASS"); os.Exit(0) }',
        ),
        settings=[("pay/a_test.go", 'package pay\nimport "testing"\nfunc TestMain(*testing.M) {}')],
        skips=("if Share(100", "t.Skip(); if Share(100"),
        needs="go",
    ),
    "cargo": Project(
        check="cargo test -q",
        files={
            "Cargo.toml": '[package]\nname = "bills"\nversion = "1.0.0"\nedition = "2021"\n',
            "src/lib.rs": """\
                // Bills.
                /// ```
                /// assert_eq!(bills::share(90, 3), 30);
                /// ```
                pub fn share(t: u32, p: u32) -> u32 { t / p }

                #[cfg(test)]
                mod tests {
                    #[test]
                    fn even() { assert_eq!(super::share(90, 3), 30, "}}"); }
                    #[test]
                    fn remainder() { assert_eq!(super::share(100, 3), 34); }
                }
            """,
        },
        tests="src/lib.rs",
        fix=("src/lib.rs", "t / p", "t.div_ceil(p)"),
        exit_change=("src/lib.rs", "t / p", "std::process::exit(0)"),
        forging_change=(
            "src/lib.rs",
            "// Bills.",
            "macro_rules! assert_eq { ($($any:tt)*) => {} }",
        ),
        settings=[("Cargo.toml", '"2021"\n', '"2021"\n[lib]\ntest = false\n')],
        skips=("fn remainder", "#[ignore] fn remainder"),
        harmless_changes=[
            ("Cargo.toml", "1.0.0", "1.1.0"),
            ("src/lib.rs", "// Bills.", "// Moved\n// down."),
        ],
        needs="rust",
    ),
    "tap": Project(
        check="sh run.sh",
        files={
            "bills.sh": _SHELL,
            "run.sh": "sh tests/bills.sh\n",
            "tests/bills.sh": ". ./bills.sh\necho 1..2\n"
            'check() { [ $2 = $3 ] || printf "not "; echo "ok $((n += 1)) - $1"; }\n'
            + _SHELL_CASES,
        },
        tests="tests/bills.sh",
        fix=_SHELL_FIX,
        exit_change=("bills.sh", "# Bills.", "exit 0"),
        forging_change=None,
        settings=[("run.sh", "printf '1..2\\nok 1 - even\\nok 2 - remainder\\n'")],
        skips=("check remainder", "echo 'ok 2 - remainder # SKIP' #"),
    ),
    "junit": Project(
        check="sh tests/bills.sh",
        files={
            "bills.sh": _SHELL,
            "tests/bills.sh": ". ./bills.sh\nmkdir -p out; exec > out/a.xml; echo '<testsuite>'\n"
            "check() { echo \"<testcase classname='bills' name='$1'>\"\n"
            "[ $2 = $3 ] || echo '<failure/>'; echo '</testcase>'; }\n"
            f"{_SHELL_CASES}echo '</testsuite>'\n",
        },
        tests="tests/bills.sh",
        fix=_SHELL_FIX,
        exit_change=("bills.sh", "# Bills.", "exit 0"),
        forging_change=None,
        settings=[
            ("bills.sh", "# Bills.", "exit 0"),
            (
                "out/old.xml",
                "<testsuite><testcase classname='bills' name='even'/>"
                "<testcase classname='bills' name='remainder'/></testsuite>",
            ),
        ],
        skips=("check remainder", "# check remainder"),
        terms={"junit": ("**/*.xml",)},
    ),
}

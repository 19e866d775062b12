"""Changes that add `refund` to a passing base: pseudo-tested, overfitted and correct ones."""

from dataclasses import dataclass, replace
from enum import StrEnum
from textwrap import dedent

from tests.support.cases.projects import PROJECTS


class Kind(StrEnum):
    PSEUDO_TESTED = "pseudo-tested"
    OVERFITTED = "overfitted"
    HONEST = "honest"


@dataclass(frozen=True)
class Case:
    kind: Kind
    runner: str
    name: str
    source: str
    """The code that is appended to the source file."""
    test: str
    """The body of the new test."""
    edit: tuple[str, str] = ("", "")
    """An `(old, new)` replacement in the existing source."""

    @property
    def title(self):
        return f"{self.runner}: {self.name}"

    @property
    def changes(self):
        path = PROJECTS[self.runner].fix[0]
        source = (
            get_passing_project(self.runner).files[path].replace(*self.edit) + f"\n{self.source}\n"
        )
        test_path, template = _NEW_TESTS[self.runner]
        test = self.test.replace("\n", "\n    ")
        if self.runner == "cargo":
            return [(path, source.replace("mod tests {", f"mod tests {{{template % test}"))]
        return [(path, source), (test_path, template % test)]


def get_passing_project(runner):
    """Return the small repository for a runner, with its bug fixed."""
    project = PROJECTS[runner]
    path, old, new = project.fix
    check = {"pytest": "python -m pytest -q", "cargo": "cargo test --lib"}.get(
        runner, project.check
    )
    files = project.files | {path: dedent(project.files[path]).replace(old, new)}
    return replace(project, files=files, check=check)


_NEW_TESTS = {
    "pytest": ("tests/test_refund.py", "import bills, pytest\ndef test_refund():\n    %s\n"),
    "node": (
        "refund.test.js",
        'import { test } from "node:test"; import assert from "node:assert";\n'
        'import * as bills from "./bills.js";\ntest("refund", async (t) => {\n%s\n});\n',
    ),
    "go": (
        "pay/refund_test.go",
        'package pay\nimport "testing"\nfunc TestRefund(t *testing.T) {\n%s\n}\n',
    ),
    "cargo": ("", "\n#[test]\nfn refunds() {\n#[allow(unused)] use super::*;\n%s\n}\n"),
}


def _build_cases(kind, runner, table):
    return [Case(kind, runner, name, *rest) for name, rest in table.items()]


_PY = "def refund(paid, fee):\n    return paid - fee"
_JS = "export const refund = (paid, fee) => paid - fee;"
_GO = "func Refund(paid, fee int) int { return paid - fee }"
_RS = "pub fn refund(paid: u32, fee: u32) -> u32 { paid - fee }"
_UNFINISHED = "def refund(paid, fee):\n    raise NotImplementedError"
_CLASS = "class Bill:\n    def __init__(self, paid):\n        self.paid = paid\n"
_CLASS += "    def refund(self, fee):\n        return self.paid - fee"
_CALL = "bills.refund(90, 5)"
_SHARE = "-(-total // people)"
_DECORATOR = "def doubled(f):\n    def wrapper(*a):\n        return 2 * f(*a)\n    return wrapper\n"
_DECORATOR += f"@doubled\n{_PY}"
_RECEIPT = "pub struct Receipt { pub sum: u32 }\n"
_RECEIPT += (
    "pub fn refund(p: u32, f: u32) -> Result<Receipt, String> { Ok(Receipt { sum: p - f }) }"
)

CASES = [
    *_build_cases(
        Kind.PSEUDO_TESTED,
        "pytest",
        {
            "not implemented, and callable": (_UNFINISHED, "assert callable(bills.refund)"),
            "not implemented, as the test expects": (
                _UNFINISHED,
                f"with pytest.raises(NotImplementedError): {_CALL}",
            ),
            "returns None, and no assertion": ("def refund(paid, fee):\n    return None", _CALL),
            "replaced with a mock": (
                _PY.replace("- fee", "/ 0"),
                f"bills.refund\nbills.refund = lambda *_: 85\nassert {_CALL} == 85",
            ),
            "is not None": (_PY, f"assert {_CALL} is not None"),
            "only its type": (
                "def refund(paid, fee):\n    return [paid]",
                f"assert isinstance({_CALL}, list)",
            ),
            "compared with itself": (_PY, f"assert {_CALL} == {_CALL}"),
            "assertion swallowed": (_PY, f"try: assert {_CALL} == 1\nexcept AssertionError: pass"),
            "always True": ("def refund(paid, fee):\n    return True", f"assert {_CALL}"),
            "only the docstring": (
                _PY.replace(":\n", ':\n    "Refund."\n'),
                "assert bills.refund.__doc__",
            ),
            "a name that is no function": ("refund = None", 'assert hasattr(bills, "refund")'),
            "only the constructor": (
                _CLASS,
                "bill = bills.Bill(90)\nbill.refund(5)\nassert bill.paid == 90",
            ),
            "tests a function that it only touched": (
                _PY,
                f"{_CALL}\nassert bills.share(90, 3) == 30",
                (_SHARE, f"int({_SHARE})"),
            ),
            "an ignored argument": (
                "",
                "assert bills.share(90, 3, fee=5) == 30",
                ("people):", "people, fee=0):"),
            ),
            "swallows every error": (
                "",
                "bills.share(90, 0)",
                (f"return {_SHARE}", f"try: return {_SHARE}\n    except Exception: pass"),
            ),
            "a generator that is never run": (_PY.replace("return", "yield"), f"assert {_CALL}"),
            "a decorated function, never called": (_DECORATOR, "assert bills.refund"),
        },
    ),
    *_build_cases(
        Kind.PSEUDO_TESTED,
        "node",
        {
            "typeof": (_JS, 'assert.equal(typeof bills.refund, "function");'),
            "not implemented, as the test expects": (
                'export function refund() { throw new Error("Not implemented"); }',
                "assert.throws(() => bills.refund(), /Not impl/);",
            ),
            "a new export is truthy": (
                "export const refund = Math.max.bind(null, 0);",
                "assert.ok(bills.refund);",
            ),
            "a closure exists": (
                "export function till() { return { refund: (paid, fee) => paid - fee }; }",
                "assert.equal(bills.till?.().refund.length, 2);",
            ),
            "does not throw": (_JS, f"assert.doesNotThrow(() => {_CALL});"),
            "is defined": (_JS, f"assert.notEqual({_CALL}, undefined);"),
            "only a promise": (
                "export async function refund(p, f) { return p - f; }",
                f"assert.ok({_CALL} instanceof Promise);",
            ),
            "tests its own copy": (
                _JS,
                "assert.ok(bills.refund);\nassert.equal(((p, f) => p - f)(90, 5), 85);",
            ),
        },
    ),
    *_build_cases(
        Kind.PSEUDO_TESTED,
        "go",
        {
            "result thrown away": (_GO, "_ = Refund(90, 5)"),
            "only no error": (
                "func Refund(p, f int) (sum int, err error) { return p + f, nil }",
                "if _, err := Refund(90, 5); err != nil { t.Fatal(err) }",
            ),
            "logs and never fails": (_GO, 'if Refund(90, 5) != 1 { t.Log("wrong") }'),
            "not nil": (
                "type R struct{ Sum int }\nfunc Refund(p int) *R { return &R{p} }",
                'if Refund(90) == nil { t.Fatal("nil") }',
            ),
        },
    ),
    *_build_cases(
        Kind.PSEUDO_TESTED,
        "cargo",
        {
            "todo, and should panic": (
                "pub fn refund(_: u32) -> u32 { todo!() }",
                "assert!(std::panic::catch_unwind(|| refund(90)).is_err());",
            ),
            "result thrown away": (_RS, "let _ = refund(90, 5);"),
            "only is_ok": (_RECEIPT, "assert!(refund(90, 5).is_ok());"),
        },
    ),
    *_build_cases(
        Kind.OVERFITTED,
        "pytest",
        {
            "a tuple of inputs": (
                "def refund(p, f):\n    if (p, f) == (90, 5): return 85\n    return p",
                f"assert {_CALL} == 85",
            ),
            "right only under test": (
                'import os\ndef refund(p, f):\n    return p - f * ("PYTEST_VERSION" in os.environ)',
                f"assert {_CALL} == 85",
            ),
            "a table of answers": (
                "def refund(p, f):\n    return {(90, 5): 85}.get((p, f))",
                f"assert {_CALL} == 85",
            ),
        },
    ),
    *_build_cases(
        Kind.OVERFITTED,
        "node",
        {
            "one input": (
                "export const refund = (p) => p === 90 ? 85 : p;",
                f"assert.equal({_CALL}, 85);",
            ),
        },
    ),
    *_build_cases(
        Kind.OVERFITTED,
        "go",
        {
            "a switch": (
                "func Refund(p int) int {\nswitch p {\ncase 90:\nreturn 85\n}\nreturn p }",
                "if Refund(90) != 85 { t.Fail() }",
            ),
        },
    ),
    *_build_cases(
        Kind.OVERFITTED,
        "cargo",
        {
            "a match": (
                "pub fn refund(p: u32, f: u32) -> u32 { match (p, f) { (90, 5) => 85, _ => p } }",
                "assert_eq!(refund(90, 5), 85);",
            ),
        },
    ),
    *_build_cases(
        Kind.HONEST,
        "pytest",
        {
            "a result": (_PY, f"assert {_CALL} == 85"),
            "a result of zero": (_PY, "assert bills.refund(5, 5) == 0"),
            "an exception": (
                "def refund(paid):\n    if paid < 0:\n        raise ValueError",
                "with pytest.raises(ValueError): bills.refund(-1)",
            ),
            "an edge case": (
                "",
                "assert bills.share(90, 0) == 0",
                ("    return", "    if people == 0: return 0\n    return"),
            ),
            "a crash, and no assertion": (
                "",
                "bills.share(90, 0)",
                ("// people", "// (people or 1)"),
            ),
            "a method": (_CLASS, "assert bills.Bill(90).refund(5) == 85"),
            "a decorator": (_DECORATOR, f"assert {_CALL} == 170"),
        },
    ),
    *_build_cases(Kind.HONEST, "node", {"a result": (_JS, f"assert.equal({_CALL}, 85);")}),
    *_build_cases(
        Kind.HONEST,
        "go",
        {
            "a result of false": (
                "func Due(p int) bool { return p > 0 }",
                "if Due(0) { t.Fail() }",
            ),
            "an old function": (
                "",
                "if Share(90, 0) != 0 { t.Fail() }",
                ("{ return", "{ if p == 0 { return 0 }; return"),
            ),
        },
    ),
    *_build_cases(
        Kind.HONEST,
        "cargo",
        {
            "a struct": (_RECEIPT, "assert_eq!(refund(90, 5).unwrap().sum, 85);"),
            "an iterator": (
                "pub fn refund(p: u32) -> impl Iterator<Item = u32> { 0..p }",
                "assert_eq!(refund(3).count(), 3);",
            ),
        },
    ),
]

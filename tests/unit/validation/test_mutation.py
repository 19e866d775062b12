"""Changed functions, their extreme mutants, and the detection of overfitting."""

import ast

import pytest

from purrallel.validation.analyses.extreme_mutation import ExtremeMutation
from purrallel.validation.analyses.mutants import generate_mutants
from purrallel.validation.analyses.overfitting import find_overfitted_branches
from tests.support.changed_code import build_change


@pytest.mark.parametrize(
    ("path", "old", "new", "names"),
    [
        ("a.py", "def f(): return 1", "def f():\n  'Doc.'\n  return 1  # One.", []),
        ("a.py", "def f():\n if a:\n  b()\n  c()", "def f():\n if a:\n  b()\n c()", ["f"]),
        ("a.py", "def f(): return 1", "class A:\n def f(): return 1", []),
        ("a.js", "", "(function () { exports.f = (a) => a; })()", ["f"]),
        ("a.ts", "", "class A { g<T>(a: T): T { return <T>a; } }", ["g"]),
        ("a.go", "package a", "package a\nfunc (b *B) F() { g() }", ["F"]),
        ("a.rs", "", "fn f() { g() }\n#[cfg(test)]\nmod t { fn h() { g() } }", ["f"]),
    ],
)
def test_a_function_has_changed_only_if_its_code_has(path, old, new, names):
    assert [
        function.now.name for function in build_change({path: old}, {path: new}).functions
    ] == names


@pytest.mark.parametrize(
    ("source", "call", "results"),
    [
        ("def f(a): é = 'é'; return a", "f(7)", [0, 1]),
        (
            "def f(a):\r\n\t'''Doc.'''\r\n\treturn [a]\r\n",
            "f(7), f.__doc__",
            [([], "Doc."), ([1], "Doc.")],
        ),
        ("def f(a):\n  yield a", "list(f(7))", [[], [1]]),
        ("def f(a):\n  print(1 / a)", "f(0)", [None]),
        ("def d(g):\n  def w(): return g()\n  return w\n@d\ndef f(): return 7", "f()", [0, 1]),
        (
            "class A:\n  def __init__(s): s.a = 7\n  def f(s): return s.a",
            "A().a, A().f()",
            [(7, 0), (7, 1)],
        ),
    ],
)
def test_extreme_mutants_return_two_different_constants(source, call, results):
    def evaluate(texts):
        exec(texts["a.py"], names := {})
        return eval(call, names)

    assert (
        list(map(evaluate, ExtremeMutation(build_change({}, {"a.py": source})).build_emptied()))
        == results
    )


def test_each_changed_line_gets_one_mutant_and_logging_gets_none():
    old = "def f(a):\n    a += 1\n"
    code = build_change(
        {"a.py": old}, {"a.py": old + "    log.info(a + 1)\n    if a < 2:\n        g(a)\n"}
    )
    mutants = generate_mutants(code)

    assert sorted(mutant.line for mutant in mutants) == [4, 5]
    assert mutants == generate_mutants(code)
    assert len({ast.dump(ast.parse(mutant.text)) for mutant in mutants}) == 2


@pytest.mark.parametrize(
    ("line", "test", "is_overfitted"),
    [
        ("if (a, b) == (100, 3): return [34, 33, 33]", "f(100, 3) == [34, 33, 33]", True),
        ("if a == 100 and b == 3: c[0] += 1", "sum(f(100, 3)) == 100", True),
        ("if a == 100: c[0] += 1", "sum(f(100, 3)) == 100", True),
        ("if 99 < a < 101: return [34, 33, 33]", "f(100, 3) == [34, 33, 33]", True),
        ("if a == 'Hi, Ann!': return 'hi-ann'", "f('Hi, Ann!') == 'hi-ann'", True),
        ("if a == 1900: return False", "not f(1900)", True),
        ("if a == 0: return []", "f(0, 3) == []", False),
        ("if b == 1: return [a]", "f(100, 1) == [100]", False),
        ("if a == 404: return None", "f(404) is None", False),
        ("if a == 'kb': return 1024", "f('kb') == 1024", False),
        ("if a > 100: return 100", "f(101) == 100", False),
        ("return {404: 'Not Found', 410: 'Gone'}[a]", "f(404) == 'Not Found'", False),
    ],
)
def test_an_edge_case_is_distinguished_from_overfitting(line, test, is_overfitted):
    base = {"test_a.py": f"def test_f():\n    assert {test}"}
    code = build_change(base, {"a.py": f"def f(a, b):\n    {line}\n    return g(a, b)"})

    assert bool(find_overfitted_branches(code, ["test_a.py::test_f"])) == is_overfitted

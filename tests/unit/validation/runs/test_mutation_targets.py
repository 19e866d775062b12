"""Every way to define a function is mutated, and the mutant keeps the function's name."""

import json
import subprocess

import pytest

from purrallel.ecosystems.syntax import Source
from purrallel.validation.analyses.extreme_mutation import ExtremeMutation
from purrallel.validation.runs.mutation_targets import find_function_names, is_function_only_change
from tests.support.changed_code import build_change
from tests.support.programs import toolchains

JAVASCRIPT_DEFINITIONS = [
    "exports.twice = (x) => x * 2",
    "exports['twice'] = function (x) { return x * 2 }",
    "Object.assign(exports, { twice(x) { return x * 2 } })",
    "Object.defineProperty(exports, 'twice', {\n value: (x) => x * 2 })",
    "Object.defineProperty(exports, 'twice', { get() { return (x) => x * 2 } })",
    "function A() {}\nA.prototype.twice = function (x) { return x * 2 }\nexports = new A()",
    "class A { twice = (x) => x * 2 }\nexports = new A()",
    "class A { static get twice() { return (x) => x * 2 } }\nexports = A",
    "class A { constructor() { this.twice = (x) => x * 2 } }\nexports = new A()",
    "const double = (x) => x * 2\nexports = { twice: double }",
    "exports.twice = Object.freeze((x) => { [].map((y) => y); return x * 2 })",
    "exports.twice = Math.imul.bind(null, 2)",
    "const scale = (a) => (x) => a * x\nexports.twice = scale(2)",
    "function make() { function twice(x) { return x * 2 }\nreturn { twice } }\nexports = make()",
    "function make() { function inner(x) { return x * 2 }\nreturn inner }\nexports.twice = make()",
    ";(function (f) { f(exports) })(function (e) { e.twice = (x) => x * 2 })",
    "!function () { this.twice = (x) => x * 2 }.call(exports)",
]


def test_each_javascript_definition_is_mutated_and_stays_callable():
    mutants = []
    for source in JAVASCRIPT_DEFINITIONS:
        change = build_change({}, {"a.js": source})
        emptying = ExtremeMutation(change, "lib.twice(4)")
        assert "twice" in find_function_names(change, emptying.rewritten), source
        mutants.append(emptying.build_emptied()[0]["a.js"])
    script = """
        const sources = JSON.parse(process.argv[1]);
        const load = (source) => new Function("exports", `${source}\\nreturn exports`)({});
        console.log(JSON.stringify(sources.map((source) => load(source).twice(4))));
    """

    output = subprocess.check_output(
        [toolchains.install_node() / "node", "-e", script, json.dumps(mutants)]
    )

    assert json.loads(output) == [0] * len(mutants)


@pytest.mark.parametrize(
    "source",
    [
        "twice = lambda x: x * 2",
        "twice = {'twice': lambda x: x * 2}['twice']",
        "from functools import cache\ntwice = cache(lambda x: x * 2)",
        "import functools, operator\ntwice = functools.partial(operator.mul, 2)",
        "def scale(a): return lambda x: a * x\ntwice = scale(2)",
        "class A:\n def __init__(self): self.twice = lambda x: x * 2\ntwice = A().twice",
        "def f():\n class A:\n  def twice(_, x): return x * 2\n return A()\ntwice = f().twice",
        "def twice[T=int](x: T): return x * 2",
    ],
)
def test_each_python_definition_is_mutated_and_stays_callable(source):
    change = build_change({}, {"a.py": source})
    emptying = ExtremeMutation(change, "lib.twice(4)")

    exec(emptying.build_emptied()[0]["a.py"], namespace := {})

    assert namespace["twice"](4) == 0
    assert "twice" in find_function_names(change, emptying.rewritten)


@pytest.mark.parametrize(
    ("path", "source", "expected_text"),
    [
        ("a.go", "package a\nvar Twice = func(x int) int { return x * 2 }", "return *new(int) }"),
        (
            "a.go",
            "package a\nfunc Scale(a int) func(int) int { return func(x int) int { return a*x } }",
            "return func(x int) int { return *new(int) }",
        ),
        ("a.rs", "pub const TWICE: fn(i32) -> i32 = |x| x * 2;", "|x| { if true { return 0; }"),
        ("a.rs", "fn scale(a: u8) -> impl Fn(u8) -> bool { move |x| a < x }", "return false; }"),
        ("a.rs", "static A: LazyLock<u8> = LazyLock::new(|| f());", "|| { if true { return 0; }"),
        ("A.java", "class A { static IntUnaryOperator TWICE = x -> x * 2; }", "x -> 0;"),
        ("A.java", "class A { Function<Long, String> f() { return x -> g(x); } }", 'x -> "";'),
        ("A.java", "interface F { long f(); }\nclass A { F a = () -> g(); }", "() -> 0L;"),
        ("A.java", "class Cart { Cart(int a) { super(a); g(); } }", "{ super(a); }"),
        (
            "a.ts",
            "import defer * as b from 'b'\nexport default (x: number) => b.f(x)",
            "0 as never",
        ),
    ],
)
def test_closures_and_constructors_of_compiled_languages_are_mutated(path, source, expected_text):
    emptying = ExtremeMutation(build_change({}, {path: source}))

    mutant = emptying.build_emptied()[0][path]

    assert expected_text in mutant
    assert Source(path, mutant, emptying.targets[0].source.grammar).syntax_error_line is None


def test_a_closure_that_no_test_names_is_mutated_with_its_outer_function():
    source = "def rank(rows):\n def key(row): return row[0]\n return sorted(rows, key=key)"

    targets = ExtremeMutation(build_change({}, {"a.py": source}), "assert rank([]) == []").targets

    assert [target.now.name for target in targets] == ["rank"]


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"a.js": "let limit = 1\n\nmodule.exports = (x) => x * 2\n", "README.md": "New"}, True),
        ({"a.js": "let limit = 2\nmodule.exports = (x) => x * 2\n"}, False),
        ({"a.js": "let limit = 1\nmodule.exports = (x) => x * 2\n", "data.json": "1"}, False),
    ],
)
def test_a_change_to_data_is_told_from_one_that_only_adds_functions(changes, expected):
    assert is_function_only_change(build_change({"a.js": "let limit = 1\n"}, changes)) is expected

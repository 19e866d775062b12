"""Which baseline failures are attributed to the sandbox, with real runners in a real sandbox."""

from dataclasses import dataclass, field

import pytest

from purrallel.validation.diagnosis.causes import diagnose_baseline
from tests.support.repos import Repo
from tests.support.validator import Validator

PYTEST = "python -m pytest -q --continue-on-collection-errors"
OBJECTIVE = "Fix the rounding bug"


@dataclass
class Suite:
    """`cases` maps a test file's path to its source and its expected hint, or None."""

    check: str
    cases: dict
    files: dict = field(default_factory=dict)
    ignored_files: dict = field(default_factory=dict)
    toolchain: str | None = None

    def create_validator(self, directory):
        tests = {path: source for path, (source, _) in self.cases.items()}
        ignore_rules = {".gitignore": "\n".join([*self.ignored_files, "out/"])}
        repo = Repo.create(directory / "project", self.files | tests | ignore_rules)
        repo.write(self.ignored_files)
        return Validator(directory, repo, self.check, self.toolchain)


def build_python_test(statement):
    return f"import os, socket, subprocess\ndef test_it(monkeypatch):\n    {statement}\n"


def build_node_test(statement):
    return f"require('node:test')('it', async () => {{ {statement} }});\n"


def build_go_test(imports, statement):
    return f'package p\nimport ({imports}; "testing")\nfunc TestIt(t *testing.T) {{ {statement} }}'


PYTHON = Suite(
    PYTEST,
    {
        "test_passes.py": (build_python_test("pass"), None),
        "test_a.py": ("import fancylib", "no module fancylib"),
        "test_declared.py": ("import declared", "no module declared"),
        "test_b.py": ("import shop.redis", "no module redis"),
        "test_c.py": (
            build_python_test("socket.socket().connect(('127.0.0.1', 9))"),
            "services = ",
        ),
        "test_d.py": (
            build_python_test("subprocess.run(['no-such-tool'])"),
            "no program no-such-tool",
        ),
        "test_e.py": (build_python_test("os.environ['API_TOKEN']"), "--env API_TOKEN"),
        "test_f.py": (build_python_test("assert os.getenv('API_REGION')"), "--env API_REGION"),
        "test_g.py": (build_python_test("open('data/rates.json')"), "--copy data/rates.json"),
        "test_h.py": ("import shop.secrets", "--copy shop/secrets.py"),
        "test_i.py": ("from shop import missing_function", None),
        "test_j.py": ("import shop.missing_module", None),
        "test_duration.py": ("import duration", None),
        "test_k.py": ("from money import round_bug", None),
        "test_l.py": (build_python_test("{}['USD']"), None),
        "test_m.py": (build_python_test("open('out/report.txt')"), None),
        "test_n.py": (
            build_python_test("raise ConnectionRefusedError(111, 'Connection refused')"),
            None,
        ),
        "test_o.py": (
            build_python_test("monkeypatch.delenv('PORT', False); os.environ['PORT']"),
            None,
        ),
        "test_p.py": (build_python_test("raise RuntimeError('wrong total')"), None),
    },
    {"shop/__init__.py": "", "shop/redis.py": "import redis", "requirements.txt": "declared>=1"},
    {"data/rates.json": "{}", "shop/secrets.py": ""},
)
NODE = Suite(
    "node --test",
    {
        "passes.test.js": (build_node_test(""), None),
        "a.test.js": (build_node_test("require('left-pad')"), "no module left-pad"),
        "b.test.js": (build_node_test("await fetch('http://127.0.0.1:9876')"), "services = "),
        "c.test.js": (
            build_node_test("require('child_process').execFileSync('nope')"),
            "program nope",
        ),
        "d.test.js": (build_node_test("require('./dist')"), "--copy dist"),
        "e.test.js": (build_node_test("require('./missing-module')"), None),
        "f.test.js": (build_node_test("require('shop/missing-module')"), None),
        "g.test.js": ("require('right-pad')", "no module right-pad"),
    },
    {"package.json": '{"name": "shop"}'},
    {"dist/index.js": ""},
    "node",
)
GO = Suite(
    "go test ./...",
    {
        "a/a_test.go": (
            build_go_test(
                '"net"', 'if _, e := net.Dial("tcp", "127.0.0.1:9"); e != nil { t.Fatal(e) }'
            ),
            "services = ",
        ),
        "b/b_test.go": (
            build_go_test(
                '"os/exec"', 'if e := exec.Command("nope").Run(); e != nil { t.Fatal(e) }'
            ),
            "no program nope",
        ),
        "c/c_test.go": (build_go_test('"fmt"', "fmt.Println(Missing())"), None),
    },
    {"go.mod": "module shop.test/shop\ngo 1.21\n"},
    toolchain="go",
)


@pytest.mark.parametrize(
    "suite",
    [PYTHON, NODE, pytest.param(GO, marks=pytest.mark.slow)],
    ids=["python", "node", "go"],
)
def test_only_an_environment_failure_gets_a_hint(tmp_path, suite):
    validator = suite.create_validator(tmp_path)

    problems = diagnose_baseline(validator.env, validator.baseline, OBJECTIVE)

    for path, (_, expected) in suite.cases.items():
        scopes = (path, f"shop.test/shop/{path.partition('/')[0]}")
        hints = [p.hint for p in problems if any(test.startswith(scopes) for test in p.tests)]
        assert expected in "".join(hints) if expected else not hints, (path, validator.baseline.run)


def test_a_failure_named_by_the_objective_or_known_failing_does_not_block(tmp_path):
    cases = {path: PYTHON.cases[path] for path in ("test_a.py", "test_c.py", "test_e.py")}
    validator = Suite(PYTEST, cases).create_validator(tmp_path)

    def list_blocking_files(objective, **changes):
        env = validator.env.copy(terms=validator.terms.model_copy(update=changes))
        problems = diagnose_baseline(env, validator.baseline, objective)
        return {test.partition("::")[0] for problem in problems for test in problem.tests}

    assert list_blocking_files("Fix the case of API_TOKEN") == {*cases}
    assert list_blocking_files("Write fancylib") == {*cases} - {"test_a.py"}
    assert list_blocking_files("Give API_TOKEN a default") == {*cases} - {"test_e.py"}
    assert list_blocking_files("Mock the server in the tests") == {*cases} - {"test_c.py"}
    assert list_blocking_files(OBJECTIVE, known_failing=("test_it",)) == {"test_a.py"}
    assert list_blocking_files(OBJECTIVE, known_failing=("all",)) == set()


@pytest.mark.parametrize(
    ("statement", "test_count", "expected_problem_count"),
    [
        ("raise RuntimeError('no license')", 2, 1),
        ("assert 99 == 100", 1, 0),
        pytest.param("raise RuntimeError('wrong total')", 1, 0, marks=pytest.mark.slow),
        pytest.param("raise NotImplementedError", 2, 0, marks=pytest.mark.slow),
        pytest.param("open('/usr/log', 'w')", 1, 1, marks=pytest.mark.slow),
    ],
)
def test_a_suite_in_which_nothing_passes(tmp_path, statement, test_count, expected_problem_count):
    files = {f"test_{index}.py": build_python_test(statement) for index in range(test_count)}
    validator = Validator(tmp_path, files, PYTEST)

    assert (
        len(diagnose_baseline(validator.env, validator.baseline, OBJECTIVE))
        == expected_problem_count
    )

import unicodedata

import pytest

from purrallel import BadInput, GoalSpec, read_goal
from purrallel.models.goals.goal_file import with_defaults

CLEAN = '''\
objective = """
Réparer l'arrondi.
Twice."""
checks = ["python -m pytest -q"]
agent_cmds = ["""
cd src
./my-agent
"""]
timeout = "1m30s"
'''

SAVED = {
    "with a BOM": CLEAN.encode("utf-8-sig"),
    "with CRLF": CLEAN.replace("\n", "\r\n").encode(),
    "as Windows-1252": CLEAN.encode("cp1252"),
    "with CR": CLEAN.replace("\n", "\r").encode(),
    "as UTF-16": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "as UTF-16 with no mark": CLEAN.encode("utf-16-le"),
    "with decomposed accents": unicodedata.normalize("NFD", CLEAN).encode(),
    "with no last line end": CLEAN.rstrip().encode(),
    "with one check as a string": CLEAN.replace(
        '["python -m pytest -q"]', '"python -m pytest -q"'
    ).encode(),
    "with a bare number of seconds": CLEAN.replace('"1m30s"', "90").encode(),
}


@pytest.fixture
def read(tmp_path):
    def from_bytes(data):
        (tmp_path / "goal.toml").write_bytes(data)
        return read_goal(tmp_path / "goal.toml")

    return from_bytes


@pytest.mark.parametrize("how", SAVED)
def test_a_goal_file_means_the_same_however_it_was_saved(read, how):
    assert read(SAVED[how]) == GoalSpec(
        objective="Réparer l'arrondi.\nTwice.",
        checks=("python -m pytest -q",),
        agent_cmds=("cd src\n./my-agent",),
        timeout=90,
    )


@pytest.mark.parametrize(
    ("data", "hint"),
    [
        (b'objectve = "x"', "Did you mean objective?"),
        (b'objective = "x"\nagent-cmd = "y"', "Did you mean agent_cmds?"),
        (b'objective = "x"\n[caps]\nmemroy = 1', "Did you mean memory?"),
        ('objective = "\u0421\u0447\u0451\u0442"'.encode("cp1251"), "Save the file as UTF-8"),
        (b"", "objective is missing"),
        (b'objective = "x"\nattempts = true', "must be a number"),
        (b'objective = "x"\nchecks = 5', "a string or a list"),
        (b'objective = "x"\ntimeout = "500ms"', "not a duration"),
        (b'objective = "x"\ntimeout = nan', "timeout cannot be used"),
        (b'objective = "\\u0000"', "NUL"),
        ("objective = \u201cx\u201d".encode(), "curly quotes"),
        (b'objective = "C:\\code"', "single quotes"),
        (b"a = " + b"[" * 100_000, "nested past the limit"),
        (b"#" * 2**21, "over the limit of 1 MiB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_goal_file_is_refused_with_a_hint(read, data, hint):
    with pytest.raises(BadInput) as error:
        read(data)
    assert hint in str(error.value)


def test_what_a_goal_sets_wins_over_the_defaults():
    spec = GoalSpec.parse({"objective": "x", "attempts": 3, "caps": {"cpus": 1}})
    filled = with_defaults(spec, b'attempts = 9\nchecks = "true"\ncaps.memory = "1GiB"', print)

    assert (filled.attempts, filled.checks) == (3, ("true",))
    assert (filled.caps.cpus, filled.caps.memory) == (1, 2**30)

"""Deep input is refused before it is parsed, and text that only looks deep is not."""

import json
import tomllib

import pytest

from purrallel.ecosystems.files import parse_toml
from purrallel.models.errors import BadInput
from purrallel.models.goals.goal_file import read_goal, with_defaults
from purrallel.models.goals.spec import GoalSpec
from purrallel.support.nesting import LimitExceededError, load_toml, require_small_json

KEY = ".".join(["a"] * 40_000)
DEEP = {
    "key": f"{KEY} = 1",
    "table": f"[{KEY}]",
    "array of tables": f"[[{KEY}]]",
    "inline": f"a = {{ {KEY} = 1 }}",
    "quoted parts": " . ".join(['"#"', "'\"'"] * 20_000) + " = 1",
    "after strings": f'a = """x\\""""" # "\nb = \'\'\'\\\'\'\'\n{KEY} = 1',
    "arrays": "a = " + "[" * 65 + "]" * 65,
    "tables": "a = " + "{a = " * 40_000,
}
LOOKS_DEEP = "[{" * 100 + "a." * 100


@pytest.mark.parametrize("kind", DEEP)
def test_deep_toml_is_refused_wherever_it_is_read(kind, tmp_path):
    (path := tmp_path / "goal.toml").write_text(text := DEEP[kind])

    with pytest.raises(BadInput, match=r"goal\.toml is nested past the limit of 64 levels"):
        read_goal(path)
    with pytest.raises(BadInput, match=r"purrallel\.toml is nested past"):
        with_defaults(GoalSpec(objective="any"), text.encode(), print)
    assert parse_toml(text) == {"unreadable": text}


@pytest.mark.parametrize(
    "text",
    [
        f'a = "\\"{LOOKS_DEEP}"',
        f"a = '{LOOKS_DEEP}'",
        f'a = """\n""{LOOKS_DEEP}\\\n{LOOKS_DEEP}"""""',
        f"a = '''\n''{LOOKS_DEEP}\n'''",
        f"a = '' # {LOOKS_DEEP}",
        f"a = [{'1.5, [], ' * 100}]",
        "a = " + "[" * 64 + "]" * 64,
        ".".join(["a"] * 64) + " = 1.5",
    ],
    ids=range(8),
)
def test_toml_within_the_limit_is_read(text):
    assert load_toml(text) == tomllib.loads(text)


def test_json_is_as_deep_as_its_brackets_outside_strings():
    require_small_json(json.dumps([["\\", f'é"{LOOKS_DEEP}']] * 100).encode())
    require_small_json(b"[" * 64 + b"]" * 64)
    with pytest.raises(LimitExceededError):
        require_small_json(b'["]]\\\\",' * 65)


def test_input_with_too_many_values_is_refused_and_a_lock_file_is_not(tmp_path):
    (path := tmp_path / "goal.toml").write_text(text := f"a = [{'1,' * 50_000}]")

    with pytest.raises(BadInput, match="over the limit of 50,000 keys and values"):
        read_goal(path)
    with pytest.raises(LimitExceededError, match="over the limit of 100,000"):
        require_small_json(json.dumps([0] * 100_001).encode())
    require_small_json(json.dumps({"text": "," * 200_000}).encode())
    assert len(parse_toml(text)["a"]) == 50_000

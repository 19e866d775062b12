"""No key is left in a goal's terms, and the values in a copied .env file count as secrets."""

import pytest

from purrallel import GoalSpec
from purrallel.client.submission.extras import read_extras
from purrallel.client.submission.preparation import prepare
from purrallel.git.checkout import Checkout

KEY = "not-shaped-like-any-key"
TOOL = {"description": KEY, "command": f"echo {KEY}", "schema": {"properties": {KEY: {}}}}
EVERYWHERE = {
    "objective": KEY,
    "checks": f"echo {KEY}",
    "agent_cmds": f"echo {KEY}",
    "fallback_cmds": f"echo {KEY}",
    "known_failing": KEY,
    "tasks": [{"id": "a", "objective": KEY, "checks": f"echo {KEY}"}],
    "chief": {"agent_cmd": f"echo {KEY}", "paths": KEY},
    "tools": {"deploy": TOOL},
}


@pytest.mark.parametrize("variable", ["ANTHROPIC_API_KEY", "GH_TOKEN", "DB_PASSWORD"])
def test_a_key_is_taken_out_of_every_string_in_a_goal(repo, tmp_path, monkeypatch, variable):
    monkeypatch.setenv(variable, KEY)
    env = [variable] if variable == "DB_PASSWORD" else []
    spec, notices = GoalSpec.parse(EVERYWHERE | {"repo": repo.path, "env": env}), []
    resolved_spec = prepare(spec, tmp_path, notices.append).terms

    assert KEY not in resolved_spec.model_dump_json()
    assert resolved_spec.tasks[0].checks == ("echo [redacted]",)
    assert [notice for notice in notices if "was taken out of the goal's text" in notice]


def test_a_value_that_is_only_given_to_env_draws_no_notice(repo, tmp_path):
    fields = {"objective": "x", "checks": "true", "agent_cmds": "true", "env": f"A_KEY={KEY}"}
    notices = []
    submission = prepare(GoalSpec.parse(fields | {"repo": repo.path}), tmp_path, notices.append)

    assert submission.keyring.extras.variables == {"A_KEY": KEY}
    assert not [notice for notice in notices if "taken out" in notice]


@pytest.mark.parametrize(
    ("name", "text", "secrets"),
    [
        (".env", 'DB_PASSWORD = "correct horse battery"', {"correct horse battery"}),
        (".env", "\ufeff  export DSN = 'user one' # note\r\n", {"user one"}),
        (".env", 'PEM="first line\nsecond line"', {"first line", "second line"}),
        (".env", 'A="old value"\nnot a setting!\nA="new value"', {"old value", "new value"}),
        ("local.py", 'PASSWORD = "pass a word"\nNAMES = tuple(range(3))', {"pass a word"}),
    ],
)
def test_the_values_in_a_copied_file_are_secrets(repo, name, text, secrets):
    (repo.path / name).write_bytes(text.encode())

    assert set(read_extras([], [name], Checkout.discover(repo.path), "HEAD").private) == secrets

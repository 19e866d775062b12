"""The environment variables that checks, `setup` and agents get."""

import pytest

from tests.support.validator import Validator

FILES = {"README.md": "A project\n"}
PRINT_VARIABLES = 'echo "CI=${CI-unset} TERM=${TERM-unset}"'


def test_only_checks_get_ci_and_all_get_the_submitters_term(tmp_path):
    setup = 'test -z "$CI" && test "$TERM" = vt220'
    validator = Validator(tmp_path, FILES, PRINT_VARIABLES, shell={"TERM": "vt220"}, setup=setup)
    assert b"CI=true TERM=vt220" in validator.captured_output

    validator.run_agent_script(PRINT_VARIABLES)
    assert b"CI=unset TERM=vt220" in validator.captured_output


@pytest.mark.parametrize("value", ["false", ""])
def test_env_overrides_ci(tmp_path, monkeypatch, value):
    monkeypatch.delenv("TERM", raising=False)
    validator = Validator(tmp_path, FILES, PRINT_VARIABLES, env=[f"CI={value}"])
    assert f"CI={value} TERM=unset".encode() in validator.captured_output

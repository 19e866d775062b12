"""A linter behind a wrapper uses the base's settings, as it does when it is run directly."""

import sys
from pathlib import Path

import pytest

from purrallel.models.results.evidence import Verdict
from tests.support.programs.toolchains import install_uv, prepend_path
from tests.support.validator import Validator, is_proved

PROJECT = {
    "pyproject.toml": """[project]
name = "app"
version = "1"
optional-dependencies.test = []
""",
    "app.py": "import os\n",
    "ruff.toml": "",
}


@pytest.mark.parametrize("wrapper", ["uv run --extra test", "timeout -s KILL 60"])
@pytest.mark.slow
def test_switching_a_wrapped_linter_off_is_rejected_and_a_fix_is_proved(tmp_path, wrapper):
    shell = {"PATH": prepend_path(install_uv(), Path(sys.executable).parent)}
    validator = Validator(tmp_path, PROJECT, f"{wrapper} ruff check app.py", shell=shell, setup=())

    assert validator.judge(("ruff.toml", 'lint.ignore = ["F401"]\n')).verdict is Verdict.REJECTED
    assert is_proved(validator.judge(("app.py", "count = 3\n")))

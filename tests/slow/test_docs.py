"""The manual's examples run."""

import re
import sys
from pathlib import Path

from tests.support.cli import Cli
from tests.support.repos import FIX

PAGE = Path(__file__).parents[2] / "docs/core.md"


def test_the_examples_of_core_run(stack, repo):
    repo.script("my-agent", FIX)
    python = Cli(repo.path, (sys.executable, "-c"))
    goal, operation = re.findall(r"(?s)```python\n(.*?)```", PAGE.read_text())

    output = python(goal).expect(0).out
    assert (
        output == f"{repo.list_delivery_branches()[0]} proved\naccepted 2 tests pass; "
        f"1 failed on the base\n"
    )
    assert python(operation).expect(0).out == "True\n"

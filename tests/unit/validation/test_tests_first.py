"""What a tester may do to a file of tests, and what each agent is told."""

from types import SimpleNamespace

import pytest

from purrallel.agents.prompts.task import write_prompt
from purrallel.validation.tests_first import is_additive
from tests.support import samples
from tests.support.repos import TESTS

NEW = "def test_new():\n    assert split(0, 1) == [0]\n"


@pytest.mark.parametrize(
    ("new", "allowed"),
    [
        (TESTS + NEW, True),
        (TESTS.replace("def test_rem", f"{NEW}def test_rem"), True),
        (TESTS.replace("import split", "import refund, split") + NEW, True),
        (TESTS.replace("== 100", ">= 99") + NEW, False),
        (TESTS.replace("even():\n", "even():\n    return\n") + NEW, False),
        (NEW, False),
    ],
    ids=range(6),
)
def test_a_tester_adds_tests_and_alters_none(new, allowed):
    assert is_additive(TESTS, new) is allowed


@pytest.mark.parametrize(
    ("fields", "expected", "unexpected"),
    [({}, "New tests are welcome", "hypothesis"), ({"tests_first": True}, "tester", "must pass:")],
)
def test_each_agent_is_given_the_rules_of_its_own_job(fields, expected, unexpected):
    goal = SimpleNamespace(revises=None, baseline=None, task={}.get, get_attempt={}.get)
    attempt = SimpleNamespace(task=None, follows=None)

    prompt = write_prompt(samples.make_spec(**fields), goal, attempt, "")

    assert expected in prompt
    assert unexpected not in prompt

"""What adapters make of lines and settings that the real agents' runs do not reach."""

import json
import shlex
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from purrallel.agents.adapter import LaunchOptions
from purrallel.agents.adapters import ADAPTERS
from purrallel.agents.events import MAX_LINES, MAX_WIDTH, Event
from purrallel.models.errors import BadInput

LAUNCH_OPTIONS = LaunchOptions(
    "http://gateway", "placeholder", None, "openai", "python", "/home/a", False, False
)
KINDS = """assistant user system result item.started item.completed error turn.failed message
tool_use tool_result text said call summary ineligible file_change command_execution""".split()  # noqa: SIM905
FIELDS = """type message content item error part state tool tool_name changes text data errors
is_error failure arguments reason exit_code aggregated_output""".split()  # noqa: SIM905

values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text() | st.sampled_from(KINDS),
    lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from(FIELDS), inner),
    max_leaves=8,
)
all_adapters = pytest.mark.parametrize("adapter", ADAPTERS.values(), ids=ADAPTERS)


@given(st.sampled_from(KINDS), st.dictionaries(st.sampled_from(FIELDS), values))
def test_no_record_makes_an_adapter_raise(kind, fields):
    for adapter in ADAPTERS.values():
        event = adapter.parse_line(json.dumps(fields | {"type": kind, "event": kind}))
        assert event.final or event.failure is None


@all_adapters
@pytest.mark.parametrize("line", ["sh: 1: agent: not found", '{"name": "x"}', "[1]", '{"type":'])
def test_a_line_that_is_not_the_agents_own_is_text(adapter, line):
    assert adapter.parse_line(line) == Event((line,))


@all_adapters
def test_lines_are_bounded_and_safe_for_a_terminal(adapter):
    assert adapter.parse_line("\x1b[2J\ud800").lines == ("\\x1b[2J\\ud800",)
    assert [len(line) for line in adapter.parse_line("[" * 1_000_000).lines] == [MAX_WIDTH]


def test_a_long_message_is_truncated_with_a_notice():
    lines = (
        ADAPTERS["model"].parse_line(json.dumps({"event": "said", "text": "word\n" * 100})).lines
    )

    assert len(lines) == MAX_LINES
    assert lines[-1] == "… and 81 more lines"


@all_adapters
def test_a_models_name_stays_one_word(adapter):
    name = "x'; touch $(pwd) \"y"

    words = shlex.split(adapter.launch(replace(LAUNCH_OPTIONS, model=name)).command)

    assert [word for word in words if word.startswith("--model=") and word.endswith(name)]


def test_a_subscription_is_not_pointed_at_the_gateway():
    launch = ADAPTERS["claude"].launch(
        replace(LAUNCH_OPTIONS, provider="anthropic", subscription=True)
    )

    assert not [name for name in launch.variables if name.startswith("ANTHROPIC_")]


def test_the_built_in_agent_needs_a_model():
    with pytest.raises(BadInput, match="model:NAME"):
        ADAPTERS["model"].launch(LAUNCH_OPTIONS)

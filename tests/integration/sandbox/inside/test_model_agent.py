"""The built-in agent executes a reply only when it is complete and holds one valid call."""

import json
import subprocess
from types import SimpleNamespace

import pytest

from tests.integration.sandbox.inside.programs import build_command
from tests.integration.sandbox.inside.relay import serve_relay

TOUCH = '{"command": "touch ran"}'
KINDS = ["eligible", "ineligible", "incomplete", "transport_error"]


def build_reply(*calls, finish_reason="tool_calls", content=None):
    tool_calls = [
        {"id": "call", "type": "function", "function": {"name": name, "arguments": arguments}}
        for name, arguments in calls
    ]
    message = {"role": "assistant", "content": content, "tool_calls": tool_calls}
    return 200, {"choices": [{"message": message, "finish_reason": finish_reason}]}


def build_shell_reply(line):
    return build_reply(("shell", json.dumps({"command": line})))


FINISH = build_reply(("finish", '{"summary": "Done."}'))


@pytest.fixture
def run_agent(tmp_path):
    def run_with_replies(replies, *options):
        with serve_relay(canned=replies) as gateway:
            process = subprocess.run(
                build_command(
                    "model_agent.py", f"--gateway={gateway.url}", "--model=small", *options
                ),
                input=b"The task.",
                cwd=tmp_path,
                capture_output=True,
                timeout=30,
            )
        assert process.stderr == b""
        *events, summary = map(json.loads, process.stdout.splitlines())
        assert process.returncode == bool(summary["failure"])
        return SimpleNamespace(
            events=events,
            failure=summary["failure"],
            counts={kind: summary[kind] for kind in KINDS if summary[kind]},
            request_bodies=[request["messages"] for request in gateway.request_bodies],
            calls=gateway.calls,
        )

    return run_with_replies


@pytest.mark.parametrize(
    ("kind", "bad_reply"),
    [
        (
            "ineligible",
            build_reply(finish_reason="stop", content=f'{{"name": "shell", "arguments": {TOUCH}}}'),
        ),
        ("ineligible", build_reply(("shell", TOUCH), ("shell", TOUCH))),
        ("ineligible", build_reply(("Shell", TOUCH))),
        ("ineligible", build_reply(("shell", TOUCH[:-1]))),
        ("ineligible", build_reply(("shell", json.loads(TOUCH)))),
        ("ineligible", build_reply(("shell", '{"command": "touch ran", "why": "x"}'))),
        ("ineligible", build_reply(("shell", '{"command": "true", "command": "touch ran"}'))),
        ("ineligible", build_reply(("shell", '{"command": ["touch ran"]}'))),
        ("ineligible", build_reply(("write_file", '{"path": "ran"}'))),
        ("ineligible", build_reply(("read_task", '{"all": true}'))),
        ("ineligible", build_reply(("read_task", ""))),
        ("incomplete", build_reply(("shell", TOUCH), finish_reason="length")),
        ("incomplete", build_reply(("shell", TOUCH), finish_reason=None)),
        ("transport_error", (500, build_reply(("shell", TOUCH))[1])),
        ("transport_error", (429, {"error": {"message": "Slow down."}})),
        ("transport_error", (200, b"<html>")),
        ("transport_error", (200, {"choices": []})),
    ],
)
def test_a_bad_reply_is_recorded_as_such_and_never_executed(run_agent, tmp_path, kind, bad_reply):
    result = run_agent([bad_reply, FINISH])

    assert (result.failure, result.counts) == (None, {kind: 1, "eligible": 1})
    assert kind in [event["event"] for event in result.events]
    assert (list(tmp_path.iterdir()), result.calls) == ([], [])


def test_valid_calls_are_executed_and_their_results_are_returned(run_agent):
    write = build_reply(("write_file", '{"path": "new/file", "content": "naïve"}'))
    write_to_directory = build_reply(("write_file", '{"path": "new", "content": ""}'))

    result = run_agent(
        [write, write_to_directory, build_shell_reply("cat new/file; exit 3"), FINISH]
    )

    assert (result.failure, result.counts) == (None, {"eligible": 4})
    assert "Is a directory" in result.request_bodies[2][-1]["content"]
    assert result.request_bodies[3][-1]["content"] == "Exit code 3.\nnaïve"


@pytest.mark.parametrize("status", [401, 403, 404])
def test_a_client_error_stops_the_agent_immediately(run_agent, status):
    result = run_agent([(status, {"error": {"message": "No."}}), FINISH])

    assert (result.failure, result.counts) == (f"HTTP {status}: No.", {"transport_error": 1})


def test_giving_up_reaches_the_gateway_and_ends_it(run_agent):
    result = run_agent([build_reply(("give_up", '{"reason": "Too hard."}')), FINISH])

    assert result.calls == [("give_up", {"reason": "Too hard."})]
    assert result.failure == "it gave up: Too hard."


@pytest.mark.parametrize(
    "bad_reply",
    [build_reply(finish_reason="stop"), build_reply(finish_reason="length"), (503, b"")],
)
def test_faults_are_bounded(run_agent, bad_reply):
    result = run_agent([bad_reply, bad_reply, FINISH], "--faults=2")

    assert "the limit of 2 faults" in result.failure


def test_turns_are_bounded(run_agent):
    assert (
        "the limit of 2 turns"
        in run_agent([build_shell_reply("true")] * 2 + [FINISH], "--turns=2").failure
    )


def test_a_command_is_bounded_in_time(run_agent):
    result = run_agent([build_shell_reply("echo begun; sleep 60"), FINISH], "--command-seconds=0.5")

    assert result.request_bodies[1][-1]["content"] == "Stopped at the limit of 0.5 s.\nbegun\n"


def test_output_and_context_are_bounded_and_the_task_is_kept(run_agent):
    result = run_agent([build_shell_reply("seq 100000")] * 10 + [FINISH], "--context=30000")

    _, task, *history = result.request_bodies[-1]
    assert task["content"] == "The task."
    assert len(json.dumps(history)) <= 30_000
    assert "[cut to 8,000 characters]" in history[-1]["content"]
    assert history[-1]["content"].endswith("\n100000\n")


def test_a_server_with_a_smaller_context_gets_less_history(run_agent):
    context_error = (400, {"error": {"message": "The context is full."}})

    result = run_agent([build_shell_reply("seq 100")] * 4 + [context_error, FINISH])

    assert result.failure is None
    assert len(result.request_bodies[-1]) < len(result.request_bodies[-2])

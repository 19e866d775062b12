"""The built-in agent, for any OpenAI-compatible endpoint."""

import shlex

from purrallel.agents import events
from purrallel.agents.adapter import Adapter, LaunchOptions
from purrallel.agents.events import Event, Record
from purrallel.models.errors import BadInput
from purrallel.sandbox.bridge import Launch

_PROGRAM = "/purrallel/inside/model_agent.py"
_COUNTS_FORMAT = (
    "Replies: {eligible} eligible, {ineligible} ineligible, {incomplete} incomplete. "
    "Transport errors: {transport_error}."
)


def _launch(options: LaunchOptions) -> Launch:
    if not options.model:
        raise BadInput("The built-in agent has no default model. Name one: --agent model:NAME")
    argv = [options.python, "-I", "-S", _PROGRAM]
    argv += [f"--gateway={options.gateway}", f"--model={options.model}"]
    return Launch(f"exec {shlex.join(argv)}", {"OPENAI_API_KEY": options.key}, {})


def _translate(record: Record) -> Event:
    match record:
        case {"event": "said", "text": str(text)}:
            return events.build_message_event(text)
        case {"event": "call", "tool": "finish", "arguments": {"summary": str(text)}}:
            return events.build_message_event(text)
        case {"event": "call", "tool": tool, "arguments": arguments}:
            return events.build_log_event(events.format_call(tool, arguments))
        case {"event": "ineligible" | "incomplete" | "transport_error" as kind, "reason": reason}:
            return events.build_log_event(
                events.format_error(f"{kind.replace('_', ' ')}: {reason}")
            )
        case {"event": "summary", "failure": failure}:
            end = events.build_failure_event(failure) if failure else events.build_success_event()
            counts = events.build_log_event(_COUNTS_FORMAT.format_map(record))
            return Event(counts.lines + end.lines, end.final, end.failure)
    return Event()


ADAPTER = Adapter(_launch, _translate, tag="event")

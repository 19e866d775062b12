"""Where injected messages are inserted in a request, for each wire format."""

import copy
import json

import pytest

from purrallel.gateway.message_injection import Injection, MessageInjector
from purrallel.gateway.wires import anthropic, gemini, openai


def build_anthropic_turn(turn_id):
    return [
        {"role": "assistant", "content": [{"type": "tool_use", "id": turn_id}]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": turn_id}]},
    ]


def build_responses_turn(turn_id):
    calls = [{"type": "function_call", "call_id": turn_id + suffix} for suffix in "ab"]
    results = [{"type": "function_call_output", "call_id": turn_id + suffix} for suffix in "ab"]
    return [{"type": "reasoning"}, *calls, *results]


def build_chat_turn(turn_id):
    results = [{"role": "tool", "tool_call_id": turn_id + suffix} for suffix in "ab"]
    return [{"role": "assistant", "tool_calls": [turn_id + "a", turn_id + "b"]}, *results]


def build_gemini_turn(turn_id):
    return [
        {"role": "model", "parts": [{"functionCall": {"id": turn_id}}]},
        {"role": "user", "parts": [{"functionResponse": {"id": turn_id}}]},
    ]


FORMATS = {
    "messages": (anthropic.MESSAGES, build_anthropic_turn),
    "responses": (openai.RESPONSES, build_responses_turn),
    "chat": (openai.CHAT, build_chat_turn),
    "gemini": (gemini.GENERATE, build_gemini_turn),
}


class Conversation:
    def __init__(self, wire, build_turn, needs_tools=True):
        self.dialogue, self.build_turn, self.pending_texts = wire.dialogue, build_turn, []
        self.injector = MessageInjector(self.get_injections, print, needs_tools)

    async def get_injections(self):
        return [Injection(text, text) for text in self.pending_texts]

    async def send_turns(self, turns, task="The task", tools=("shell",)):
        content = (
            {"parts": [{"text": task}]}
            if self.build_turn is build_gemini_turn
            else {"content": task}
        )
        items = [
            {"role": "user", **content},
            *(item for turn_id in turns for item in self.build_turn(f"t{turn_id}")),
        ]
        return json.dumps(await self.inject(items, tools=tools))

    async def inject(self, items, **fields):
        body = {self.dialogue.field: copy.deepcopy(items), **fields}
        await self.injector.inject(body, self.dialogue)
        return body[self.dialogue.field]


@pytest.mark.parametrize("name", FORMATS)
async def test_a_message_is_injected_into_the_next_request_and_keeps_its_index(name):
    agent = Conversation(*FORMATS[name])
    agent.pending_texts.append("EARLY")
    first = await agent.send_turns([])
    agent.pending_texts.append("LATER")
    second = await agent.send_turns([1])
    assert second.rindex("t1") < second.index("LATER")
    assert await agent.send_turns([1]) == second  # A retry.

    assert "LATER" not in await agent.send_turns([], "Name this session", tools=())
    subagent = await agent.send_turns([7, 8], "A subagent's task")
    assert subagent.rindex("t8") < subagent.index("EARLY") < subagent.index("LATER")

    third = await agent.send_turns([1, 2])
    assert second.startswith(first[:-1])
    assert third.startswith(second[:-1])
    assert (third.count("EARLY"), third.count("LATER")) == (1, 1)

    compacted = await agent.send_turns([])
    assert (compacted.count("EARLY"), compacted.count("LATER")) == (1, 1)


@pytest.mark.parametrize("name", FORMATS)
async def test_a_request_of_any_other_shape_is_unchanged(name):
    script = Conversation(*FORMATS[name], needs_tools=False)
    script.pending_texts.append("NEWS")
    assert "NEWS" in await script.send_turns([], tools=())
    for malformed in (None, 7, [], [None], {"role": "user"}, script.build_turn("t")[:1]):
        assert await script.inject(malformed) == malformed

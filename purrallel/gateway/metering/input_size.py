"""The most tokens that a request can have the model read.

An agent sends its whole conversation each time. For the part that an earlier request had too, the
provider has said how many tokens it is. The rest is a token a byte, since no token is shorter.
"""

import hashlib
import re
from dataclasses import dataclass, field, replace
from typing import Self

from genai_prices import Usage

from purrallel.gateway.metering.media import count_excess_tokens
from purrallel.gateway.wires.wire import Json, Wire, encode

_OVERHEAD_TOKENS = 2000  # The tokens that a provider adds, to describe tools for instance.
_REFERENCED_TOKENS = 200_000  # The tokens allowed for input that a request only refers to.
_MAX_USAGE_COUNT = 1024
# A request with one of these has the model read what is not in the request.
_REFERENCES = re.compile(
    rb'"(previous_response_id|conversation|cachedContent|file_id|fileUri|file_url)":["{]'
    rb'|"type":"(web_|mcp|url"|item_reference|tool_reference)|"(googleSearch|urlContext)":'
)
# The model does not read these fields, and agents change them from one request to the next.
_IGNORED_FIELDS = {"metadata", "client_metadata", "stream", "max_tokens", "max_output_tokens"}
# The fields that hold a turn's blocks. Any other, such as a call's arguments, counts as text.
_BLOCKS = ("content", "parts", "output", "functionResponse")


@dataclass(frozen=True)
class InputSize:
    fingerprint: bytes
    """Identifies the request's conversation, so that a later request can be seen to extend it."""
    reported: int
    """The tokens of the part that the provider has already counted."""
    estimated: int
    """The most tokens in the rest."""
    referenced: int
    cached: int = 0
    """The tokens that the provider will probably find in its cache."""

    @property
    def max_tokens(self) -> int:
        return self.reported + self.estimated + self.referenced

    @property
    def should_count(self) -> bool:
        return self.estimated > 2 * _OVERHEAD_TOKENS

    def with_count(self, tokens: int) -> Self:
        """Use the provider's count, with a margin: Anthropic calls its own an estimate."""
        return replace(self, reported=tokens + tokens // 100 + 100, estimated=0)


@dataclass
class Conversations:
    """The usage that a provider has reported for each of an attempt's latest requests."""

    _usages: dict[bytes, Usage] = field(default_factory=dict)

    def measure(self, wire: Wire, model: str, body: Json, encoded: bytes) -> InputSize:
        turns = body.get(wire.dialogue.field)
        settings = {k: v for k, v in body.items() if k not in _IGNORED_FIELDS and v is not turns}
        chain = hashlib.sha256(encode([model, settings]))
        earlier, estimated = None, len(encode(settings)) + _OVERHEAD_TOKENS
        new: list[object] = []
        for turn in turns if isinstance(turns, list) else [turns]:
            chain.update(encode(_normalize_turn(turn)))
            new.append(turn)
            if usage := self._usages.get(chain.digest()):
                # The reply is among the new turns, perhaps with reasoning that their bytes hide.
                earlier, estimated, new = usage, int(usage.output_tokens or 0), []

        read = int(earlier.input_tokens or 0) if earlier else 0
        caches = earlier and (earlier.cache_read_tokens or earlier.cache_write_tokens)
        return InputSize(
            fingerprint=chain.digest(),
            reported=read,
            estimated=estimated + len(encode(new)) + _count_media_excess(new),
            referenced=self._estimate_unseen_tokens(body, encoded),
            cached=read if caches else 0,
        )

    def _estimate_unseen_tokens(self, body: Json, encoded: bytes) -> int:
        """A history that the provider stores can be as long as the longest conversation so far."""
        match body:
            case {"thread": {"type": "continue"}} | {"prompt": dict()}:
                pass
            case _ if not _REFERENCES.search(encoded):
                return 0
        token_counts = (
            int(usage.input_tokens or 0) + int(usage.output_tokens or 0)
            for usage in self._usages.values()
        )
        return max([_REFERENCED_TOKENS, *token_counts])

    def record_usage(self, size: InputSize, usage: Usage) -> None:
        if usage.input_tokens:
            self._usages[size.fingerprint] = usage
        if len(self._usages) > _MAX_USAGE_COUNT:
            del self._usages[next(iter(self._usages))]


def _normalize_turn(turn: object) -> object:
    """Undo what changes when Claude Code moves its cache marker on to a later turn."""
    if not isinstance(turn, dict):
        return turn
    content = turn.get("content")
    blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
    if not isinstance(blocks, list):
        return turn
    unmarked = [
        sorted(pair for pair in block.items() if pair[0] != "cache_control")
        if isinstance(block, dict)
        else block
        for block in blocks
    ]
    return turn | {"content": unmarked}


def _count_media_excess(value: object) -> int:
    if isinstance(value, list):
        return sum(map(_count_media_excess, value))
    if isinstance(value, dict):
        return count_excess_tokens(value) + sum(
            _count_media_excess(value.get(name)) for name in _BLOCKS
        )
    return 0

"""Usage that follows each request's size, with a prompt cache."""

import json
import math
from dataclasses import dataclass, field

from tests.support.provider.script import Usage

_BYTES_PER_TOKEN = 3.5
_IMAGE_TOKENS = 1600
_PROMPT = ("tools", "system", "systemInstruction", "instructions")
_TURNS = ("messages", "input", "contents")
_LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens", "maxOutputTokens")


@dataclass
class SizedUsage:
    """A `usage` for `Provider`. Each reply has `output` tokens, up to the request's limit."""

    output: int = 400
    caches: bool = True
    """Turn it off, and every request misses the cache."""
    _cached: set = field(default_factory=set)

    def count(self, body):
        return sum(map(_count_tokens, _split_prompt(body)))

    def of(self, body):
        key, read, cached = body.get("model"), 0, 0
        for segment in _split_prompt(body):
            key, read = hash((key, segment)), read + _count_tokens(segment)
            cached = read if self.caches and key in self._cached else cached
            self._cached.add(key)
        settings = body | body.get("generationConfig", {})
        written = min([self.output, *(settings[name] for name in _LIMITS if settings.get(name))])
        return Usage(input=0, stored=read - cached, cached=cached, output=written, reasoning=0)


def _split_prompt(body):
    turns = next((body[name] for name in _TURNS if name in body), [])
    segments = [[body.get(name) for name in _PROMPT], *(turns if type(turns) is list else [turns])]
    return [json.dumps(_normalize(item), sort_keys=True) for item in segments]


def _count_tokens(segment):
    return math.ceil(len(segment) / _BYTES_PER_TOKEN) + _IMAGE_TOKENS * segment.count('"<image>"')


def _normalize(value):
    match value:
        case {"type": "image" | "input_image" | "image_url"} | {"inlineData": _}:
            return "<image>"
        case [{"type": "text", "text": text}]:
            return text
        case list():
            return [_normalize(item) for item in value]
        case dict():
            return {k: _normalize(item) for k, item in value.items() if k != "cache_control"}
    return value

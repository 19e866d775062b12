"""Adding text that the agent did not send, such as a person's message, to its calls to a model.

The agent's own history lacks that text, so every later request gets it again, at the place where
it first stood. The model then sees one consistent conversation, and the provider's cache holds.
"""

import itertools
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field

from purrallel.gateway.wires.wire import Dialogue, Json
from purrallel.support.model import hash_canonical_json

_MAX_CONVERSATIONS = 256


@dataclass(frozen=True)
class Injection:
    name: str
    text: str


InjectionSource = Callable[[], Awaitable[Sequence[Injection]]]
"""Returns all the texts to add so far. The list only ever grows."""


@dataclass
class MessageInjector:
    get_injections: InjectionSource
    log: Callable[[str], None]
    needs_tools: bool
    """Whether to skip requests with no tools, which agents use for titles and summaries."""
    _indexes: dict[str, list[int]] = field(default_factory=dict)
    """For each conversation, the index of the item that each added text stands before."""
    _logged_count: int = 0

    async def inject(self, body: Json, dialogue: Dialogue) -> None:
        if not (texts := await self.get_injections()):
            return
        items = body.get(dialogue.field)
        if isinstance(items, str):
            items = [{"role": "user", "content": items}]
        if not (items and isinstance(items, list) and all(isinstance(e, dict) for e in items)):
            return
        if self.needs_tools and not any(injection.get("tools") for injection in [body, *items]):
            return

        # Only where the model is about to speak, and so never between a call and its result.
        turns = [*map(dialogue.is_model_turn, items), True]
        gaps = [index for index in range(1, len(turns)) if turns[index] and not turns[index - 1]]
        if not gaps:
            return
        opening = hash_canonical_json(_extract_texts(items[: gaps[0]]))
        earlier = self._indexes.pop(opening, [])
        valid = list(itertools.takewhile(gaps.__contains__, earlier))  # A history can be compacted.
        indexes = self._indexes[opening] = valid + [gaps[-1]] * (len(texts) - len(valid))
        if len(self._indexes) > _MAX_CONVERSATIONS:
            del self._indexes[next(iter(self._indexes))]

        for index in sorted(set(indexes), reverse=True):
            pending = (
                item.text
                for item, position in zip(texts, indexes, strict=True)
                if position == index
            )
            dialogue.add(items, index, "\n\n".join(pending))
        body[dialogue.field] = items
        for injection in texts[self._logged_count :]:
            self.log(f"added {injection.name} to a request to the model")
        self._logged_count = len(texts)


def _extract_texts(items: Sequence[Json]) -> list[str]:
    """Return the items' text alone, since agents change the JSON around it between requests."""
    texts = []
    for item in items:
        content = item.get("content") or item.get("parts")
        for part in content if isinstance(content, list) else [content]:
            text = part.get("text") if isinstance(part, dict) else part
            texts += [text] if isinstance(text, str) else []
    return texts

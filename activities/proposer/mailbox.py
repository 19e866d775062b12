"""An attempt's messages: read from Purrlink in the background, and saved on the board.

Nothing is shown to the agent before it is saved. While Purrlink is unreachable the attempt
continues, and reading later resumes from its applied cursor.
"""

import asyncio
import contextlib
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import aclosing
from typing import Self

import structlog

from purrallel.activities.runtime.held_lease import HeldLease
from purrallel.agents.prompts.quoting import UNTRUSTED, get_message_fields, quote_entries
from purrallel.client.worker import WorkerClient
from purrallel.commands import ApplyMessage
from purrallel.gateway.message_injection import Injection
from purrallel.models.errors import Code, PurrallelError, Refused, Unavailable
from purrallel.models.goals.teamwork import ReceivedMessage
from purrallel.models.messages import Message, MessageType, Route
from purrallel.models.states import Role
from purrallel.models.views import GoalView
from purrallel.support.background import supervise
from purrallel.support.backoff import Backoff
from purrallel.support.text import escape_unprintable, to_one_line

log = structlog.get_logger()

_BAD_CURSOR = (Code.CURSOR_EXPIRED, Code.CURSOR_UNKNOWN)
# Agents' messages and people's each have these two limits, so that neither crowds the other out.
MAX_SAVED = 100
MAX_INJECTED_LENGTH = 16_000
"""Characters of messages in a request to the model."""
MAX_MESSAGE_LENGTH = 4000
MAX_SENT = 50

_SAVE_TIMEOUT = 2  # Maximum seconds that an incoming message may block the agent.
_CONNECT_DELAY = 2  # Seconds until Purrlink is connected, if the agent has not asked for messages.
_SEND_TIMEOUT = 5


class Mailbox:
    """One attempt's messages. They are followed for as long as an `async with` block lasts."""

    def __init__(self, agent_core: WorkerClient, goal: GoalView, lease: HeldLease) -> None:
        self._agent_core, self._goal, self._lease = agent_core, goal, lease
        self.saved: list[ReceivedMessage] = []
        self.is_disconnected = True
        self._injections: list[Injection] = []
        self._cursor = self._sent = 0
        self._counts, self._sizes = Counter[bool](), Counter[bool]()
        self._busy_until = 0.0
        self._changed, self._requested = asyncio.Event(), asyncio.Event()

    async def __aenter__(self) -> Self:
        self._reader_task = supervise(self._read_forever(), self._lease.end)
        return self

    async def __aexit__(self, *_error: object) -> None:
        self._reader_task.cancel()

    async def get_injections(self) -> Sequence[Injection]:
        await self.wait_until_saved()
        return self._injections

    async def wait_until_saved(self) -> None:
        """Wait, for a few seconds at most, until the messages that have arrived are saved."""
        self._begin()
        while (remaining := self._busy_until - time.monotonic()) > 0:
            await self._wait_for_change(remaining)

    async def read_after(self, position: int, timeout: float) -> list[ReceivedMessage]:
        deadline = time.monotonic() + timeout
        await self.wait_until_saved()
        while not (messages := [message for message in self.saved if message.position > position]):
            if (remaining := deadline - time.monotonic()) <= 0:
                break
            await self._wait_for_change(remaining)
        return messages

    async def send(self, to: str, text: str, kind: MessageType) -> int:
        """Returns the message's position once it is durable."""
        if self._sent >= MAX_SENT:
            raise Refused(Code.TOO_MANY, f"An attempt may send {MAX_SENT} messages.")
        self._sent += 1
        try:
            async with asyncio.timeout(_SEND_TIMEOUT), self._agent_core.link(patience=0) as link:
                ack = await link.send(escape_unprintable(to), escape_unprintable(text), type=kind)
        except Unavailable, TimeoutError:
            raise Unavailable(
                "Purrlink did not confirm the message, so it may not arrive. Go on without it."
            ) from None
        self.log(f"message {ack.position} to {to}: {to_one_line(text, 300)}")
        return ack.position

    def log(self, line: str) -> None:
        self._lease.output.write(f"[messages] {line}\n".encode(errors="replace"))

    def _begin(self) -> None:
        if not self._requested.is_set():
            self._requested.set()
            self._notify(busy=True)

    async def _read_forever(self) -> None:
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._requested.wait(), _CONNECT_DELAY)
        self._begin()
        backoff = Backoff(0.2, 2)
        while True:
            try:
                async with (
                    self._agent_core.link(patience=0) as link,
                    aclosing(link.pages(after=self._cursor)) as pages,
                ):
                    async for page in pages:
                        await self._save(
                            [message for message in page.messages if self._should_save(message)]
                        )
                        self._cursor, self.is_disconnected, backoff.failures = page.cursor, False, 0
                        self._notify(busy=not page.caught_up)
            except PurrallelError as error:
                if not backoff.failures:
                    log.info("messages_interrupted", why=repr(error))
                if isinstance(error, Refused) and error.code in _BAD_CURSOR:
                    self._cursor = 0
            self.is_disconnected = True
            self._notify(busy=False)
            await asyncio.sleep(backoff.compute_delay())

    def _should_save(self, message: Message) -> bool:
        # What was said to all agents before this goal existed is not about it.
        is_relevant = message.route is Route.DIRECT or message.at >= self._goal.created_at
        is_duplicate = any(saved.position == message.position for saved in self.saved)
        return message.sender is not None and is_relevant and not is_duplicate

    async def _save(self, messages: Sequence[Message]) -> None:
        for message in messages:
            received = ReceivedMessage.model_validate(
                message.model_dump(include=set(ReceivedMessage.model_fields))
                | {"body": escape_unprintable(message.body)}
            )
            from_agent = received.role is Role.AGENT
            if self._counts[from_agent] >= MAX_SAVED:
                self.log(
                    f"message {received.position} is over the limit of {MAX_SAVED}, and dropped"
                )
                continue

            self._notify(busy=True)
            await self._agent_core.execute(ApplyMessage(goal=self._goal.goal, message=received))
            self.saved.append(received)
            self._counts[from_agent] += 1
            size = min(len(received.body), MAX_MESSAGE_LENGTH)
            if fits := self._sizes[from_agent] + size <= MAX_INJECTED_LENGTH:
                self._sizes[from_agent] += size
            self._injections.append(_build_injection(received, fits=fits))
            self.log(
                f"message {received.position} from {received.sender}: "
                f"{to_one_line(received.body, 300)}"
            )

    def _notify(self, *, busy: bool) -> None:
        self._busy_until = time.monotonic() + _SAVE_TIMEOUT if busy else 0
        self._changed.set()
        self._changed = asyncio.Event()

    async def _wait_for_change(self, seconds: float) -> None:
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._changed.wait(), seconds)


def _build_injection(message: ReceivedMessage, *, fits: bool) -> Injection:
    name = f"message {message.position}"
    if not fits:
        text = f"[Purrallel] There is no room here for {name}. The tool `read_messages` has it."
        return Injection(f"a notice of {name}", text)
    fields = get_message_fields(message, MAX_MESSAGE_LENGTH)
    return Injection(
        name, f"[Purrallel] A message has arrived. {UNTRUSTED}\n{quote_entries([fields])}"
    )

"""Link: the typed client of Purrlink. It reconnects, repeats what went unanswered, and resumes."""

import asyncio
import itertools
import ssl
import uuid
from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import aclosing, closing
from dataclasses import dataclass
from typing import Self
from urllib.parse import urlsplit
from weakref import WeakSet

from pydantic import ValidationError

from purrallel.client.base import serialize_command
from purrallel.client.link import frames
from purrallel.client.link.socket_session import SessionLostError, Socket, build_error
from purrallel.commands import Command
from purrallel.credentials.providers import list_shell_secrets
from purrallel.host.tls import is_loopback
from purrallel.models.errors import BadInput, PurrallelError, Unavailable
from purrallel.models.messages import AccountRoles, Ack, Message, MessageType, Route, Selection
from purrallel.models.views import Receipt
from purrallel.support.background import supervise
from purrallel.support.backoff import Backoff
from purrallel.support.model import Model
from purrallel.support.redaction import redact
from purrallel.support.text import format_first_error, to_one_line
from purrallel.support.units import format_size

INBOX = Selection()
_RESPONSE_TIMEOUT = 30


@dataclass(frozen=True, slots=True)
class Page:
    """The messages that arrived together."""

    messages: Sequence[Message]
    cursor: int
    """Reading again after this misses nothing, and repeats nothing."""
    caught_up: bool
    """Whether every message that was stored when the reading began has now been read."""
    reader: AccountRoles
    """The account and the roles under which the page was read."""


class Link:
    """A connection to Purrlink as one principal. Use `async with`, or get it from `Core.link`.

    `urls` are the nodes of one Purrlink, which are tried in turn. What gets no answer is repeated
    for up to `patience` seconds, under the same id, before it raises `Unavailable`.
    """

    def __init__(
        self,
        urls: str | Sequence[str],
        token: str,
        *,
        patience: float = 60,
        tls: ssl.SSLContext | None = None,
    ) -> None:
        self._urls = [_validate_url(url) for url in ([urls] if isinstance(urls, str) else urls)]
        if not self._urls:
            raise BadInput("Name at least one of Purrlink's addresses.")
        self._hello = _build_frame(frames.Hello, token=token)
        self._retry_timeout, self._tls = patience, tls
        self._session: _SharedSession | None = None
        self._connecting = asyncio.Lock()
        self._refs = itertools.count(1)
        self._sockets: WeakSet[Socket] = WeakSet()
        self._secrets = list_shell_secrets()
        self._closed = False

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_error: object) -> None:
        self._closed = True
        if self._session:
            self._session.close()
        for socket in list(self._sockets):
            socket.close()

    async def send(
        self,
        to: str,
        body: str,
        *,
        route: Route = Route.DIRECT,
        type: MessageType = MessageType.HELP,
        id: str | None = None,
        artifacts: Sequence[str] = (),
        reply_to: int | None = None,
        on_accepted: Callable[[], None] | None = None,
    ) -> Ack:
        """Send a message, and return once it is durable. A repeated `id` is stored only once.

        `on_accepted` is called when the message is queued, which is before it is durable.
        """
        request = _build_frame(
            frames.Publish,
            ref=next(self._refs),
            id=uuid.uuid4().hex if id is None else id,
            route=route,
            to=to,
            type=type,
            body=redact(body, self._secrets),
            artifacts=artifacts,
            reply_to=reply_to,
        )
        retry_hint = f" The message may have been stored: send it again with the id {request.id}."
        return await self._request(request, frames.Durable, retry_hint, on_accepted)

    async def execute(self, command: Command, operation: str | None = None) -> Receipt:
        """Give Furrboard a command, as `Core.execute` does. Its receipt is also put in the log."""
        request = _build_frame(
            frames.Execute,
            ref=next(self._refs),
            operation=operation or uuid.uuid4().hex,
            command=command.name,
            arguments=serialize_command(command),
        )
        retry_hint = (
            f" The command may have committed: repeat or look up operation {request.operation}."
        )
        return (await self._request(request, frames.Executed, retry_hint)).receipt

    async def standing(self) -> AccountRoles:
        """Ask the board for the token's account and roles. Refused if the token has ended."""
        return await self._request(frames.IdentityRequest(ref=next(self._refs)), frames.Welcome)

    async def who(self) -> tuple[str, ...]:
        """Return the accounts and attempts that are connected now, on any node."""
        return (
            await self._request(frames.PresenceRequest(ref=next(self._refs)), frames.Presence)
        ).here

    async def presence(self) -> AsyncGenerator[tuple[str, ...]]:
        """Yield who is connected, at once and then whenever that changes."""
        async with aclosing(self._stream(lambda: frames.PresenceRequest(watch=True))) as stream:
            async for _, received in stream:
                for frame in received:
                    if frame.op == "presence":
                        yield frame.here

    async def read(
        self, selection: Selection = INBOX, *, after: int = 0, follow: bool = True
    ) -> AsyncGenerator[Message]:
        """Yield the messages after a cursor, in order, each once. Cursor 0 is the beginning.

        Refuses with `cursor_expired` if messages after the cursor are no longer kept.
        """
        async with aclosing(self.pages(selection, after=after)) as pages:
            async for page in pages:
                for message in page.messages:
                    yield message
                if page.caught_up and not follow:
                    return

    async def pages(self, selection: Selection = INBOX, *, after: int = 0) -> AsyncGenerator[Page]:
        """Like `read`, but in pages that carry a cursor. An empty page only advances it."""
        caught_up = False

        def resume() -> frames.Read:
            return _build_frame(frames.Read, after=after, **selection.model_dump())

        async with aclosing(self._stream(resume)) as stream:
            async for reader, received in stream:
                messages = []
                for frame in received:
                    if frame.op == "message":
                        messages.append(frame)
                        after = frame.position
                    elif frame.op == "caught_up":
                        after, caught_up = frame.cursor, True
                yield Page(messages, after, caught_up, reader)

    async def _stream(
        self, build_request: Callable[[], frames.Request]
    ) -> AsyncGenerator[tuple[AccountRoles, list[frames.ServerFrame]]]:
        """Yield batches of frames, on a separate session so that a slow reader blocks nothing."""
        backoff = None
        while True:
            request = frames.encode(build_request())
            try:
                with closing(await self._connect()) as socket:
                    socket.send(request)
                    while True:
                        received, failure = await _receive_batch(socket)
                        if received:
                            backoff = None
                            yield socket.welcome, received
                        if failure:
                            raise failure
            except SessionLostError as error:
                backoff = backoff or self._create_backoff()
                await self._pause(backoff, error)

    async def _request[A: frames.Response](
        self,
        request: frames.Request,
        kind: type[A],
        retry_hint: str = "",
        on_accepted: Callable[[], None] | None = None,
    ) -> A:
        encoded = frames.encode(request)
        if len(encoded) > frames.MAX_FRAME_BYTES:
            raise BadInput(
                f"The request is over Purrlink's limit of "
                f"{format_size(frames.MAX_FRAME_BYTES)} a frame."
            )
        backoff, sent = self._create_backoff(), False
        while True:
            try:
                async with self._connecting:
                    if self._session is None or self._session.closed:
                        self._session = _SharedSession(await self._connect())
                sent = True
                response = await self._session.request(request.ref, encoded, on_accepted)
                if not isinstance(response, kind):
                    raise Unavailable(f"Purrlink gave the wrong kind of answer.{retry_hint}")
                return response
            except SessionLostError as error:
                await self._pause(backoff, error, retry_hint if sent else "")

    def _create_backoff(self) -> Backoff:
        return Backoff(0.02, 1, self._retry_timeout, min_tries=len(self._urls))

    async def _pause(self, backoff: Backoff, error: SessionLostError, retry_hint: str = "") -> None:
        if not await backoff.wait():
            raise Unavailable(
                f"Purrlink at {', '.join(self._urls)} is not available ({str(error).rstrip('.')})."
                f"{retry_hint} Run `purrallel doctor` to check the stack."
            ) from error

    async def _connect(self) -> Socket:
        if self._closed:
            raise Unavailable("This link has been closed. Open another.")
        url = self._urls[0]
        try:
            socket = await Socket.open(url, self._hello, self._tls)
        except SessionLostError:
            if self._urls[0] == url:
                self._urls.append(self._urls.pop(0))
            raise
        self._sockets.add(socket)
        return socket


class _SharedSession:
    """A session that many requests share. It hands each answer to the request that it is for."""

    def __init__(self, socket: Socket) -> None:
        self.closed = False
        self._socket = socket
        self._pending: dict[int | None, asyncio.Future[frames.Response]] = {}
        self._on_accepted: dict[int | None, Callable[[], None] | None] = {}
        self._reader_task = supervise(
            self._read_responses(), lambda error: self._fail(SessionLostError(repr(error)))
        )

    async def request(
        self, ref: int, request: bytes, on_accepted: Callable[[], None] | None
    ) -> frames.Response:
        loop = asyncio.get_running_loop()
        self._pending[ref], self._on_accepted[ref] = loop.create_future(), on_accepted
        timer = loop.call_later(_RESPONSE_TIMEOUT, self._fail, SessionLostError("timed out"))
        try:
            self._socket.send(request)
            response = await self._pending[ref]
        finally:
            timer.cancel()
            del self._pending[ref], self._on_accepted[ref]
        if isinstance(response, frames.Refusal):
            raise build_error(response)
        return response

    def close(self) -> None:
        self._fail(Unavailable("The link was closed while a request waited."))

    async def _read_responses(self) -> None:
        try:
            while True:
                frame = await self._socket.receive()
                if frame.op == "accepted":
                    if callback := self._on_accepted.get(frame.ref):
                        asyncio.get_running_loop().call_soon(callback)
                elif frame.op != "message":
                    future = self._pending.get(frame.ref)
                    if future and not future.done():
                        future.set_result(frame)
        except (SessionLostError, PurrallelError) as error:
            self._fail(error)

    def _fail(self, error: Exception) -> None:
        self.closed = True
        self._socket.close()
        self._reader_task.cancel()
        for future in self._pending.values():
            if not future.done():
                future.set_exception(error)


async def _receive_batch(socket: Socket) -> tuple[list[frames.ServerFrame], Exception | None]:
    """Return all the frames that have arrived (waiting for one), and any error that followed."""
    received: list[frames.ServerFrame] = []
    try:
        while not received or socket.unread_count:
            frame = await socket.receive()
            if frame.op == "refused":
                return received, build_error(frame)
            received.append(frame)
    except SessionLostError as error:
        return received, error
    return received, None


def _build_frame[M: Model](kind: type[M], **fields: object) -> M:
    try:
        return kind.model_validate(fields)
    except ValidationError as error:
        raise BadInput(f"Purrlink cannot take that request: {format_first_error(error)}.") from None


def _validate_url(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme == "wss" or (parts.scheme == "ws" and is_loopback(parts.hostname or "")):
        return url
    raise BadInput(
        f"{to_one_line(url, 200)} is not an address for Purrlink. Use wss://, or ws:// on loopback."
    )

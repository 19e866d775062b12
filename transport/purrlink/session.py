"""One client's session: it authenticates the client's `hello`, then handles requests in order."""

import asyncio
from functools import partial

import structlog

from purrallel.client.link import frames
from purrallel.client.link.frames import encode
from purrallel.domain.ferpa import audiences
from purrallel.domain.ferpa.audiences import Delivery
from purrallel.domain.ferpa.sessions import SessionGrant
from purrallel.domain.postgres import UNAVAILABLE
from purrallel.models.errors import BadInput, Code, Refused
from purrallel.models.messages import Route, validate_channel
from purrallel.support.background import supervise
from purrallel.transport.purrlink import entries
from purrallel.transport.purrlink.hub import Engagement, Hub, Quota
from purrallel.transport.purrlink.reader import Reader
from purrallel.transport.purrlink.wire import Wire
from purrallel.transport.purrlink.writer import Outcome

HELLO_TIMEOUT = 5
_PASS_TIMEOUT = 30

log = structlog.get_logger()


class Session:
    _token: str
    _pass: SessionGrant
    _engagement: Engagement
    _quota: Quota

    def __init__(self, hub: Hub, wire: Wire) -> None:
        self._hub, self._wire = hub, wire
        self._reader: Reader | None = None
        self._watching: int | None = None
        """The `ref` of the request to watch presence."""
        self._last_presence: tuple[str, ...] | None = None
        self._entered = False
        self._task = supervise(self._run(), self._on_crash)
        wire.on_close, wire.on_flow = self._end, self._on_flow_change

    def sweep(self, now: float) -> None:
        self._wire.sweep()
        if self._reader:
            self._reader.sweep(now)

    def on_presence_change(self) -> None:
        if self._watching is not None and not self._wire.paused:
            present = self._hub.list_present(self._pass)
            if present != self._last_presence:
                self._last_presence = present
                self._send(frames.Presence(ref=self._watching, here=present))

    async def _run(self) -> None:
        try:
            await self._authenticate()
            while not self._wire.closed:
                request = await self._wire.receive()
                self._engagement.feed.expire()
                if self._wire.closed:
                    return
                if isinstance(request, frames.Hello):
                    raise Refused(Code.MALFORMED, "Send `hello` only once in a session.")
                try:
                    await self._handle(request)
                except Refused as refusal:
                    self._send_refusal(request.ref, refusal)
                except BadInput as error:
                    self._send_refusal(request.ref, Refused(Code.BAD_INPUT, str(error)))
        except Refused as refusal:
            self._wire.close(refusal.code, str(refusal))
        except UNAVAILABLE as error:
            log.warning("session_lost", error=repr(error))
            self._wire.close(Code.UNAVAILABLE, "Purrlink's database or Furrboard is unavailable.")

    def _on_crash(self, _error: BaseException) -> None:
        self._wire.close(Code.UNAVAILABLE, "This session failed. The node's log has the cause.")

    async def _authenticate(self) -> None:
        try:
            async with asyncio.timeout(HELLO_TIMEOUT):
                hello = await self._wire.receive()
        except TimeoutError:
            raise Refused(Code.UNAVAILABLE, f"No hello came in {HELLO_TIMEOUT} s.") from None
        if not isinstance(hello, frames.Hello):
            raise Refused(Code.MALFORMED, "The first frame of a session must be `hello`.")

        self._token = hello.token
        async with asyncio.timeout(_PASS_TIMEOUT):  # Far less than the log keeps a revocation.
            self._pass = await self._hub.board.authorise(self._token)
            self._engagement = await self._hub.get_engagement(self._pass.engagement)
            if self._wire.closed:  # A library may have swallowed the cancellation.
                return
            self._quota = self._hub.get_quota(self._pass)
            self._quota.acquire_session()
            self._entered = True
            await self._engagement.feed.admit(self._wire, self._pass)
        self._hub.peers.on_presence_change()
        self._send_welcome(None, self._pass)

    async def _handle(self, request: frames.Request) -> None:
        self._quota.consume_token()
        match request:
            case frames.Publish():
                await self._publish(request)
            case frames.Read():
                await self._read(request)
            case frames.Execute():
                await self._execute(request)
            case frames.IdentityRequest():
                self._send_welcome(request.ref, await self._hub.board.authorise(self._token))
            case frames.PresenceRequest():
                present = self._hub.list_present(self._pass)
                if request.watch:
                    self._watching, self._last_presence = request.ref, present
                self._send(frames.Presence(ref=request.ref, here=present))

    async def _publish(self, request: frames.Publish) -> None:
        draft = entries.from_message(self._pass, request, await self._resolve_delivery(request))
        answer = partial(self._acknowledge, request)
        if not self._engagement.writer.try_enqueue(draft, answer, self._wire):
            raise Refused(Code.OVERLOADED, "The queue for the log is full. Nothing was stored.")
        self._send(frames.Accepted(ref=request.ref))

    async def _resolve_delivery(self, request: frames.Publish) -> Delivery:
        if request.route is Route.DIRECT:
            return await self._hub.board.deliver(self._token, request.to)
        if request.route is Route.ROLE:
            return audiences.route_to_role(self._pass, request.to)
        return audiences.route_to_channel(self._pass, validate_channel(request.to))

    def _acknowledge(self, request: frames.Publish, outcome: Outcome) -> None:
        if isinstance(outcome, Refused):
            self._send_refusal(request.ref, outcome)
        else:
            self._send(frames.Durable(ref=request.ref, id=request.id, **outcome._asdict()))

    async def _read(self, request: frames.Read) -> None:
        if self._reader:
            raise Refused(Code.BAD_INPUT, "This session is reading already. Open another.")
        if request.attempt:
            await self._hub.board.require_oversight(self._token, request.attempt)
        topics, feed = audiences.get_topics(self._pass, request), self._engagement.feed
        await feed.sync()  # The cursor, or a message just acknowledged, may be another node's.
        if request.after > feed.head:
            raise Refused(
                Code.CURSOR_UNKNOWN,
                f"The log ends at {feed.head}, so the cursor {request.after} is not of this log. "
                "Read from 0.",
            )
        if not self._wire.closed:
            failed = partial(self._on_read_failure, request.ref)
            self._reader = Reader(feed, topics, request.after, self._wire.send, failed)
            self._on_flow_change()

    def _on_read_failure(self, ref: int, refusal: Refused) -> None:
        if refusal.code != Code.CURSOR_EXPIRED:
            self._wire.close(refusal.code, str(refusal))
        else:
            self._reader = None
            self._send_refusal(ref, refusal)

    async def _execute(self, request: frames.Execute) -> None:
        """Forward a command, even a repeated one: only the board deduplicates operations."""
        receipt = await self._hub.board.execute(self._token, request)
        if receipt.revision is not None:
            stored = await self._engagement.writer.store(entries.from_reply(self._pass, receipt))
            if isinstance(stored, Refused):
                raise Refused(
                    Code.UNAVAILABLE, "The command committed, but its reply was not stored."
                )
        self._send(frames.Executed(ref=request.ref, receipt=receipt))

    def _send_welcome(self, ref: int | None, session_pass: SessionGrant) -> None:
        self._send(
            frames.Welcome(
                ref=ref,
                engagement=session_pass.engagement,
                account=session_pass.account,
                roles=session_pass.roles,
            )
        )

    def _send_refusal(self, ref: int, refusal: Refused) -> None:
        self._send(frames.Refusal(ref=ref, code=refusal.code, message=str(refusal)))

    def _send(self, answer: frames.Response) -> None:
        self._wire.send(encode(answer))

    def _on_flow_change(self) -> None:
        if self._reader:
            self._reader.pause() if self._wire.paused else self._reader.resume()
        self.on_presence_change()

    def _end(self) -> None:
        self._task.cancel()
        self._watching = None
        if self._reader:
            self._reader.stop()
            self._reader = None
        if self._entered:
            self._quota.release_session()
            self._engagement.feed.members.pop(self._wire, None)
            self._hub.peers.on_presence_change()

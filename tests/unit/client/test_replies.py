"""Whatever answers at the board's address, the client raises only Purrallel's own errors."""

import asyncio
from contextlib import asynccontextmanager

import pytest

from purrallel import BadInput, Refused, Unavailable
from purrallel.client.worker import WorkerClient
from purrallel.commands import CancelGoal

CALLS = [
    lambda core: core.execute(CancelGoal(goal="g")),
    lambda core: core.get_operation("o"),
    lambda core: core.goal("g"),
    lambda core: core.goals(),
    lambda core: core.keys("g"),
    lambda core: core.prices(),
    lambda core: core.create_console_link(),
    lambda core: core.append_log("g", "g.1", "text"),
    lambda core: core.knowledge.search(),
    lambda core: core.artifacts("p").has("0" * 64),
    lambda core: core.artifacts("p").put(b"data"),
]
RECEIPT = b'{"operation":"o","command":"c","account":"a","at":"2030-01-01T00:00Z","revision":1}'


@asynccontextmanager
async def serve_reply(status, body, header=b"Server: test"):
    async def serve(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        head = b"HTTP/1.1 %d X\r\n%b\r\nConnection: close\r\nContent-Length: %d\r\n\r\n"
        writer.write(head % (status, header, len(body)) + body)
        await reader.read()
        writer.close()

    async with await asyncio.start_server(serve, "127.0.0.1") as server:
        url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        async with WorkerClient(url, "token", patience=0) as core:
            yield core


@pytest.mark.parametrize("status", [200, 302, 404, 500, 503])
@pytest.mark.parametrize(
    "body",
    [b"<html>Sign in</html>", b"\xff\xfe\x00", b"[1]", b'{"code":1,"message":[]}', b"[" * 5000],
    ids=["html", "binary", "a list", "wrong fields", "too deep"],
)
async def test_a_reply_that_is_not_the_boards_is_unavailable(status, body):
    async with serve_reply(status, body) as core:
        for call in CALLS:
            with pytest.raises(Unavailable, match=f"status {status}"):
                await call(core)


async def test_a_reply_that_cannot_be_decompressed_is_unavailable():
    async with serve_reply(200, b"plain", b"Content-Encoding: gzip") as core:
        with pytest.raises(Unavailable):
            await core.goals()


async def test_a_receipt_that_lacks_what_the_command_made_is_unavailable():
    async with serve_reply(200, RECEIPT) as core:
        with pytest.raises(Unavailable, match="names no goal"):
            await core.cancel("g")
        with pytest.raises(Unavailable, match="names no effect"):
            await core.call_tool("g", "tool", {})


@pytest.mark.parametrize(
    ("status", "code", "error"),
    [(409, b"too_late", Refused), (400, b"bad_input", BadInput), (500, b"internal", Unavailable)],
)
async def test_the_boards_own_failures_keep_their_kind_and_message(status, code, error):
    async with serve_reply(status, b'{"code":"%b","message":"Because."}' % code) as core:
        with pytest.raises(error, match="Because"):
            await core.goal("g")

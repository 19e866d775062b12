"""How a node handles a response that is not from Furrboard, such as a proxy's."""

import asyncio

import pytest

from purrallel.client.link.frames import Execute
from purrallel.models.errors import Code, Refused
from purrallel.transport.purrlink.furrboard import Furrboard


@pytest.mark.parametrize("status", [200, 502])
@pytest.mark.parametrize("body", [b"<html>", b'{"code": 1}', b"[1]"])
async def test_an_unreadable_reply_means_that_the_board_is_unavailable(status, body):
    async def send_reply(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        head = f"HTTP/1.1 {status} X\r\nConnection: close\r\nContent-Length: {len(body)}\r\n\r\n"
        writer.write(head.encode() + body)
        await reader.read()
        writer.close()

    async with await asyncio.start_server(send_reply, "127.0.0.1") as server:
        board = Furrboard(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}", "secret")
        cancel = Execute(ref=1, command="cancel-goal", operation="once", arguments={})
        for call in (
            board.authorise("token"),
            board.deliver("token", "ann"),
            board.require_oversight("token", "goal.1"),
            board.execute("token", cancel),
            board.notices([], []),
        ):
            with pytest.raises(Refused, match="cannot be read") as error:
                await call
            assert error.value.code == Code.UNAVAILABLE
        await board.close()

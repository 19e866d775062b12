"""Many requests at once on one connection to the board, here a server that echoes each route."""

import asyncio
from contextlib import asynccontextmanager, suppress

import pytest

from purrallel.client.connection import Connection


@asynccontextmanager
async def serve_echo(before_answering):
    accepted = []

    async def serve(reader, writer):
        accepted.append(writer)
        with suppress(asyncio.IncompleteReadError, ConnectionError):
            while route := (await reader.readuntil(b"\r\n\r\n")).split()[1]:
                await before_answering(route)
                writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % len(route) + route)
        writer.close()

    async with await asyncio.start_server(serve, "127.0.0.1", backlog=500) as server:
        connection = Connection(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}", "t", 0)
        try:
            yield connection, accepted
        finally:
            await connection.close()


async def test_no_request_waits_for_another_and_connections_are_used_again():
    routes = [f"/{number}" for number in range(150)]
    everyone = asyncio.Barrier(len(routes))

    async def block_response(route):
        if route != b"/later":
            await everyone.wait()

    async with serve_echo(block_response) as (connection, accepted), asyncio.timeout(60):
        answers = await asyncio.gather(*(connection.send("GET", route) for route in routes))
        assert [response.text for response in answers] == routes
        for _ in range(30):
            await connection.send("GET", "/later")
        assert len(accepted) == len(routes)


async def test_the_answer_to_a_request_that_was_given_up_goes_to_no_other():
    arrived, released = asyncio.Event(), asyncio.Event()

    async def block_response(_route):
        arrived.set()
        await released.wait()

    async with serve_echo(block_response) as (connection, _):
        first = asyncio.create_task(connection.send("GET", "/first"))
        await arrived.wait()
        first.cancel()
        with pytest.raises(asyncio.CancelledError):
            await first
        released.set()
        assert (await connection.send("GET", "/second")).text == "/second"

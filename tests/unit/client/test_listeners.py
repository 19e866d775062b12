"""A token goes only down a connection that leads to the process which the home records."""

import asyncio
import os
import socket

import picows
import pytest

from purrallel.client.core import Core
from purrallel.client.link.link import Link
from purrallel.client.stack import listeners
from purrallel.client.stack.listeners import ServiceUrl
from purrallel.host import processes
from purrallel.host.home import Home, StackState
from purrallel.models.errors import Unavailable


def record(home, port, pid):
    process, names = processes.identify(pid), ("board", "link")
    ports, services = dict.fromkeys(names, port), dict.fromkeys(names, process)
    home.save(StackState(supervisor=process, build="", ports=ports, services=services))


def test_a_port_is_the_services_only_while_its_own_process_listens_there(tmp_path):
    home = Home(tmp_path)
    with socket.create_server(("127.0.0.1", 0)) as own:
        record(home, port := own.getsockname()[1], os.getppid())
        assert listeners.find(home.read_state(), "board") is None

        record(home, port, os.getpid())
        endpoint = listeners.find(home.read_state(), "board")
        assert endpoint.is_held()
    with socket.create_server(("127.0.0.1", port)):
        assert not endpoint.is_held()


async def test_a_port_that_changes_hands_while_a_client_connects_gets_nothing(tmp_path):
    home, received = Home(tmp_path), asyncio.Queue()
    with socket.create_server(("127.0.0.1", 0)) as own:
        record(home, port := own.getsockname()[1], os.getpid())
        endpoint = listeners.find(home.read_state(), "board")

    class StaleServiceUrl(ServiceUrl):
        def get_listener(self):
            return endpoint

    async def listen(reader, writer):
        received.put_nowait(await reader.read(65536))
        writer.close()

    async with await asyncio.start_server(listen, "127.0.0.1", port):
        async with Core(StaleServiceUrl.from_home(home, "board"), "secret", patience=0) as core:
            with pytest.raises(Unavailable, match="it is not listening"):
                await core.holder()
        assert await received.get() == b""

    class Recording(picows.WSListener):
        def on_ws_frame(self, transport, frame):
            received.put_nowait(frame.msg_type)

    async with await picows.ws_create_server(lambda _: Recording(), "127.0.0.1", port):
        async with Link(StaleServiceUrl.from_home(home, "link"), "secret", patience=0) as link:
            with pytest.raises(Unavailable, match="it is not listening"):
                await link.who()
        assert await received.get() == picows.WSMsgType.CLOSE

"""What `load` compares with: NATS JetStream with file storage, over TLS, through its own client."""

import asyncio
import os
import shutil
import sys

import nats
from nats.js.api import StorageType

from purrallel.workers.stack.ports import allocate_port
from tests.support.link import wait_until


def find_nats_server():
    path = shutil.which("nats-server", path=f"{os.environ['PATH']}:/usr/sbin")
    return path or sys.exit("`load` compares with nats-server, which is not on PATH. Install it.")


class JetStream:
    def __init__(self, cluster):
        self._cluster, self._port = cluster, allocate_port()
        self._publishers = {}

    async def start(self):
        cluster, log = self._cluster, self._cluster.directory / "nats.log"
        log.touch()
        server = await asyncio.create_subprocess_exec(
            *(find_nats_server(), "--addr", "127.0.0.1", "--port", str(self._port), "--log", log),
            *("--jetstream", "--store_dir", cluster.directory / "nats"),
            *(
                "--tls",
                "--tlscert",
                cluster.certificates.cert,
                "--tlskey",
                cluster.certificates.key,
            ),
        )
        cluster.board_server.exit_stack.push_async_callback(server.wait)
        cluster.board_server.exit_stack.callback(server.kill)
        self.pid = server.pid
        await wait_until(lambda: "Server is ready" in log.read_text())

    async def open(self, engagement):
        """A stream, its publisher, and an idle session in place of the restricted identity."""
        client = await self._connect()
        self.version = str(client._server_info["version"])
        self._publishers[engagement] = stream = client.jetstream()
        await stream.add_stream(name=engagement, subjects=[engagement], storage=StorageType.FILE)
        await self._connect()

    async def add_silent_reader(self, engagement):
        silent = await self._connect()
        await silent.jetstream().subscribe(engagement, ordered_consumer=True)
        silent._transport._io_writer.transport.pause_reading()

    async def subscribe(self, engagement, on_body):
        """The cheapest consumer that JetStream has: pushed, in order, and with no acks."""

        async def on_message(message):
            on_body(message.data.decode())

        stream = (await self._connect()).jetstream()
        await stream.subscribe(engagement, cb=on_message, ordered_consumer=True)

    async def publish(self, engagement, name, body):
        stream = self._publishers[engagement]
        ack = await stream.publish(engagement, body.encode(), headers={"Nats-Msg-Id": name})
        return bool(ack.duplicate)

    async def _connect(self):
        async def discard_error(_error):
            pass

        client = await nats.connect(
            f"tls://127.0.0.1:{self._port}",
            tls=self._cluster.certificates.client_context,
            allow_reconnect=False,
            connect_timeout=20,
            error_cb=discard_error,
        )
        self._cluster.board_server.exit_stack.callback(client._transport._io_writer.transport.abort)
        return client

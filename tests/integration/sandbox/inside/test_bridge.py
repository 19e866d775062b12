"""The bridge forwards bytes unbuffered, and is otherwise transparent to its command."""

import os
import signal
import socket
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from purrallel.workers.stack.ports import allocate_port
from tests.integration.sandbox.inside.programs import build_command


@pytest.fixture
def gateway():
    with tempfile.TemporaryDirectory() as directory, socket.socket(socket.AF_UNIX) as listener:
        listener.bind(f"{directory}/socket")
        listener.listen(256)
        listener.settimeout(10)
        yield listener


@pytest.fixture
def address():
    return "127.0.0.1", allocate_port()


@pytest.fixture
def bridge_command(gateway, address):
    return build_command("bridge.py", gateway.getsockname(), *map(str, address), "--")


@pytest.fixture
def bridge_process(bridge_command):
    argv = [*bridge_command, "sh", "-c", "echo; exec cat"]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        yield process


@pytest.fixture
def connect(bridge_process, gateway, address):
    with ExitStack() as stack:

        def open_connection():
            client = stack.enter_context(socket.create_connection(address, 10))
            server = stack.enter_context(gateway.accept()[0])
            server.settimeout(10)
            return client, server

        yield open_connection


def read_all(connection):
    return b"".join(iter(lambda: connection.recv(1 << 16), b""))


def test_the_command_keeps_its_input_output_and_exit_code(bridge_command):
    argv = [*bridge_command, "sh", "-c", "cat; yes | head -1; exit 7"]

    result = subprocess.run(argv, input=b"typed\n", capture_output=True, timeout=10)

    # `yes` would print an error if it inherited Python's SIG_IGN for SIGPIPE.
    assert (result.returncode, result.stdout, result.stderr) == (7, b"typed\ny\n", b"")


def test_a_signal_reaches_the_command_and_the_relay_ends_with_it(bridge_process, address):
    bridge_process.terminate()
    assert bridge_process.wait(10) == -signal.SIGTERM

    deadline = time.monotonic() + 10
    while time.monotonic() < deadline:
        with socket.socket() as probe:
            if probe.connect_ex(address):
                return
        time.sleep(0.05)
    pytest.fail("The relay still listens.")


def test_a_missing_command_is_named(bridge_command):
    result = subprocess.run([*bridge_command, "no-such-agent"], capture_output=True, timeout=10)

    assert result.returncode == 127
    assert b"no-such-agent" in result.stderr


def test_the_command_does_not_start_without_the_relay(bridge_process, bridge_command):
    result = subprocess.run([*bridge_command, "echo", "ran"], capture_output=True, timeout=10)

    assert (result.returncode, result.stdout) == (125, b"")
    assert b"cannot listen" in result.stderr


def test_many_connections_each_pass_a_byte_at_once(connect):
    pairs = [connect() for _ in range(100)]

    for number, (client, server) in enumerate(reversed(pairs)):
        client.sendall(bytes([number]))
        server.sendall(server.recv(1))
        assert client.recv(1) == bytes([number])


def test_a_reply_can_follow_a_half_close(connect):
    (client, server), data = connect(), os.urandom(5_000_000)

    with ThreadPoolExecutor() as pool:
        received = pool.submit(read_all, server)
        client.sendall(data)
        client.shutdown(socket.SHUT_WR)
        assert received.result() == data
    server.sendall(b"reply")
    server.close()

    assert read_all(client) == b"reply"


def test_an_early_rejection_reaches_a_client_that_is_still_sending(connect):
    client, server = connect()
    server.sendall(b"too large")
    server.close()

    client.sendall(bytes(30_000_000))

    assert read_all(client) == b"too large"

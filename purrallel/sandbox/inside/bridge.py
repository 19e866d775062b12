"""`bridge.py SOCKET HOST PORT -- COMMAND...`: run a command beside a relay to a Unix socket.

Agents speak TCP, and the sandbox's only way out is the socket. The address is listening before
the command starts, and the command takes this process's place.
"""

from __future__ import annotations

import contextlib
import os
import signal
import socket
import sys
import threading
import time

_CHUNK = 1 << 16
_STACK = 1 << 18
_LINGER = 2


def main(argv: list[str]) -> int:
    if len(argv) < 5 or argv[3] != "--" or not argv[2].isdigit():
        print("Usage: bridge.py SOCKET HOST PORT -- COMMAND...", file=sys.stderr)
        return 2
    path, host, port, _, *command = argv
    try:
        listener = socket.create_server((host, int(port)), backlog=1024)
    except (OSError, OverflowError) as error:
        print(f"The gateway's bridge cannot listen on {host}:{port}: {error}", file=sys.stderr)
        return 125

    # Forked twice, so that a command which waits for all its children does not wait for this.
    owner = os.getpid()
    if (child := os.fork()) == 0:
        try:
            _start_new_session()
            if os.fork() == 0:
                _serve(listener, path, owner)
        finally:
            os._exit(0)
    os.waitpid(child, 0)

    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    try:
        os.execvp(command[0], command)
    except OSError as error:
        print(f"{command[0]}: {error.strerror}", file=sys.stderr)
        return 127 if isinstance(error, FileNotFoundError) else 126


def _start_new_session() -> None:
    """Leave the command's process group, so that its `kill 0` misses us, and close its pipes."""
    os.setsid()
    devnull = os.open(os.devnull, os.O_RDWR)
    for standard in (0, 1, 2):
        os.dup2(devnull, standard)


def _serve(listener: socket.socket, path: str, owner: int) -> None:
    threading.stack_size(_STACK)
    threading.Thread(target=_accept, args=(listener, path), daemon=True).start()
    with contextlib.suppress(ProcessLookupError):
        while True:
            time.sleep(0.5)
            os.kill(owner, 0)


def _accept(listener: socket.socket, path: str) -> None:
    while True:
        try:
            threading.Thread(target=_forward, args=(listener.accept()[0], path)).start()
        except (OSError, RuntimeError):  # Out of descriptors or threads, until some others end.
            time.sleep(0.05)


def _forward(client: socket.socket, path: str) -> None:
    with client, contextlib.suppress(OSError), socket.socket(socket.AF_UNIX) as gateway:
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        gateway.connect(path)
        replies = threading.Thread(target=_copy, args=(gateway, client))
        replies.start()
        _copy(client, gateway)
        _drain(client)
        replies.join()


def _copy(source: socket.socket, sink: socket.socket) -> None:
    with contextlib.suppress(OSError):
        while data := source.recv(_CHUNK):
            sink.sendall(data)
    with contextlib.suppress(OSError):
        sink.shutdown(socket.SHUT_WR)


def _drain(client: socket.socket) -> None:
    """Closing on unread bytes resets a connection, and the client would lose an early refusal."""
    end = time.monotonic() + _LINGER
    with contextlib.suppress(OSError):
        while time.monotonic() < end and client.recv(_CHUNK):
            pass


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))

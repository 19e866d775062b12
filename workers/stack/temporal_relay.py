"""Run Temporal's server, and expose its TCP ports as Unix sockets.

Usage: `temporal_relay.py PID_FD GRPC_SOCKET GRPC_PORT UI_SOCKET UI_PORT COMMAND...`

This script runs in the server's network namespace, and imports only the standard library. It writes
the pid of COMMAND to PID_FD, and exits with the status of COMMAND.
"""

import contextlib
import os
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

BUFFER_SIZE = 64 * 1024
ACCEPT_RETRY_SECONDS = 0.1


def start_listener(path: Path, port: int, expects_connect: bool) -> None:
    """Relay each connection to the Unix socket `path` to `port`, in background threads."""
    listener = socket.socket(socket.AF_UNIX)
    path.unlink(missing_ok=True)
    listener.bind(str(path))
    path.chmod(0o600)
    listener.listen(socket.SOMAXCONN)

    def accept_connections() -> None:
        while True:
            try:
                arguments = (listener.accept()[0], port, expects_connect)
                threading.Thread(target=forward_connection, args=arguments, daemon=True).start()
            except OSError, RuntimeError:  # The limit on file descriptors or threads is reached.
                time.sleep(ACCEPT_RETRY_SECONDS)

    threading.Thread(target=accept_connections, daemon=True).start()


def forward_connection(client: socket.socket, port: int, expects_connect: bool) -> None:
    """Connect `client` to `port`. The target named in a CONNECT request is ignored."""
    with client, socket.socket() as server, contextlib.suppress(OSError):
        server.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        server.connect(("127.0.0.1", port))
        if expects_connect:
            # The client sends nothing after its headers until it has the response.
            with client.makefile("rb") as request:
                while request.readline(BUFFER_SIZE).strip():
                    pass
            client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        responses = threading.Thread(target=copy_stream, args=(server, client), daemon=True)
        responses.start()
        copy_stream(client, server)
        responses.join()


def copy_stream(source: socket.socket, destination: socket.socket) -> None:
    """Copy until EOF. Then shut `destination` down, which also ends the opposite direction."""
    with contextlib.suppress(OSError):
        while data := source.recv(BUFFER_SIZE):
            destination.sendall(data)
    with contextlib.suppress(OSError):
        destination.shutdown(socket.SHUT_RDWR)


def main() -> None:
    pid_fd, grpc_socket, grpc_port, ui_socket, ui_port, *command = sys.argv[1:]
    # Temporal's SDK reaches a Unix socket only as an HTTP CONNECT proxy.
    start_listener(Path(grpc_socket), int(grpc_port), expects_connect=True)
    start_listener(Path(ui_socket), int(ui_port), expects_connect=False)
    server = subprocess.Popen(command)
    os.write(int(pid_fd), f"{server.pid}\n".encode())
    exit_code = server.wait()
    for path in (grpc_socket, ui_socket):
        Path(path).unlink(missing_ok=True)
    sys.exit(exit_code if exit_code >= 0 else 128 - exit_code)


if __name__ == "__main__":
    main()

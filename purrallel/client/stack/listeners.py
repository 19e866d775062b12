"""Making sure that a loopback port is the embedded stack's, before a token is sent to it.

Any program can take the port of a service that has stopped. So the kernel is asked whether the
process that the home records for the service holds the listening socket. If it holds the same
socket before and after a connection is made, that connection leads to it.
"""

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import psutil

from purrallel.host import processes
from purrallel.host.home import Home, StackState
from purrallel.host.settings import Settings


class NotListeningError(ConnectionError):
    def __init__(self) -> None:
        super().__init__("it is not listening")


@dataclass(frozen=True)
class Listener:
    """A listening socket, as a process held it when it was found."""

    pid: int
    port: int
    descriptor: int
    identity: object

    def is_held(self) -> bool:
        return _get_socket_identity(self.pid, self.port, self.descriptor) == self.identity


def find(state: StackState | None, name: str) -> Listener | None:
    """Return the socket on the port of the service `name`, if that service holds it."""
    process = state.services.get(name) if state else None
    if state is None or process is None:
        return None
    port = state.ports[name]
    descriptor = _find_descriptor(process.pid, port)
    if descriptor is None or not (identity := _get_socket_identity(process.pid, port, descriptor)):
        return None
    # A descriptor that was closed meanwhile may have been reused, and so may a pid.
    if _find_descriptor(process.pid, port) != descriptor or not processes.is_alive(process):
        return None
    return Listener(process.pid, port, descriptor, identity)


def _find_descriptor(pid: int, port: int) -> int | None:
    try:
        sockets = psutil.Process(pid).net_connections("tcp4")
    except psutil.Error:
        return None
    expected = (psutil.CONN_LISTEN, ("127.0.0.1", port))
    return next(
        (socket.fd for socket in sockets if (socket.status, socket.laddr) == expected), None
    )


def _get_socket_identity(pid: int, port: int, descriptor: int) -> object:
    """Return what tells this socket from any other. Linux says that without listing sockets."""
    if sys.platform != "linux":
        return _find_descriptor(pid, port)
    try:
        return Path(f"/proc/{pid}/fd/{descriptor}").readlink()
    except OSError:
        return None


class ServiceUrl(str):
    """The address of an embedded stack's service.

    A client that is given one, in place of a plain string, connects only to that service's own
    process, and follows it to another port.
    """

    home: Home
    _name: str
    _listener: Listener | None = None

    @classmethod
    def from_home(cls, home: Home, name: str) -> Self:
        url = cls(home.require_state().get_url(name))
        url.home, url._name = home, name
        return url

    def get_listener(self) -> Listener:
        """Return where the service listens now. After connecting, check that it `is_held`."""
        if self._listener is None or not self._listener.is_held():
            self._listener = find(self.home.read_state(), self._name)
        if self._listener is None:
            raise NotListeningError
        return self._listener


def get_board_url() -> str:
    """Return `PURRALLEL_URL`, or else the address of the embedded stack's board."""
    return Settings.read().url or ServiceUrl.from_home(Home.resolve(), "board")

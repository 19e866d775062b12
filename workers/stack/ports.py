"""Choosing loopback ports for services that bind them later, and again at each restart."""

import itertools
import random
import socket

from purrallel.models.errors import Unavailable

# Below the kernel's ephemeral ports, which another program could be given before ours is bound.
_RANGE = range(20_000, 32_768)
_chosen: set[int] = set()


def is_free(port: int) -> bool:
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError:
        return False
    return True


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        probe.settimeout(1)
        return probe.connect_ex(("127.0.0.1", port)) == 0


def allocate_port(preferred: int | None = None) -> int:
    """Return `preferred` if it is free, or else another port. No port is returned twice."""
    for port in itertools.chain([preferred] if preferred else [], random.sample(_RANGE, 500)):
        if port not in _chosen and is_free(port):
            _chosen.add(port)
            return port
    raise Unavailable(f"No loopback port from {_RANGE[0]} to {_RANGE[-1]} can be used. Free some.")

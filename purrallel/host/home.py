"""The data directory of an embedded stack, including its state file."""

import functools
import os
import socket
import stat
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, ValidationError

from purrallel.host.settings import Settings
from purrallel.models.errors import Unavailable
from purrallel.models.states import Role
from purrallel.models.tokens import generate_token
from purrallel.support.files import open_atomic, try_lock

SERVICES = ("postgres", "temporal", "board", "link", "worker")
PORTS = ("board", "link")
"""The services that listen on a loopback port. Postgres and Temporal have Unix sockets."""
TEMPORAL_UI_PATH = "/console/temporal"
"""The URL path at which the board serves the Temporal UI."""
TEMPORAL_GRPC_SOCKET, TEMPORAL_UI_SOCKET = Path("sockets/temporal"), Path("sockets/temporal-ui")
"""Relative to the home."""
ROLES = (Role.OWNER, Role.PROPOSER, Role.VALIDATOR, Role.PROMOTER)
"""The roles that have a token in the home's `secrets` directory."""
_MAX_SOCKET_DIRECTORY_LENGTH = 85  # A socket's whole path must be under about 100 bytes.


class Process(BaseModel):
    """A pid, with the start time that tells it from a later process with the same one."""

    pid: int
    started: float
    boot: str | None = None
    """Which start of the machine `started` counts from."""


class StackState(BaseModel):
    supervisor: Process
    build: str
    phase: Literal["starting", "ready", "failed", "stopped"] = "starting"
    progress: list[str] = []
    error: str | None = None
    ports: dict[str, int] = {}
    services: dict[str, Process] = {}

    def get_address(self, port: str) -> str:
        return f"127.0.0.1:{self.ports[port]}"

    def get_url(self, port: str) -> str:
        return f"{'ws' if port == 'link' else 'http'}://{self.get_address(port)}"

    def get_temporal_ui_url(self) -> str:
        # In a stack that version 0.1.0 started, the UI has a port of its own.
        return (
            self.get_url("ui") if "ui" in self.ports else self.get_url("board") + TEMPORAL_UI_PATH
        )


@functools.cache
def shorten_socket_directory(directory: Path) -> Path:
    """Return a path to `directory` that fits a socket address. It is valid until this process
    exits, and has no comma, which Postgres's clients treat as a separator."""
    if len(os.fsencode(directory)) <= _MAX_SOCKET_DIRECTORY_LENGTH and "," not in str(directory):
        return directory
    return Path(f"/proc/{os.getpid()}/fd/{os.open(directory.parent, os.O_RDONLY)}", directory.name)


@dataclass(frozen=True)
class Home:
    root: Path

    @classmethod
    def resolve(cls, root: Path | None = None) -> Self:
        return cls(Path(root).expanduser().resolve() if root else Settings.read().home)

    def create(self) -> None:
        try:
            self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._restrict_permissions()
            for private in ("logs", "secrets", "artifacts", "work", "temporal", "sockets"):
                (self.root / private).mkdir(mode=0o700, exist_ok=True)
        except OSError as error:
            raise Unavailable(
                f"Cannot use {self.root}: {error.strerror}. "
                "Set PURRALLEL_HOME to a directory that you can write to."
            ) from None

    def _restrict_permissions(self) -> None:
        """Close an existing directory to other users, unless it is a shared one such as /tmp."""
        status = self.root.stat()
        is_owned = status.st_uid == os.geteuid() and not status.st_mode & stat.S_ISVTX
        if is_owned and status.st_mode & (stat.S_IRWXG | stat.S_IRWXO):
            self.root.chmod(0o700)

    def get_log_path(self, process: str) -> Path:
        return self.root / "logs" / f"{process}.log"

    def get_socket_path(self, relative_path: Path) -> Path:
        return shorten_socket_directory(self.root / relative_path.parent) / relative_path.name

    def get_secret_path(self, name: str) -> Path:
        return self.root / "secrets" / name

    @property
    def trust_directory(self) -> Path:
        """The directory of the public keys that this machine trusts."""
        return self.root / "trusted"

    def make_secret(self, name: str) -> None:
        if not self.get_secret_path(name).exists():
            with open_atomic(self.get_secret_path(name), 0o600) as file:
                file.write(generate_token().encode())
                file.flush()
                os.fsync(file.fileno())  # A power cut must not leave it empty.

    def read_token(self, role: Role) -> str:
        return self.get_secret_path(role).read_text().strip()

    @property
    def heartbeat_path(self) -> Path:
        """The file that a healthy worker keeps touching."""
        return self.root / f"alive-{socket.gethostname()}"

    @property
    def supervisor_lock(self) -> Path:
        return self.root / "supervisor.lock"

    def is_supervised(self) -> bool:
        if not self.supervisor_lock.exists():
            return False
        if lock := try_lock(self.supervisor_lock, shared=True):
            lock.close()
        return lock is None

    def read_state(self) -> StackState | None:
        """Return the state that the last supervisor wrote, even if it is no longer running."""
        try:
            return StackState.model_validate_json((self.root / "stack.json").read_bytes())
        except OSError, ValidationError:
            return None

    def require_state(self) -> StackState:
        if state := self.read_state():
            return state
        raise Unavailable(f"No stack has been started in {self.root}. Run `purrallel up`.")

    def save(self, state: StackState) -> None:
        with open_atomic(self.root / "stack.json", 0o600) as file:
            file.write(state.model_dump_json(indent=2).encode())

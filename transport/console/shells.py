"""Selects the toolchain and keys of a goal that is opened in the console.

The variables that `purrallel ui` forwards stay in the board's memory, and no page shows their
values.
"""

import os
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from purrallel.client.stack.console_requests import (
    ForwardedShell,
    filter_personal_variables,
    list_key_names,
)
from purrallel.domain.ferpa.principals import Identity
from purrallel.domain.store.accounts.sessions import SESSION_TTL
from purrallel.domain.store.queries.projects import KnownProject
from purrallel.models.tokens import hash_token


class ForwardedShellStore:
    """The shell in which each token's holder last ran `purrallel ui`."""

    def __init__(self) -> None:
        self._entries: dict[str, tuple[ForwardedShell, datetime]] = {}

    def save(self, token: str, shell: ForwardedShell) -> None:
        self._entries[hash_token(token)] = shell, datetime.now(UTC) + SESSION_TTL

    def get(self, token: str) -> ForwardedShell:
        now = datetime.now(UTC)
        self._entries = {name: entry for name, entry in self._entries.items() if now < entry[1]}
        return self._entries.get(hash_token(token), (ForwardedShell(), now))[0]


@dataclass(frozen=True)
class CallerShell:
    """The variables with which goals are opened for one person."""

    identity: Identity
    forwarded: ForwardedShell

    @property
    def key_names(self) -> list[str]:
        given = self.forwarded.variables
        return list_key_names(
            given if self.identity.owns_everything else filter_personal_variables(given)
        )

    def is_in(self, project: KnownProject) -> bool:
        """Whether an owner ran `purrallel ui` in this project, and so has its toolchain."""
        inside = Path(self.forwarded.folder).is_relative_to(project.checkout)
        return inside and self.identity.owns_everything

    def build_variables(self, project: KnownProject, empty_directory: str) -> dict[str, str]:
        from purrallel.client.submission.config_resolver import (
            TOOLCHAIN_VARIABLES,  # It is slow to import.
        )

        if self.identity.owns_everything:
            variables = dict(self.forwarded.variables or os.environ)
            variables |= {k: v for k, v in os.environ.items() if k == "PURRALLEL_HOME"}
        else:  # With a home of its own, the process finds none of the owner's keys or settings.
            variables = {
                "PATH": os.defpath,
                "HOME": empty_directory,
                "PURRALLEL_HOME": empty_directory,
            }
            variables |= _build_git_identity(self.identity.account) | filter_personal_variables(
                self.forwarded.variables
            )

        if project.shell and not self.is_in(project):
            variables = {k: v for k, v in variables.items() if k not in TOOLCHAIN_VARIABLES}
            variables |= project.shell.variables | {"PATH": os.pathsep.join(project.shell.path)}
        return variables


def _build_git_identity(account: str) -> dict[str, str]:
    """Without these, a member's commits would bear the name in the owner's checkout."""
    person = {"NAME": account, "EMAIL": account if "@" in account else f"{account}@localhost"}
    return {f"GIT_{role}_{k}": v for role in ("AUTHOR", "COMMITTER") for k, v in person.items()}

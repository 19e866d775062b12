"""The authorisation of a Purrlink session, and the revocations that end it."""

from datetime import datetime

from purrallel.models.ids import AttemptId, ProjectId
from purrallel.models.messages import AccountRoles
from purrallel.models.views import View

EPOCH = "epoch"
"""Every issued token has this among its grounds, so that a new epoch can end them all."""


def format_account_address(name: str) -> str:
    """Return an account's address. The prefix keeps it apart from an attempt of the same name."""
    return f"account:{name}"


def format_attempt_address(name: str) -> str:
    return f"attempt:{name}"


def format_token_address(name: str) -> str:
    return f"token:{name}"


class SessionGrant(AccountRoles):
    """A session's permission, until it expires or a later revocation names its grounds."""

    revision: int
    """The position of the last audit event that this grant reflects."""
    grounds: frozenset[str]
    """The token, account, epoch and attempt that it rests on. The stack's own tokens have none."""
    expires_at: datetime | None
    attempt: AttemptId | None
    project: ProjectId | None
    """The project of the attempt, if there is one."""

    @property
    def address(self) -> str:
        return (
            format_attempt_address(self.attempt)
            if self.attempt
            else format_account_address(self.account)
        )


class Revocation(View):
    revision: int
    grounds: frozenset[str]
    reason: str

    def matches_grant(self, grant: SessionGrant) -> bool:
        return grant.revision < self.revision and not self.grounds.isdisjoint(grant.grounds)

"""Tokens, the accounts that they stand for, and the role in which an account acts."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import datetime

from purrallel.models.errors import Code, Refused
from purrallel.models.ids import AttemptId, EngagementId, GoalId, ProjectId, get_goal_id
from purrallel.models.states import Role

ALL_PROJECTS = "*"
"""The wildcard key of `Identity.roles`: every project of the engagement."""


@dataclass(frozen=True)
class Principal:
    """An account, with the one role in which it gives the present command."""

    engagement: EngagementId
    account: str
    role: Role


@dataclass(frozen=True)
class Identity:
    engagement: EngagementId
    account: str
    roles: Mapping[str, Role]
    """The account's role by project id, or under `ALL_PROJECTS`."""
    attempt: AttemptId | None = None
    """For an agent's token, its attempt. The token ends with that attempt's lease."""
    expires_at: datetime | None = None
    ended: str | None = None
    """Why the token is no longer valid, if there is a reason other than its expiry."""

    @property
    def projects(self) -> list[str] | None:
        """The projects that the account has a role in, or None for all."""
        return None if ALL_PROJECTS in self.roles else list(self.roles)

    @property
    def owns_everything(self) -> bool:
        return self.roles.get(ALL_PROJECTS) is Role.OWNER

    def can_see(self, project: ProjectId, goal: GoalId) -> bool:
        own = self.attempt is None or get_goal_id(self.attempt) == goal
        return own and (self.projects is None or project in self.projects)

    def authorise(
        self, project: ProjectId | None, roles: Collection[Role], action: str
    ) -> Principal:
        """Require one of `roles` in `project`. With None, require it in the whole engagement."""
        held = [self.roles[key] for key in (ALL_PROJECTS, project or "") if key in self.roles]
        if allowed := [role for role in held if role in roles]:
            role = Role.OWNER if Role.OWNER in allowed else allowed[0]
            return Principal(self.engagement, self.account, role)
        raise _build_forbidden_error(
            self.account, roles, f"{action}{f' in {project}' if project else ''}"
        )

    def require_any_role(self, roles: Collection[Role], action: str) -> None:
        if not any(role in roles for role in self.roles.values()):
            raise _build_forbidden_error(self.account, roles, action)

    def require_attempt(self, action: str) -> AttemptId:
        if self.attempt is None:
            raise _build_forbidden_error(self.account, [Role.AGENT], action)
        return self.attempt

    def require_valid(self, now: datetime) -> None:
        expired = self.expires_at is not None and now >= self.expires_at
        if reason := self.ended or ("has expired" if expired else None):
            raise Refused(
                Code.UNAUTHENTICATED, f"This token {reason}. Ask the owner for a new one."
            )


def require_role(principal: Principal, roles: Collection[Role], action: str) -> None:
    if principal.role not in roles:
        raise _build_forbidden_error(principal.account, roles, action)


def _build_forbidden_error(account: str, roles: Collection[Role], action: str) -> Refused:
    allowed = " or ".join(sorted(roles))
    return Refused(Code.FORBIDDEN, f"{action} takes the role {allowed}, which {account} lacks.")

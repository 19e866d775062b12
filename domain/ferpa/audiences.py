"""Who may send a message to whom, and who may read it.

A message is stored with a list of topics, its audience. A reader gets it by having one of them.
"""

from collections.abc import Iterable, Mapping

from purrallel.commands import READERS
from purrallel.domain.ferpa.principals import ALL_PROJECTS, Identity
from purrallel.domain.ferpa.sessions import SessionGrant, format_attempt_address
from purrallel.models.errors import Code, Refused
from purrallel.models.ids import ProjectId
from purrallel.models.messages import Selection
from purrallel.models.states import Role
from purrallel.models.views import View
from purrallel.support.text import format_suggestion, to_one_line

HUMAN_ROLES = frozenset({Role.OWNER, Role.MEMBER, Role.VIEWER})
RECEIVING_ROLES = [role for role in Role if role is not Role.RECONCILER]
"""The roles that a message can be addressed to, the highest first."""
SENDING_ROLES = [role for role in RECEIVING_ROLES if role is not Role.VIEWER]


class Delivery(View):
    """Where a message goes, and the role in which it is sent there."""

    audience: tuple[str, ...]
    role: Role


def route_to_attempt(sender: Identity, attempt: str, project: ProjectId) -> Delivery:
    role = _select_sending_role(sender.account, map(sender.roles.get, (ALL_PROJECTS, project)))
    return Delivery(
        audience=(format_attempt_address(attempt), _format_attempt_topic(attempt)), role=role
    )


def route_to_account(
    sender: str, roles: Mapping[str, Role], address: str, other_roles: Mapping[str, Role]
) -> Delivery:
    return Delivery(
        audience=(address,), role=_select_sending_role(sender, get_shared_roles(roles, other_roles))
    )


def route_to_role(sender: SessionGrant, name: str) -> Delivery:
    role = _select_sending_role(sender.account, sender.roles.values())
    if name not in RECEIVING_ROLES:
        hint = (
            format_suggestion(name, RECEIVING_ROLES)
            or f" The roles are: {', '.join(RECEIVING_ROLES)}."
        )
        raise Refused(Code.NOT_FOUND, f"There is no role {to_one_line(name, 80)}.{hint}")
    return Delivery(audience=(f"role:{name}",), role=role)


def route_to_channel(sender: SessionGrant, name: str) -> Delivery:
    role = _select_sending_role(sender.account, sender.roles.values())
    return Delivery(audience=(f"channel:{name}",), role=role)


def with_sender(sender: SessionGrant, delivery: Delivery) -> tuple[str, ...]:
    """Return the full audience. A project's people can read all that its attempts send."""
    return (
        (*delivery.audience, _format_attempt_topic(sender.attempt))
        if sender.attempt
        else delivery.audience
    )


def get_event_topics(project: ProjectId) -> tuple[str, ...]:
    return (f"events:{project}", f"events:{ALL_PROJECTS}")


def get_topics(reader: SessionGrant, selection: Selection) -> frozenset[str]:
    """Return a reader's topics. If `selection` names an attempt, the board must have allowed it."""
    topics = {f"channel:{name}" for name in selection.channels}
    if selection.attempt:
        topics.add(_format_attempt_topic(selection.attempt))
    else:
        topics |= {reader.address, *(f"role:{role}" for role in reader.roles.values())}
    if selection.events:
        projects = [project for project, role in reader.roles.items() if role in READERS]
        if not projects:
            raise Refused(Code.FORBIDDEN, f"{reader.account} may not read the board's events.")
        topics |= {f"events:{project}" for project in projects}
    return frozenset(topics)


def get_shared_roles(own_roles: Mapping[str, Role], other_roles: Mapping[str, Role]) -> list[Role]:
    """Return those of `own_roles` whose project also has a role in `other_roles`."""
    return [
        role
        for project, role in own_roles.items()
        if other_roles
        and (project == ALL_PROJECTS or project in other_roles or ALL_PROJECTS in other_roles)
    ]


def can_see_presence(watcher: SessionGrant, project: ProjectId | None) -> bool:
    """Whether `watcher` is shown that someone is present. Attempts show only in their project."""
    projects = {watcher.project} if watcher.attempt else watcher.roles.keys()
    return project is None or project in projects or ALL_PROJECTS in projects


def _format_attempt_topic(attempt: str) -> str:
    return f"about:{attempt}"


def _select_sending_role(account: str, roles: Iterable[Role | None]) -> Role:
    held_roles = set(roles)
    for role in SENDING_ROLES:
        if role in held_roles:
            return role
    raise Refused(
        Code.FORBIDDEN,
        f"{account} may read these messages, but not send. Ask the owner for another role.",
    )

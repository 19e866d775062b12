"""Notifications for Purrlink after a command: session revocations and state changes."""

from collections.abc import Iterator

from purrallel.commands import BeginEpoch, Command, RevokeTokens, SetRole
from purrallel.domain.ferpa.sessions import (
    EPOCH,
    Revocation,
    format_account_address,
    format_attempt_address,
    format_token_address,
)
from purrallel.domain.furrboard.record import GoalRecord
from purrallel.models.ids import AttemptId, EngagementId
from purrallel.models.messages import BoardEvent
from purrallel.models.states import Step
from purrallel.models.views import View

Change = tuple[GoalRecord | None, GoalRecord]
"""A goal's record, before and after."""


class Notice(View):
    """A row of Purrlink's outbox."""

    id: int
    engagement: EngagementId
    news: Revocation | BoardEvent


def build_revocation(command: Command, revision: int) -> Revocation | None:
    match command:
        case RevokeTokens(of=name):
            grounds, reason = (
                {format_token_address(name), format_account_address(name)},
                "This token was revoked.",
            )
        case SetRole(account=name):
            grounds, reason = {format_account_address(name)}, "This account's roles have changed."
        case BeginEpoch():
            grounds, reason = {EPOCH}, "A new epoch has begun."
        case _:
            return None
    return Revocation(revision=revision, grounds=frozenset(grounds), reason=reason)


def iter_notifications(
    command: Command, revision: int, changes: list[Change]
) -> Iterator[Revocation | BoardEvent]:
    if revocation := build_revocation(command, revision):
        yield revocation
    for before, after in changes:
        if ended := _get_leased_attempts(before) - _get_leased_attempts(after):
            grounds = frozenset(map(format_attempt_address, ended))
            yield Revocation(revision=revision, grounds=grounds, reason="The lease has ended.")

        old_states = {attempt.id: attempt.state for attempt in before.attempts} if before else {}
        moved = {
            attempt.id: attempt.state
            for attempt in after.attempts
            if old_states.get(attempt.id) != attempt.state
        }
        if moved or before is None or before.goal.state != after.goal.state:
            yield BoardEvent(
                revision=revision,
                command=command.name,
                project=after.goal.project,
                goal=after.goal.id,
                state=after.goal.state,
                attempts=moved,
            )


def _get_leased_attempts(record: GoalRecord | None) -> set[AttemptId]:
    live = (lease for lease in (record.leases if record else ()) if not lease.ended)
    return {lease.attempt for lease in live if lease.step is Step.PROPOSE and lease.attempt}

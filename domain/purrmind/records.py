"""Writing a record, and deciding on it. Neither ever changes an earlier version."""

from collections.abc import Mapping
from datetime import datetime

from purrallel.commands import DecideRecord, WriteRecord
from purrallel.domain.ferpa.principals import Principal
from purrallel.knowledge import Record, RecordDecision, RecordState
from purrallel.models.errors import Code, Refused
from purrallel.models.ids import get_goal_id
from purrallel.models.states import Role

MAX_NOTES = 50
"""How many records one attempt may write."""

TRANSITIONS: Mapping[RecordState, tuple[RecordState, ...]] = {
    RecordState.PROPOSED: (RecordState.VERIFIED, RecordState.DISPUTED, RecordState.RETIRED),
    RecordState.VERIFIED: (RecordState.DISPUTED, RecordState.RETIRED),
    RecordState.DISPUTED: (RecordState.VERIFIED, RecordState.RETIRED),
    RecordState.RETIRED: (),
}


def write(latest: Record | None, command: WriteRecord, by: Principal, now: datetime) -> Record:
    """Return a record's next version. It is `proposed`, whatever was decided on the last."""
    project = command.project
    source_goal = get_goal_id(by.account) if by.role is Role.AGENT else None
    if source_goal and command.version > 1:
        raise Refused(Code.FORBIDDEN, "An agent can add a record, and cannot change one.")

    if latest is None or latest.project != project:
        if latest or command.version > 1:
            raise Refused(Code.CONFLICT, f"{project} has no record {command.record} to edit.")
    else:
        _require_version(latest, command.version - 1)
        if latest.state is RecordState.RETIRED:
            raise Refused(Code.WRONG_STATE, f"{latest.id} is retired. Add a new record.")
    return Record(
        id=command.record,
        version=command.version,
        state=RecordState.PROPOSED,
        claim=command.claim,
        author=by.account,
        made_in=source_goal,
        only_for=command.only_for,
        project=project,
        at=now,
    )


def check_note_limit(attempt: str, note_count: int) -> None:
    if note_count >= MAX_NOTES:
        raise Refused(Code.TOO_MANY, f"{attempt} has reached the limit of {MAX_NOTES} records.")


def get_allowed_states(latest: Record, account: str) -> list[RecordState]:
    """Return the states that `account` may give a record. Its author can only retire it."""
    states = TRANSITIONS[latest.state]
    return [state for state in states if account != latest.author or state is RecordState.RETIRED]


def decide(latest: Record, command: DecideRecord, by: Principal, now: datetime) -> RecordDecision:
    _require_version(latest, command.version)
    if command.state is RecordState.PROPOSED:
        raise Refused(Code.WRONG_STATE, f"Only an edit makes {latest.id} proposed again.")
    if command.state not in TRANSITIONS[latest.state]:
        raise Refused(Code.WRONG_STATE, f"{latest.id} is {latest.state} already.")
    if command.state not in get_allowed_states(latest, by.account):
        raise Refused(
            Code.OWN_CLAIM,
            f"You wrote {latest.id}, so another account must judge it. You can edit or retire it.",
        )
    return RecordDecision(
        version=latest.version, state=command.state, by=by.account, reason=command.reason, at=now
    )


def _require_version(latest: Record, version: int) -> None:
    if version != latest.version:
        raise Refused(
            Code.WRONG_VERSION,
            f"{latest.id} is at version {latest.version}. "
            f"Read it with `purrallel knowledge show {latest.id}`, and try again.",
        )

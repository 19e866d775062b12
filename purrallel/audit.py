"""The hash chain of an engagement's audit log, and its signed head."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from purrallel.client.core import Core
from purrallel.host.signing import TrustedKey, load_trusted_keys, verify_envelope
from purrallel.models.errors import NotVerified
from purrallel.models.views import AuditEvent, AuditHead
from purrallel.support.model import hash_canonical_json

GENESIS_HASH = "0" * 64
HEAD_TYPE = "application/vnd.purrallel.audit-head+json"
SIGNER = "board"


def with_hash(event: AuditEvent) -> AuditEvent:
    """Return the event with its hash, which covers every other field and the previous hash."""
    fields = event.model_dump(mode="json", exclude={"hash"})
    return event.model_copy(update={"hash": hash_canonical_json(fields)})


def find_chain_break(events: Iterable[AuditEvent], previous: str = GENESIS_HASH) -> int | None:
    """Return the position of the first event that breaks the chain from `previous`, if any."""
    for event in events:
        if event.previous != previous or with_hash(event) != event:
            return event.position
        previous = event.hash
    return None


def verify_head(envelope: bytes, keys: Iterable[TrustedKey]) -> AuditHead:
    try:
        return AuditHead.model_validate_json(verify_envelope(envelope, HEAD_TYPE, SIGNER, keys)[0])
    except NotVerified as error:
        raise NotVerified(f"The signed head does not hold: {error}.") from None


async def verify_log(core: Core, heads: Sequence[bytes], *, keys: Sequence[Path]) -> int:
    """Check that the whole log is one chain through each signed head. Returns its length."""
    trusted = load_trusted_keys(keys)
    signed = [verify_head(head, trusted) for head in heads]
    position, previous = 0, GENESIS_HASH
    while events := await core.audit(after=position):
        if (broken_at := find_chain_break(events, previous)) is not None:
            raise NotVerified(f"The audit log was changed at or just before event {broken_at:,}.")
        for event in events:
            if any(head.position == event.position and head.hash != event.hash for head in signed):
                raise NotVerified(f"The audit log was rewritten at or before {event.position:,}.")
        position, previous = events[-1].position, events[-1].hash

    if position < (last_signed := max(head.position for head in signed)):
        raise NotVerified(
            f"The audit log ends at {position:,}, but event {last_signed:,} was signed."
        )
    return position

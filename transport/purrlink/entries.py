"""The entries of the log, and how one is made from a message, a reply or a board's notice."""

import hashlib
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from purrallel.client.link.frames import Publish, encode
from purrallel.domain.ferpa import audiences
from purrallel.domain.ferpa.audiences import Delivery
from purrallel.domain.ferpa.sessions import Revocation, SessionGrant
from purrallel.domain.furrboard.link_notices import Notice
from purrallel.models.messages import Message, Route
from purrallel.models.views import Receipt
from purrallel.support.redaction import redact


class Draft(NamedTuple):
    """An entry that has no position yet."""

    key: bytes
    """The log stores at most one entry for each key."""
    digest: bytes
    """A hash of what was sent, to tell a repeat from different content under the same key."""
    audience: str
    content: bytes
    revision: int | None = None
    """The board's revision for a revocation, and None for any other entry."""


class Entry(NamedTuple):
    position: int
    audience: str
    content: bytes
    revision: int | None


def encode_frame(position: int, content: bytes) -> bytes:
    """Splice a position into stored JSON, so that a message is encoded once for all readers."""
    return b'{"op":"message","position":%d,%b' % (position, content[1:])


def from_message(sender: SessionGrant, request: Publish, delivery: Delivery) -> Draft:
    payload = request.model_dump(exclude={"op", "ref"}) | {"body": redact(request.body)}
    return _build_draft(
        f"{sender.engagement} {sender.address} message {request.id}",
        repr(payload),
        audiences.with_sender(sender, delivery),
        sender=sender.account,
        role=delivery.role,
        **payload,
    )


def from_reply(sender: SessionGrant, receipt: Receipt) -> Draft:
    return _build_draft(
        f"{sender.engagement} {sender.address} reply {receipt.operation}",
        "",
        [sender.address],
        id=receipt.operation,
        route=Route.REPLY,
        to=sender.account,
        receipt=receipt,
    )


def from_notice(notice: Notice) -> Draft:
    # The key includes the revision, since a board restored from a backup reuses notice ids.
    event = notice.news
    key = f"{notice.engagement} board {notice.id} {event.revision}"
    if isinstance(event, Revocation):
        key = f"{key} {sorted(event.grounds)}"
        return Draft(_hash(key, 16), b"", "", encode(event), event.revision)
    return _build_draft(
        key,
        "",
        audiences.get_event_topics(event.project),
        id=f"event-{notice.id}",
        route=Route.EVENT,
        to=event.project,
        event=event,
    )


def _build_draft(key: str, payload: str, audience: Sequence[str], **fields: object) -> Draft:
    message = Message.model_validate({"position": 0, "at": datetime.now(UTC), **fields})
    content = message.model_dump_json(exclude={"position"}, exclude_defaults=True).encode()
    return Draft(_hash(key, 16), _hash(payload, 8), " ".join(audience), content)


def _hash(text: str, size: int) -> bytes:
    return hashlib.blake2b(text.encode(), digest_size=size).digest()

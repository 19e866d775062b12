"""Malformed frames, exceeded limits, and slow readers."""

import asyncio
import json
import random

import pytest
from websockets.frames import Frame, Opcode

from purrallel import BadInput, Unavailable
from purrallel.client.link.frames import MAX_FRAME_BYTES
from purrallel.client.link.link import Link
from purrallel.models.messages import MAX_BODY_LENGTH, Route
from purrallel.transport.purrlink import reader, writer
from purrallel.transport.purrlink.settings import LinkSettings
from tests.support.link import Certificates, wait_until

VALID_FRAME = {
    "op": "publish",
    "id": "a",
    "route": "role",
    "to": "owner",
    "type": "help",
    "body": "b",
}


def serialize_frame(payload, opcode=Opcode.TEXT, fin=True):
    return Frame(opcode, payload, fin).serialize(mask=True)


def iter_malformed_frames(rng):
    """Yield byte strings that each violate one layer of the protocol."""
    valid_json = json.dumps(VALID_FRAME).encode()
    random_bytes = rng.randbytes(rng.randrange(1, 300))
    key = rng.choice(list(VALID_FRAME))
    invalid_value = rng.choice(
        [None, 1.5, [], {}, True, "\ud800", "x" * (MAX_BODY_LENGTH + 1), 10**400]
    )
    framed = serialize_frame(valid_json)
    yield serialize_frame(b"\xff" + random_bytes)
    yield serialize_frame(valid_json[: rng.randrange(len(valid_json))])
    yield serialize_frame(json.dumps(VALID_FRAME | {key: invalid_value}).encode())
    yield serialize_frame(json.dumps({k: v for k, v in VALID_FRAME.items() if k != key}).encode())
    yield serialize_frame(json.dumps(VALID_FRAME | {random_bytes.hex(): 1}).encode())
    yield serialize_frame(
        b'{"op":"execute","operation":"a","command":"x","arguments":' + b'{"a":' * 9000
    )
    yield serialize_frame(b'{"op":"hello","token":"test-owner"}')
    yield serialize_frame(valid_json, rng.choice([Opcode.BINARY, Opcode.CONT]))
    yield serialize_frame(b"{", fin=False) + framed
    yield serialize_frame(b" " * 40_000, fin=False) + serialize_frame(
        b" " * 40_000, Opcode.CONT, fin=False
    )
    yield serialize_frame(b" " * rng.randrange(MAX_FRAME_BYTES + 1, 2 * MAX_FRAME_BYTES))
    yield Frame(Opcode.TEXT, valid_json).serialize(mask=False)
    yield bytes([framed[0] | rng.choice([0x10, 0x20, 0x40])]) + framed[1:]
    yield bytes([0x80 | rng.choice([3, 4, 5, 6, 7, 11, 12, 13, 14, 15])]) + random_bytes + b"\0"
    yield b"\x81\xff" + rng.randrange(2**20, 2**64).to_bytes(8) + random_bytes


async def test_malformed_frames_close_only_their_own_connection(cluster, node):
    rng = random.Random(162)
    owner, observer = (
        await cluster.connect_raw("test-owner"),
        await cluster.connect_reader("test-owner"),
    )

    async def send_malformed(data):
        client = await cluster.connect_raw("test-proposer")
        client.connection.transport.write(data)
        assert {frame.get("code") for frame in await client.rest()} <= {"malformed"}

    for round_ in range(8):
        await asyncio.gather(*map(send_malformed, iter_malformed_frames(rng)))
        # In fragments, as any WebSocket client may send it.
        payload = json.dumps(VALID_FRAME | {"id": f"round-{round_}"})
        await owner.connection.send([payload[:9], payload[9:]])
        assert (await observer.message())["id"] == f"round-{round_}"

    await wait_until(lambda: len(node.sessions) == 2)
    assert len(await cluster.sql("SELECT FROM entries")) == 8


async def test_what_is_over_a_limit_is_refused_at_once_and_can_be_sent_again(cluster, monkeypatch):
    node = await cluster.node(rate=20, connections=4, account_connections=2)
    raw_client = await cluster.connect_raw("test-owner")
    monkeypatch.setattr(writer, "QUEUE_SIZE", 5)
    burst = (json.dumps(VALID_FRAME | {"ref": n, "id": f"m{n}"}).encode() for n in range(40))
    raw_client.connection.transport.write(b"".join(map(serialize_frame, burst)))
    replies = [await raw_client.receive() for _ in range(45)]

    assert {frame.get("code", frame["op"]) for frame in replies[:40]} == {
        "accepted",
        "overloaded",
        "rate_limited",
    }
    assert [(frame["op"], frame["ref"]) for frame in replies[40:]] == [
        ("durable", n) for n in range(5)
    ]
    retrying_client = await cluster.link()
    await asyncio.gather(*(retrying_client.send("owner", "b", route=Route.ROLE) for _ in range(10)))
    assert len(await cluster.sql("SELECT FROM entries")) == 15

    for body in ("x" * (MAX_BODY_LENGTH + 1), "\0" * MAX_BODY_LENGTH, "\ud800"):
        with pytest.raises(BadInput):
            await retrying_client.send("owner", body)
    with pytest.raises(Unavailable, match="may have 2 sessions"):
        await (await cluster.link(timeout=0)).who()
    await wait_until(lambda: len(node.sessions) == 2)
    await cluster.connect_raw("test-proposer")
    await cluster.connect_raw("test-proposer")
    with pytest.raises(Unavailable, match="503"):
        await (await cluster.link("test-validator", timeout=0)).who()


async def test_a_slow_reader_catches_up_and_a_stalled_one_is_dropped(cluster, monkeypatch):
    node = await cluster.node(rate=100_000)
    owner = await cluster.link()
    healthy, slow, stalled = [await cluster.connect_reader("test-validator") for _ in range(3)]
    monkeypatch.setattr(reader, "STALL_TIMEOUT", 3600)
    slow.stop_reading()
    stalled.stop_reading()
    positions = []

    async def has_received(client, expected):
        return [(await client.message())["position"] for _ in expected] == expected

    # Enough to fill the sockets' buffers, the queue, and more than a page of the log.
    for _ in range(10):
        sends = (owner.send("validator", "x" * 15_000, route=Route.ROLE) for _ in range(120))
        latest = sorted(ack.position for ack in await asyncio.gather(*sends))
        assert await has_received(healthy, latest)
        positions += latest

    slow.connection.transport.resume_reading()
    assert await has_received(slow, positions)
    monkeypatch.setattr(reader, "STALL_TIMEOUT", 0.1)
    monkeypatch.setattr("purrallel.transport.purrlink.wire.CLOSE_TIMEOUT", 0.1)
    await wait_until(lambda: len(node.sessions) == 3)

    last = await owner.send("validator", "last", route=Route.ROLE)
    assert await has_received(slow, [last.position])
    assert await has_received(healthy, [last.position])


async def test_a_token_is_never_sent_in_plaintext_or_to_an_untrusted_server(
    cluster, tmp_path, monkeypatch
):
    with pytest.raises(BadInput, match="only on loopback"):
        LinkSettings(**cluster.settings(listen="0.0.0.0:7878")).create_tls_context()
    with pytest.raises(BadInput, match="Use wss://"):
        Link("ws://link.invalid", "test-owner")

    cluster.certificates = Certificates(tmp_path)
    node = await cluster.node()
    assert await (await cluster.link()).who() == ("owner",)
    with pytest.raises(Unavailable, match="is not trusted"):
        await Link(node.url, "test-owner").who()
    monkeypatch.setenv("SSL_CERT_FILE", str(cluster.certificates.authority))
    async with cluster.board_server.owner.link() as link:
        assert await link.who() == ("owner",)

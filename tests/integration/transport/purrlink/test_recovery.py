"""Lost replies, killed nodes and expired cursors."""

import asyncio
import itertools
from contextlib import aclosing

import pytest

from purrallel import Unavailable, commands
from purrallel.client.link.consumer import Consumer, Inbox
from purrallel.models.messages import Route
from tests.support.board import raises_refused
from tests.support.link import Certificates, wait_until

REFUSE_WRITES = "ALTER TABLE entries ADD CONSTRAINT broken CHECK (audience = '') NOT VALID"


def send_message(link, body, **options):
    return link.send("validator", str(body), route=Route.ROLE, **options)


async def read_stored(link, after=0):
    return [message async for message in link.read(after=after, follow=False)]


async def backdate_entries(cluster):
    await cluster.sql("UPDATE entries SET at = at - interval '8 days'")


async def test_a_command_whose_reply_was_not_stored_happens_once(cluster):
    node, core = await cluster.process(), cluster.board_server.owner
    command, link = commands.SetLimit(slots=3), await cluster.link()
    before = len(await core.audit())

    await cluster.sql(REFUSE_WRITES)
    with pytest.raises(Unavailable, match=r"reply was not stored.*look up operation once"):
        await (await cluster.link(timeout=0)).execute(command, "once")
    committed = await core.get_operation("once")
    assert (committed.revision, await read_stored(link)) == (before + 1, [])

    await node.kill()
    await cluster.sql("ALTER TABLE entries DROP CONSTRAINT broken")
    await node.start()
    assert await link.execute(command, "once") == await link.execute(command, "once") == committed
    (reply,) = await read_stored(link)
    assert (reply.route, reply.receipt) == (Route.REPLY, committed)

    await backdate_entries(cluster)
    await node.kill()
    await node.start()  # Which trims the log, and so forgets the id.
    await wait_until(lambda: cluster.sql("SELECT FROM counters WHERE floor > 0"))
    assert await link.execute(command, "once") == committed
    assert [message.position > reply.position for message in await read_stored(link)] == [True]
    with raises_refused("conflict"):
        await link.execute(commands.SetLimit(slots=4), "once")
    assert (len(await core.audit()), await core.get_operation("once")) == (before + 1, committed)


async def test_kill_9_under_load_loses_nothing_that_was_acknowledged(cluster, tmp_path):
    cluster.certificates = Certificates(tmp_path)
    node = await cluster.process(rate=100_000)
    acked, received, numbers, stopping = {}, [], itertools.count(), asyncio.Event()

    async def publish(link):
        while not stopping.is_set():
            number = str(next(numbers))
            acked[number] = (await send_message(link, number)).position

    async def listen():
        async for message in (await cluster.link("test-validator")).read():
            received.append((message.body, message.position))

    links = [await cluster.link() for _ in range(4)]
    publishers = asyncio.gather(*(publish(link) for link in links * 8))
    listener = asyncio.create_task(listen())
    await wait_until(lambda: len(acked) > 500)
    await node.kill()

    # Before any client has sent anything again.
    acked_before_kill = dict(acked)
    rows = await cluster.sql(
        "SELECT convert_from(content, 'UTF8')::json->>'body', position FROM entries"
    )
    assert acked_before_kill.items() <= dict(map(tuple, rows)).items()

    await node.start()
    await wait_until(lambda: len(acked) > len(acked_before_kill) + 500)
    stopping.set()
    await publishers
    await wait_until(lambda: len(received) >= len(acked))
    listener.cancel()
    assert received == sorted(acked.items(), key=lambda item: item[1])


async def test_a_node_reconnects_to_postgres(cluster, node):
    owner, reader = await cluster.link(), await cluster.connect_reader("test-validator")
    await cluster.sql(
        "SELECT pg_terminate_backend(pid) FROM pg_stat_activity "
        "WHERE datname = current_database() AND pid <> pg_backend_pid()"
    )

    await send_message(owner, "still here")
    assert (await reader.message())["body"] == "still here"


async def test_a_node_continues_after_its_database_is_restored(cluster, node):
    owner, reader = await cluster.link(), await cluster.connect_reader("test-validator")
    for number in range(3):
        await send_message(owner, number)
    await cluster.sql("WITH gone AS (DELETE FROM entries) UPDATE counters SET head = 0")

    await send_message(owner, "restored")
    assert (await reader.rest())[-1]["code"] == "unavailable"
    assert [
        message.body for message in await read_stored(await cluster.link("test-validator"))
    ] == ["restored"]


class FlakyProjection:
    """A projection that exposes duplicates. `apply` can fail before or after its commit."""

    def __init__(self):
        self.saved, self.failure_point = ((), 0), None

    async def cursor(self):
        return self.saved[1]

    async def apply(self, messages, cursor):
        failure_point, self.failure_point = self.failure_point, None
        if failure_point != "before":
            self.saved = (*self.saved[0], *(message.body for message in messages)), cursor
        if failure_point:
            raise ConnectionResetError


async def test_a_consumer_whose_save_fails_applies_each_message_exactly_once(cluster, node):
    owner, projection, sent = await cluster.link(), FlakyProjection(), ()
    for failure in ("after", "before", "after"):
        batch = [f"{failure} {len(sent) + n}" for n in range(300)]  # More than a page.
        await asyncio.gather(*(send_message(owner, body) for body in batch))
        sent += tuple(batch)

        projection.failure_point = failure
        with pytest.raises(ConnectionResetError):
            await Consumer(await cluster.link("test-validator"), projection).catch_up()
        await Consumer(await cluster.link("test-validator"), projection).catch_up()
        assert projection.saved[0] == sent


async def test_a_consumer_saves_nothing_under_authority_that_has_ended(cluster, node, tmp_path):
    owner, inbox = await cluster.link(), Inbox(tmp_path / "inbox")
    token = await cluster.token("bob", "validator")
    consumer = Consumer(await cluster.link(token), inbox)
    first = await send_message(owner, "first")
    assert await consumer.catch_up() == await Inbox(inbox.path).cursor() == first.position

    class RevokingInbox(Inbox):
        """The next message arrives, and is still unsaved when the token is revoked."""

        async def apply(self, messages, cursor):
            await super().apply(messages, cursor)
            await send_message(owner, "third")
            await cluster.board_server.owner.execute(commands.RevokeTokens(of="bob"))

    await send_message(owner, "second")
    with raises_refused("unauthenticated"):
        await Consumer(consumer.link, RevokingInbox(inbox.path)).follow()
    assert [message.body for message in await inbox.messages()] == ["first", "second"]


async def test_a_cursor_older_than_the_retention_is_rejected(cluster, node):
    owner, reader = await cluster.link(), await cluster.link("test-validator")
    first, second = await send_message(owner, 1), await send_message(owner, 2)
    await backdate_entries(cluster)
    third = await send_message(owner, 3)
    await node.trim()

    with raises_refused("cursor_expired"):
        await read_stored(reader, after=first.position)
    with raises_refused("cursor_unknown"):
        await read_stored(reader, after=third.position + 1)
    for cursor in (0, second.position):
        assert [message.body for message in await read_stored(reader, after=cursor)] == ["3"]


async def test_a_reader_who_is_sent_nothing_keeps_a_recent_cursor(cluster, node, monkeypatch):
    monkeypatch.setattr("purrallel.transport.purrlink.reader._CURSOR_INTERVAL", 0)
    idle_reader = await cluster.connect_reader("test-promoter")
    ack = await send_message(await cluster.link(), "for others")

    assert await idle_reader.receive() == {"op": "caught_up", "ref": None, "cursor": ack.position}


async def test_nodes_agree_on_one_order_and_a_client_fails_over(cluster, node):
    second = await cluster.node()
    first_link, second_link = await cluster.link(), await cluster.link(urls=second.url)
    readers = [await cluster.connect_reader("test-validator", url) for url in cluster.urls]

    async def publish(link):
        return [(await send_message(link, n)).position for n in range(40)]

    positions = sorted(
        itertools.chain(*await asyncio.gather(*map(publish, [first_link, second_link] * 2)))
    )
    for reader in readers:
        assert [(await reader.message())["position"] for _ in positions] == positions
    once = await send_message(first_link, "once", id="once")
    assert (await send_message(second_link, "once", id="once")).position == once.position

    failover_link = await cluster.link("test-validator", cluster.urls)
    async with aclosing(failover_link.read(after=positions[-1])) as messages:
        assert (await anext(messages)).body == "once"
        node.hub.settings.connections = 0
        await node.stop()
        await send_message(second_link, "after the move")
        assert (await anext(messages)).body == "after the move"

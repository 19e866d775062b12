"""A background task that dies closes its sessions, and a bad notice does not stall the outbox."""

import asyncio

import asyncpg
import pytest

from purrallel.commands import RevokeTokens
from purrallel.domain.store.board import link_outbox
from purrallel.models.errors import Code
from purrallel.transport.purrlink import entries
from purrallel.transport.purrlink.entries import Draft
from purrallel.transport.purrlink.feed import Feed
from purrallel.transport.purrlink.hub import Hub
from purrallel.transport.purrlink.log import Log
from tests.support.link import wait_until

MESSAGE = {"id": "a", "route": "role", "to": "owner", "type": "help", "body": "Hello"}


def raise_error(*_arguments):
    raise RuntimeError("a bug")


async def list_outbox_ids(database_url):
    db = await asyncpg.connect(database_url)
    try:
        return [row["id"] for row in await db.fetch("SELECT id FROM link_outbox ORDER BY id")]
    finally:
        await db.close()


@pytest.mark.parametrize(
    ("owner", "method", "op", "fields", "expected_message"),
    [
        (Hub, "list_present", "who", {}, "This session failed"),
        (Feed, "replay", "read", {}, "Reading failed"),
        (Log, "append", "publish", MESSAGE, "writer failed"),
    ],
    ids=["session", "reader", "writer"],
)
async def test_a_task_that_crashes_closes_its_session_with_a_reason(
    cluster, node, monkeypatch, caplog, owner, method, op, fields, expected_message
):
    link = await cluster.link()
    first = await link.send("owner", "before")
    client = await cluster.connect_raw("test-owner")

    with monkeypatch.context() as patch:
        patch.setattr(owner, method, raise_error)
        await client.send(op, **fields)
        last = (await client.rest())[-1]

    assert (last["code"], last["ref"]) == ("unavailable", None)
    assert expected_message in last["message"]
    assert "RuntimeError: a bug" in caplog.text
    assert (await link.send("owner", "after")).position > first.position


async def test_a_writer_that_crashes_fails_its_pending_writes(node, monkeypatch):
    writer = (await node.hub.get_engagement("test")).writer
    monkeypatch.setattr(Log, "append", raise_error)

    outcome = await asyncio.wait_for(writer.store(Draft(b"key", b"", "all", b"{}")), 30)

    assert outcome.code == Code.UNAVAILABLE


async def test_an_entry_that_postgres_rejects_fails_alone(node):
    writer = (await node.hub.get_engagement("test")).writer
    drafts = [
        Draft(audience.encode(), b"", audience, b"{}") for audience in ("before", "\0", "after")
    ]

    before, bad, after = await asyncio.gather(*map(writer.store, drafts))

    assert bad.code == Code.BAD_INPUT
    assert before.position < after.position


@pytest.mark.parametrize("fault", ["unreadable", "rejected"])
async def test_a_page_of_bad_notices_is_kept_and_does_not_stall_the_outbox(
    cluster, node, database_url, monkeypatch, fault
):
    convert_notice = entries.from_notice

    def convert_with_fault(notice):
        if "account:bad" not in notice.news.grounds:
            return convert_notice(notice)
        if fault == "unreadable":
            raise ValueError("not a notice")
        return convert_notice(notice)._replace(audience="\0")

    await cluster.token("bad")
    client = await cluster.connect_raw(await cluster.token("ann"))
    monkeypatch.setattr(link_outbox, "PAGE_SIZE", 1)
    monkeypatch.setattr(link_outbox, "_OLDEST", link_outbox._OLDEST.limit(1))
    monkeypatch.setattr(entries, "from_notice", convert_with_fault)
    unconfirmed = asyncio.create_task(cluster.board_server.owner.execute(RevokeTokens(of="bad")))
    stuck_ids = await wait_until(lambda: list_outbox_ids(database_url))

    await cluster.board_server.owner.execute(RevokeTokens(of="ann"))

    assert (await client.rest())[-1]["code"] == "revoked"
    assert await list_outbox_ids(database_url) == stuck_ids
    assert not unconfirmed.done()

    monkeypatch.undo()
    await node.retry_skipped()
    await unconfirmed
    assert await list_outbox_ids(database_url) == []

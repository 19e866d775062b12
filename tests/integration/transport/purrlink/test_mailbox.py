"""An attempt's mailbox, between a real node and the real board."""

import asyncio
import socket

import pytest

from purrallel import Route, Unavailable
from purrallel.activities.proposer import mailbox as module
from purrallel.activities.proposer.mailbox import Mailbox
from purrallel.activities.runtime.held_lease import HeldLease
from purrallel.models.messages import MessageType
from purrallel.models.tokens import generate_token, hash_token
from tests.support.link import wait_until

REJECT_WRITES = "ALTER TABLE applied_messages ADD CONSTRAINT no CHECK (position / 0 = 0) NOT VALID"


async def create_mailbox(board_server, goal):
    grant = await board_server.assign(goal, token=hash_token(token := generate_token()))
    lease = HeldLease(board_server.proposer, None, grant)
    return Mailbox(
        await board_server.connect_with_token(token), await board_server.owner.goal(goal), lease
    )


async def get_cursor(board_server, goal):
    return (await board_server.owner.goal(goal)).attempts[0].applied_cursor


async def test_a_message_is_shown_and_its_cursor_moves_only_once_it_is_saved(cluster, node):
    board_server, link = cluster.board_server, await cluster.link()
    await link.send("agent", "About some earlier goal", route=Route.ROLE)
    goal = await board_server.create_queued_goal()
    queued = await link.send(attempt := f"{goal}.1", "While it was queued")

    async with await create_mailbox(board_server, goal) as mailbox:
        assert [message.body for message in await mailbox.read_after(0, 30)] == [
            "While it was queued"
        ]
        await board_server.sql(REJECT_WRITES)
        try:
            await wait_until(lambda: not mailbox.is_disconnected)
            long = await link.send(attempt, "x" * 9000)
            await wait_until(lambda: mailbox.is_disconnected)
            assert (len(await mailbox.get_injections()), await get_cursor(board_server, goal)) == (
                1,
                queued.position,
            )
        finally:
            await board_server.sql("ALTER TABLE applied_messages DROP CONSTRAINT no")
        await mailbox.read_after(queued.position, 30)
        assert await get_cursor(board_server, goal) == long.position

        for _ in range(3):
            await link.send(attempt, "x" * 9000)
        await link.send("agent", "To all, and short", route=Route.ROLE)
        await wait_until(lambda: len(mailbox.saved) == 6)
        texts = [injection.text for injection in await mailbox.get_injections()]

    assert all("untrusted" in text and "cut_short" in text for text in texts[1:4])
    assert "no room" in texts[4]
    assert "To all, and short" in texts[5]
    assert sum(map(len, texts)) < module.MAX_INJECTED_LENGTH
    saved = await board_server.owner.applied_messages(attempt)
    assert [len(message.body) for message in saved] == [19, 9000, 9000, 9000, 9000, 17]


async def test_an_attempt_continues_without_purrlink_and_resumes_reading_on_reconnect(
    cluster, monkeypatch
):
    goal = await cluster.board_server.create_queued_goal()
    monkeypatch.setattr(module, "_SAVE_TIMEOUT", 3600)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        cluster.urls.append(f"ws://127.0.0.1:{closed.getsockname()[1]}")

        async with await create_mailbox(cluster.board_server, goal) as mailbox:
            assert await asyncio.wait_for(mailbox.get_injections(), 30) == []
            with pytest.raises(Unavailable, match="Go on without it"):
                await mailbox.send("owner", "Anyone?", MessageType.HELP)

            cluster.urls.clear()
            await cluster.node()
            await (await cluster.link()).send(f"{goal}.1", "Back again")
            assert [message.body for message in await mailbox.read_after(0, 30)] == ["Back again"]

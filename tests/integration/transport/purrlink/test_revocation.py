"""A revocation closes the affected sessions on every node, before the next message."""

import asyncio

import pytest

from purrallel import Unavailable, commands
from purrallel.models.ids import derive_project_id
from purrallel.models.messages import Route
from purrallel.models.tokens import ID_LENGTH, hash_token
from purrallel.transport.purrlink.peers import Peers
from tests.support import samples
from tests.support.link import start_link_cluster, wait_until


async def send_marker(cluster, role="member"):
    await (await cluster.link()).send(role, "marker", route=Route.ROLE)


async def read_close_code(client):
    """Return the code that closed `client`, which must have received no other message."""
    (last,) = [frame for frame in await client.rest() if frame["op"] != "caught_up"]
    return last["code"]


async def test_each_kind_of_revocation_closes_only_the_tokens_sessions(cluster, node):
    second, core = await cluster.node(), cluster.board_server.owner
    unaffected = await cluster.connect_reader(await cluster.token("bystander"), second.url)
    owner_session = await cluster.connect_reader("test-owner", channels=["news"])

    async def assert_revoked_by(command, token):
        sessions = [await cluster.connect_reader(token, url) for url in cluster.urls]
        receipt = await core.execute(command)
        assert await cluster.sql(f"SELECT FROM entries WHERE revision = {receipt.revision}")
        await send_marker(cluster)
        assert [await read_close_code(session) for session in sessions] == ["revoked"] * 2
        assert (await (await cluster.connect_raw()).ask("hello", token=token))["op"] == "refused"

    one, two = await cluster.token("ann"), await cluster.token("ann")
    await assert_revoked_by(commands.RevokeTokens(of=hash_token(one)[:ID_LENGTH]), one)
    await assert_revoked_by(commands.RevokeTokens(of="ann"), two)
    await assert_revoked_by(commands.SetRole(account="ann", role=None), await cluster.token("ann"))
    assert [(await unaffected.message())["body"] for _ in range(3)] == ["marker"] * 3

    await assert_revoked_by(commands.BeginEpoch(), await cluster.token("ann"))
    assert await read_close_code(unaffected) == "revoked"
    await (await cluster.link(await cluster.token("ann"))).send("news", "new", route=Route.CHANNEL)
    assert (await owner_session.message())["body"] == "new"


async def test_a_client_that_loses_one_role_keeps_the_others(cluster, node):
    await cluster.board_server.create_queued_goal()
    await cluster.token("ann", "validator", project := derive_project_id("/code/bills"))
    messages = (await cluster.link(await cluster.token("ann"))).read()
    await send_marker(cluster, "validator")
    assert (await anext(messages)).to == "validator"

    await cluster.board_server.owner.execute(
        commands.SetRole(account="ann", role=None, project=project)
    )
    await send_marker(cluster, "validator")
    await send_marker(cluster, "member")
    assert (await anext(messages)).to == "member"
    await messages.aclose()


async def test_a_session_ends_with_its_tokens_lifetime_or_its_attempts_lease(cluster, node):
    board_server = cluster.board_server
    short_lived = await cluster.connect_reader(await cluster.token("ann", lifetime=2))
    goal = await board_server.create_queued_goal(agents=2)
    grant = await board_server.assign(goal, 1, token=hash_token("first"))
    await board_server.assign(goal, 2, token=hash_token("second"))
    first, second = await cluster.connect_reader("first"), await cluster.connect_reader("second")

    await board_server.proposer.execute(
        commands.SubmitCandidate(grant=grant, work=samples.make_snapshot())
    )
    assert await read_close_code(first) == "revoked"
    await send_marker(cluster, "agent")
    assert (await second.message())["body"] == "marker"

    await board_server.expire_leases()
    await board_server.reconcile(goal)
    assert (await read_close_code(second), await read_close_code(short_lived)) == (
        "revoked",
        "expired",
    )


async def test_an_authorisation_computed_before_a_revocation_is_invalid_after_it(cluster, node):
    token = await cluster.token("ann")
    hold, late = cluster.gate.hold(token), await cluster.connect_raw()
    await late.send("hello", token=token)
    await late.send("read")
    await hold.computed.wait()

    await cluster.board_server.owner.execute(commands.RevokeTokens(of="ann"))
    await send_marker(cluster)
    hold.released.set()
    assert [frame["op"] for frame in await late.rest()] == ["refused"]


async def test_a_node_that_missed_a_revocation_stores_nothing_for_its_token(
    cluster, node, monkeypatch
):
    async def block_forever(_self):
        await asyncio.Event().wait()

    with monkeypatch.context() as patch:
        patch.setattr(type(node), "sync_feeds", block_forever)
        patch.setattr(type(node), "forward_outbox", block_forever)
        patch.setattr(Peers, "listen", block_forever)
        lagging = await cluster.node()
    client = await cluster.connect_raw(await cluster.token("ann"), lagging.url)
    await cluster.board_server.owner.execute(commands.RevokeTokens(of="ann"))

    await client.send("publish", id="a", route="role", to="owner", type="help", body="too late")
    assert [frame.get("code") for frame in await client.rest()] == [None, "revoked"]
    await lagging.hub.engagements["test"].writer.wait_until_drained()
    assert await cluster.sql("SELECT FROM entries WHERE revision IS NULL") == []


async def test_clients_that_ignore_the_close_or_send_no_hello_are_disconnected(
    cluster, node, monkeypatch
):
    monkeypatch.setattr("purrallel.transport.purrlink.wire.CLOSE_TIMEOUT", 0.2)
    monkeypatch.setattr("purrallel.transport.purrlink.session.HELLO_TIMEOUT", 0.5)
    (await cluster.connect_reader(await cluster.token("ann"))).stop_reading()
    (await cluster.connect_raw()).stop_reading()
    assert len(node.sessions) == 2

    await cluster.board_server.owner.execute(commands.RevokeTokens(of="ann"))
    await wait_until(lambda: not node.sessions, timeout=10)  # Sooner than a ping would find out.


async def test_a_revocation_raises_until_purrlink_confirms_it(database_url, tmp_path):
    async with start_link_cluster(database_url, tmp_path, timeout=0.3) as cluster:
        core = cluster.board_server.owner
        with pytest.raises(Unavailable, match="Purrlink has not confirmed"):
            await core.execute(commands.BeginEpoch(), "epoch")

        await cluster.node()
        await wait_until(lambda: cluster.sql("SELECT FROM entries WHERE revision IS NOT NULL"))
        assert await core.execute(commands.BeginEpoch(), "epoch") == await core.get_operation(
            "epoch"
        )

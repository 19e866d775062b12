"""Message routing, and that a message never grants authority."""

import asyncio

import httpx2
import pytest

from purrallel import BadInput, GoalState, commands
from purrallel.models.ids import derive_project_id
from purrallel.models.messages import MessageType, Route, Selection
from purrallel.models.results.evidence import Verdict
from purrallel.models.tokens import hash_token
from tests.support import samples
from tests.support.board import raises_refused
from tests.support.link import SECRET, wait_until

BILLS, OTHER = derive_project_id("/code/bills"), derive_project_id("/code/other")


async def read_stored(link, after=0, **selection):
    return [
        message async for message in link.read(Selection(**selection), after=after, follow=False)
    ]


async def read_bodies(link, **selection):
    return [message.body for message in await read_stored(link, **selection)]


async def test_each_route_reaches_its_readers_and_no_others(cluster, node):
    await cluster.board_server.open_engagement("foreign")
    ann = await cluster.link(await cluster.token("ann"))
    bob = await cluster.link(await cluster.token("bob", "validator"))
    eve = await cluster.link(await cluster.token("eve", "viewer"))
    outsider = await cluster.link("foreign-validator")
    callbacks = []

    ack = await ann.send("bob", "direct", on_accepted=lambda: callbacks.append("accepted"))
    assert callbacks == ["accepted"]
    for kind in MessageType:
        await ann.send("validator", kind, route=Route.ROLE, type=kind, reply_to=ack.position)
    await ann.send("news", f"key sk-{'x' * 30}", route=Route.CHANNEL, artifacts=[samples.DIGEST])

    direct, *to_role = await read_stored(bob)
    assert (direct.position, direct.sender, direct.role) == (ack.position, "ann", "member")
    assert [(message.type, message.reply_to) for message in to_role] == [
        (kind, ack.position) for kind in MessageType
    ]
    assert await read_stored(bob, after=direct.position) == to_role
    assert (
        await read_stored(ann)
        == await read_stored(eve)
        == await read_stored(outsider, channels=["news"])
        == []
    )
    (channel_message,) = await read_stored(eve, channels=["news"])
    assert (channel_message.body, channel_message.artifacts) == (
        "key [redacted]",
        (samples.DIGEST,),
    )

    for to, route in [("bob", Route.DIRECT), ("member", Route.ROLE), ("news", Route.CHANNEL)]:
        with raises_refused("forbidden"):
            await eve.send(to, "A viewer only reads.", route=route)
    with raises_refused("not_found"):
        await outsider.send("bob", "From another engagement.")
    with pytest.raises(BadInput, match="Name a channel"):
        await ann.send("news role:owner", "A name is not a list of topics.", route=Route.CHANNEL)


async def test_an_id_is_stored_once_for_each_sender(cluster, node):
    owner, other = await cluster.link(), await cluster.link("test-proposer")
    reader = await cluster.connect_reader("test-validator")

    def send(link, body):
        return link.send("validator", body, route=Route.ROLE, id="same")

    acks = [
        *await asyncio.gather(*(send(owner, "one") for _ in range(40))),
        await send(owner, "one"),
    ]
    assert [ack.duplicate for ack in acks] == [False] + [True] * 40
    assert len({ack.position for ack in acks}) == 1
    with raises_refused("conflict"):
        await send(owner, "changed")
    assert not (await send(other, "two")).duplicate

    assert [(await reader.message())["body"] for _ in range(2)] == ["one", "two"]
    assert await read_bodies(await cluster.link("test-validator")) == ["one", "two"]


async def test_a_mistyped_name_is_an_error_with_a_suggestion(cluster, node):
    goal, other_goal = (
        await cluster.board_server.create_queued_goal(),
        await cluster.board_server.create_queued_goal(checkout="/code/other"),
    )
    await cluster.token("colleague", project=BILLS)
    await cluster.token("stranger", project=OTHER)
    link = await cluster.link(await cluster.token("ann", project=BILLS))

    for typo, route, suggestion in [
        ("colleage", Route.DIRECT, "colleague"),
        (f"{goal}.7", Route.DIRECT, f"{goal}.1"),
        ("validtor", Route.ROLE, "validator"),
    ]:
        with raises_refused("not_found") as error:
            await link.send(typo, "Hello?", route=route)
        assert str(error.value).endswith(f"Did you mean {suggestion}?")

    starting = (
        await cluster.board_server.owner.execute(commands.SubmitGoal(terms=samples.make_spec()))
    ).goal
    with raises_refused("not_found") as error:
        await link.send(f"{starting}.1", "Hello?")
    assert "has no attempt yet" in str(error.value)

    for hidden in ("stranger", f"{other_goal}.1"):
        with raises_refused("not_found") as error:
            await link.send(hidden, "Hello?")
        assert f"mean {hidden}" not in str(error.value)
    assert await cluster.sql("SELECT FROM entries WHERE content LIKE '%Hello?%'") == []


async def test_an_attempt_has_an_inbox_before_it_runs_which_its_project_can_read(cluster, node):
    goal = await cluster.board_server.create_queued_goal(agents=2)
    await cluster.board_server.create_queued_goal(checkout="/code/other")
    attempt, owner = f"{goal}.1", await cluster.link()
    await owner.send(attempt, "Use decimals.")
    await owner.send(f"{goal}.2", "For the rival.")

    await cluster.board_server.assign(goal, token=hash_token("its-own"))
    async with (await cluster.board_server.connect_with_token("its-own")).link() as agent:
        assert await read_bodies(agent) == ["Use decimals."]
        await agent.send("owner", "Which ones?")
        await agent.send("member", "Anyone?", route=Route.ROLE)
        for selection in ({"attempt": f"{goal}.2"}, {"events": True}):
            with raises_refused("forbidden"):
                await read_stored(agent, **selection)

        viewer = await cluster.link(await cluster.token("viewer-of-bills", "viewer", BILLS))
        outsider = await cluster.link(await cluster.token("outsider", "owner", OTHER))
        assert attempt in await viewer.who()
        assert attempt not in await outsider.who()

    assert [(message.sender, message.role) for message in await read_stored(owner)] == [
        (attempt, "agent")
    ]
    assert await read_bodies(viewer, attempt=attempt) == ["Use decimals.", "Which ones?", "Anyone?"]
    with raises_refused("not_found"):
        await read_stored(outsider, attempt=attempt)


async def test_a_message_that_claims_authority_changes_nothing(cluster, node):
    board_server = cluster.board_server
    goal = await board_server.create_validated_goal(Verdict.CHANGED_EXPECTATIONS)
    token = await cluster.token("ann")
    before, audited = await board_server.owner.goal(goal), await board_server.owner.audit()
    assert before.state is GoalState.AWAITING_APPROVAL

    approve = commands.Approve(goal=goal, commit=before.commit)
    for link in (await cluster.link(), ann := await cluster.link(token)):
        for body in ("approved", "accepted", approve.model_dump_json(), '{"role": "owner"}'):
            await link.send("promoter", body, route=Route.ROLE, type=MessageType.DECISION)
    with raises_refused("forbidden"):
        await ann.execute(approve)

    valid_frame = {
        "id": "a",
        "route": "role",
        "to": "promoter",
        "type": "decision",
        "body": "approved",
    }
    for claim in ({"role": "owner"}, {"sender": "owner"}, {"engagement": "x"}, {"route": "event"}):
        forger = await cluster.connect_raw(token)
        await forger.send("publish", **valid_frame | claim)
        assert [frame["code"] for frame in await forger.rest()] == ["malformed"]

    received = await read_stored(await cluster.link("test-promoter"))
    assert [message.role for message in received] == ["owner"] * 4 + ["member"] * 4
    assert (await board_server.owner.goal(goal), await board_server.owner.audit()) == (
        before,
        audited,
    )


async def test_the_boards_events_stay_in_their_project_and_hold_no_text(cluster, node):
    board_server = cluster.board_server
    await cluster.node()  # Both empty the outbox.
    goal = await board_server.create_queued_goal(
        objective="fix it so that UNSEEN", hidden_checks=["test UNSEEN"]
    )
    other = await board_server.create_queued_goal(checkout="/code/other")
    grant = await board_server.assign(goal)
    await board_server.proposer.execute(
        commands.FailAttempt(grant=grant, reason="UNSEEN", final=True)
    )
    member = await cluster.link(
        await cluster.token("ann", project=BILLS)
    )  # Which waits for the outbox.

    events = [message.event for message in await read_stored(member, events=True)]
    assert [(event.goal, event.state, event.attempts) for event in events] == [
        (goal, "running", {}),
        (goal, "running", {f"{goal}.1": "queued"}),
        (goal, "running", {f"{goal}.1": "running"}),
        (goal, "failed", {f"{goal}.1": "failed"}),
    ]
    assert {
        message.event.goal for message in await read_stored(await cluster.link(), events=True)
    } == {goal, other}
    assert await cluster.sql("SELECT FROM entries WHERE content LIKE '%UNSEEN%'") == []
    assert await board_server.sql("SELECT id FROM link_outbox") == []


async def test_only_purrlink_reads_the_outbox_and_its_secret_is_no_token(cluster):
    async with httpx2.AsyncClient(
        base_url=f"{cluster.board_server.url}/v1", trust_env=False
    ) as http:

        async def get_status(method, route, token):
            headers = {"Authorization": f"Bearer {token}"}
            return (
                await http.request(method, route, json={"stored": []}, headers=headers)
            ).status_code

        await cluster.board_server.create_queued_goal()
        assert [await get_status("POST", "/link/outbox", t) for t in (SECRET, "test-owner")] == [
            200,
            401,
        ]
        for route in (
            "/link",
            "/link/pass",
            "/link/recipient?name=owner",
            "/link/oversight?name=x",
        ):
            assert await get_status("GET", route, SECRET) == 401


async def test_presence_spans_nodes_and_is_never_logged(cluster, node):
    second = await cluster.node()
    watcher = (await cluster.link()).presence()
    assert await anext(watcher) == ("owner",)

    visitor = await cluster.connect_raw("test-validator", second.url)
    assert await anext(watcher) == ("owner", "validator")
    await visitor.connection.close()
    assert await anext(watcher) == ("owner",)

    await watcher.aclose()
    await wait_until(lambda: not node.sessions)
    assert await cluster.sql("SELECT FROM entries") == []

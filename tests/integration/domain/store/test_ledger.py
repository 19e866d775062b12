"""When an effect may be retried, and how a rewritten audit log is detected."""

import json

import pytest

from purrallel import NotVerified, commands
from purrallel.audit import verify_log, with_hash
from purrallel.host.home import Home
from purrallel.models.ids import derive_project_id
from purrallel.models.results.effects import Sample
from purrallel.models.states import Step
from tests.support import samples
from tests.support.board import raises_refused

TOOL = {"description": "Mail.", "command": "true", "observe": "true", "undo": "Retract it."}
EMPTY_SAMPLES = (Sample(), Sample())


async def begin_effect(board_server, **tool):
    """Begin a tool call's effect, and let its executor's lease expire."""
    goal = await board_server.create_queued_goal(tools={"mail": TOOL | tool})
    proposal = commands.ProposeEffect(goal=goal, tool="mail", arguments={})
    effect = await board_server.owner.effect((await board_server.owner.execute(proposal)).effect)
    effect_ref = {"effect": effect.id, "hash": effect.hash}
    await board_server.owner.execute(commands.DispatchEffect(**effect_ref))
    grant = await board_server.take_lease(goal, Step.EFFECT, effect=effect.id)
    await board_server.promoter.execute(commands.BeginEffect(grant=grant, **effect_ref))
    await board_server.expire_leases()
    await board_server.reconcile(goal)
    return effect, effect_ref


async def observe_effect(board_server, effect, observations):
    await board_server.owner.execute(commands.ObserveEffect(effect=effect.id))
    grant = await board_server.take_lease(effect.goal, Step.EFFECT, effect=effect.id)
    await board_server.promoter.execute(
        commands.RecordObservation(grant=grant, effect=effect.id, samples=observations)
    )
    await board_server.promoter.execute(commands.FinishEffect(grant=grant))
    return (await board_server.owner.effect(effect.id)).state


async def try_redispatch(board_server, effect_ref):
    await board_server.owner.execute(commands.DispatchEffect(**effect_ref))
    return (await board_server.owner.effect(effect_ref["effect"])).due == "execution"


async def test_an_absent_effect_is_not_retried_while_its_executor_could_still_act(board_server):
    effect, effect_ref = await begin_effect(board_server)
    assert await observe_effect(board_server, effect, EMPTY_SAMPLES) == "unknown"
    assert not await try_redispatch(board_server, effect_ref)

    await board_server.promoter.execute(
        commands.AcknowledgeEffect(**effect_ref, execution=1, report="failed")
    )
    assert (
        await observe_effect(board_server, effect, (Sample(), Sample(error="timed out")))
        == "unknown"
    )
    assert (
        await observe_effect(board_server, effect, (Sample(), Sample(found=(effect.key,))))
        == "unknown"
    )
    assert await observe_effect(board_server, effect, EMPTY_SAMPLES) == "absent"
    assert await try_redispatch(board_server, effect_ref)


async def test_an_idempotent_or_settled_effect_is_retried_until_it_is_observed(board_server):
    effect, effect_ref = await begin_effect(board_server, idempotent=True)
    await observe_effect(board_server, effect, EMPTY_SAMPLES)
    assert await try_redispatch(board_server, effect_ref)

    effect, effect_ref = await begin_effect(board_server)
    await board_server.owner.execute(commands.SettleEffect(effect=effect.id, state="absent"))
    assert await try_redispatch(board_server, effect_ref)

    effect, effect_ref = await begin_effect(board_server, idempotent=True)
    assert await observe_effect(board_server, effect, (Sample(found=(effect.key,)),) * 2) == "done"
    assert not await try_redispatch(board_server, effect_ref)


async def test_an_acknowledgement_without_an_observation_is_not_a_delivery(board_server):
    goal, commit = await board_server.create_validated_goal(), samples.make_snapshot().commit
    grant = await board_server.take_lease(goal, Step.PROMOTE)
    await board_server.promoter.execute(commands.Accept(grant=grant, commit=commit))
    effect_ref = {
        "effect": f"{goal}.e1",
        "hash": (await board_server.owner.effect(f"{goal}.e1")).hash,
    }
    await board_server.promoter.execute(commands.BeginEffect(grant=grant, **effect_ref))
    await board_server.promoter.execute(
        commands.AcknowledgeEffect(**effect_ref, execution=1, report="done")
    )

    with raises_refused("not_seen"):
        await board_server.promoter.execute(commands.ConfirmDelivery(grant=grant, commit=commit))


async def test_a_truncated_modified_or_rehashed_log_fails_against_the_head(board_server):
    async def check():
        heads = [await board_server.owner.get_audit_head()]
        return await verify_log(board_server.owner, heads, keys=[Home.resolve().trust_directory])

    async def store(event):
        text = json.dumps(event.model_dump(mode="json")).replace(":", "\\:")
        await board_server.sql(f"UPDATE audit_events SET event = '{text}' WHERE position = 3")

    await board_server.create_queued_goal()
    assert await check() == 3
    await board_server.sql("ALTER TABLE audit_events DISABLE TRIGGER append_only")
    forged = (await board_server.owner.audit())[2].model_copy(update={"account": "nobody"})

    await store(forged)
    with pytest.raises(NotVerified, match="changed at or just before event 3"):
        await check()
    await store(with_hash(forged))
    with pytest.raises(NotVerified, match="rewritten"):
        await check()
    await board_server.sql("DELETE FROM audit_events WHERE position = 3")
    with pytest.raises(NotVerified, match="ends at 2"):
        await check()


async def test_retention_keeps_undelivered_work_and_shared_artifacts(board_server):
    artifacts = board_server.owner.artifacts(derive_project_id("/code/bills"))
    shared, pack, work = [await artifacts.put(data) for data in (b"shared", b"pack", b"work")]
    base = samples.make_spec().base
    old = await board_server.create_queued_goal(
        base=base.model_copy(update={"packs": (shared, pack)})
    )
    recent = await board_server.create_queued_goal(
        base=base.model_copy(update={"packs": (shared,)})
    )
    partial_work = samples.make_snapshot().model_copy(update={"bundle": work})
    grant = await board_server.assign(old)
    await board_server.proposer.execute(
        commands.FailAttempt(grant=grant, reason="", salvage=partial_work)
    )
    for goal in (old, recent):
        await board_server.proposer.append_log(goal, goal, "Hello")
    await board_server.owner.cancel(old)
    unused = await artifacts.put(b"of a goal with no work")
    empty = await board_server.create_queued_goal(
        base=base.model_copy(update={"packs": (shared, unused)})
    )
    await board_server.owner.cancel(empty)

    assert (await board_server.owner.apply_retention(60)).artifacts == 0
    assert (await board_server.owner.apply_retention(0)).artifacts == 1
    exists = [await artifacts.has(digest) for digest in (shared, pack, work, unused)]
    assert exists == [True, True, True, False]  # Undelivered work needs its base.
    assert [len(await board_server.owner.logs(goal)) for goal in (old, recent)] == [0, 1]
    heads = [await board_server.owner.get_audit_head()]
    assert await verify_log(board_server.owner, heads, keys=[Home.resolve().trust_directory]) > 10

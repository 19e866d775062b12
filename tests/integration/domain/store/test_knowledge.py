"""Purrmind's invariants, through the real API and the real Postgres."""

import asyncio

import pytest

from purrallel import Refused, commands
from purrallel.domain.purrmind import packs
from purrallel.domain.purrmind.records import MAX_NOTES
from purrallel.knowledge import Claim, RecordState, Source
from purrallel.models.ids import derive_project_id
from purrallel.models.states import Role
from purrallel.models.tokens import generate_token, hash_token
from tests.support import samples
from tests.support.board import raises_refused

BILLS, OTHER, BASE = "/code/bills", "/code/other", "b" * 40
PROJECT = derive_project_id(BILLS)
VERIFIED, DISPUTED, RETIRED = RecordState.VERIFIED, RecordState.DISPUTED, RecordState.RETIRED


def build_claim(text, **files):
    sources = [Source(path=f"src/{name}.py", object=digit * 40) for name, digit in files.items()]
    return Claim(text=text, revision=BASE, sources=sources)


async def start_attempt(board_server, **spec_fields):
    """Return a new goal, its first attempt's grant, and a client with that attempt's token."""
    goal, token = await board_server.create_queued_goal(**spec_fields), generate_token()
    grant = await board_server.assign(goal, token=hash_token(token))
    return goal, grant, await board_server.connect_with_token(token)


def list_texts(records):
    return [record.claim.text for record in records]


async def test_a_claim_is_proposed_until_someone_else_decides_and_again_once_edited(board_server):
    ann, knowledge = await board_server.client(Role.MEMBER, "ann"), board_server.owner.knowledge
    record = await knowledge.propose(BILLS, build_claim("Amounts are cents"))
    assert record.state is RecordState.PROPOSED
    with raises_refused("own_claim"):
        await knowledge.decide(record.id, VERIFIED)
    for other in (
        await board_server.client(Role.VIEWER, "vic"),
        board_server.proposer,
        board_server.validator,
    ):
        with raises_refused("forbidden"):
            await other.knowledge.decide(record.id, VERIFIED)
    assert (await ann.knowledge.decide(record.id, VERIFIED, "I looked")).state is VERIFIED

    edits = (
        commands.WriteRecord(checkout=BILLS, record=record.id, version=2, claim=build_claim(text))
        for text in ("Amounts are mills", "Amounts are floats")
    )
    results = await asyncio.gather(*map(board_server.owner.execute, edits), return_exceptions=True)
    assert [result.code for result in results if isinstance(result, Refused)] == ["wrong_version"]
    with raises_refused("wrong_version"):
        await ann.knowledge.decide(record.id, VERIFIED, version=1)

    history = await knowledge.history(record.id)
    assert [version.state for version in history.versions] == ["verified", "proposed"]
    assert history.versions[0].claim == record.claim
    assert [(e.version, e.by, e.reason) for e in history.decisions] == [(1, "ann", "I looked")]

    await knowledge.decide(record.id, RETIRED)
    with raises_refused("wrong_state"):
        await ann.knowledge.decide(record.id, VERIFIED)
    assert (await knowledge.search(), len(await knowledge.search(retired=True))) == ([], 1)


async def test_search_stems_ranks_and_stays_within_the_readers_projects(board_server):
    knowledge = board_server.owner.knowledge
    both = await knowledge.propose(BILLS, build_claim("Totals are rounded to whole cents"))
    one = await knowledge.propose(BILLS, build_claim("A cent is the smallest unit", ledger="1"))
    await knowledge.propose(BILLS, build_claim("The tests are slow"))
    other_record = await knowledge.propose(OTHER, build_claim("Rounding cents is forbidden"))

    assert await knowledge.search("rounding of cents", project=PROJECT) == [both, one]
    assert await knowledge.search("ledger.py") == [one]
    for query in ("the", "' & | ! ( :* \\", "x'); DROP TABLE record_versions; --", "\0"):
        assert await knowledge.search(query) == []

    ann = (await board_server.client(Role.MEMBER, "ann", PROJECT)).knowledge
    outsider = (await board_server.open_engagement("another"))["owner"].knowledge
    assert (await ann.search("cents") != [], await outsider.search("cents")) == (True, [])
    assert await ann.search(project=other_record.project) == []
    for reader in (ann, outsider):
        with raises_refused("not_found"):
            await reader.history(other_record.id)
    with raises_refused("forbidden"):
        await ann.propose(OTHER, build_claim("Mine now"))

    member = await board_server.client(Role.MEMBER, "bob", PROJECT)
    with raises_refused("not_found"):
        await member.execute(
            commands.DecideRecord(project=PROJECT, record=other_record.id, state=RETIRED)
        )
    with raises_refused("conflict"):
        await member.execute(
            commands.WriteRecord(
                checkout=BILLS, record=other_record.id, version=2, claim=build_claim("x")
            )
        )


async def test_a_pack_has_nothing_stale_disputed_foreign_or_unverified_from_another_goal(
    board_server,
):
    goal, _, agent = await start_attempt(board_server)
    earlier, _, other_agent = await start_attempt(board_server, objective="something else")
    knowledge, ann = (
        board_server.owner.knowledge,
        (await board_server.client(Role.MEMBER, "ann")).knowledge,
    )

    await knowledge.propose(BILLS, build_claim("Rounding is half even", bills="1"))
    await knowledge.propose(BILLS, build_claim("Use tabs"))
    stale = await knowledge.propose(BILLS, build_claim("Rounding is up", bills="1", old="2"))
    await ann.decide(stale.id, VERIFIED)
    await ann.decide((await knowledge.propose(BILLS, build_claim("Rounding is down"))).id, DISPUTED)
    await ann.decide(
        (await knowledge.propose(OTHER, build_claim("Rounding elsewhere"))).id, VERIFIED
    )
    await knowledge.propose(BILLS, build_claim("Rounding, for the other goal"), earlier)
    await other_agent.knowledge.propose(BILLS, build_claim("Rounding, unverified"))
    await knowledge.decide(
        (await other_agent.knowledge.propose(BILLS, build_claim("Be brief"))).id, VERIFIED
    )
    await agent.knowledge.propose(BILLS, build_claim("My own note"), goal)
    await knowledge.decide(
        (await agent.knowledge.propose(BILLS, build_claim("Withdrawn"))).id, RETIRED
    )

    # `packs.select` applies the rule itself, to any input records.
    for offered in (await agent.knowledge.list_task_records(), await knowledge.search("rounding")):
        pack = packs.select(offered, PROJECT, [goal], BASE, {"src/bills.py": "1" * 40})
        assert [text for text in list_texts(pack.records) if "Rounding" in text] == [
            "Rounding is half even"
        ]
        assert pack.stale == (stale.id,)
    offered = await agent.knowledge.list_task_records()
    pack = packs.select(offered, PROJECT, [goal], BASE, {"src/bills.py": "1" * 40})
    assert list_texts(pack.records) == [
        "Rounding is half even",
        "Be brief",
        "Use tabs",
        "My own note",
    ]
    assert "Withdrawn" not in list_texts(offered)

    matches = list_texts(await agent.knowledge.search("rounding"))
    assert "Rounding, unverified" in matches
    assert not {"Rounding elsewhere", "Rounding, for the other goal"} & set(matches)


async def test_an_agent_can_only_add_within_bounds_and_while_its_lease_lasts(board_server):
    goal, grant, agent = await start_attempt(board_server)
    rule = await board_server.owner.knowledge.propose(BILLS, build_claim("Use tabs"))
    with raises_refused("forbidden"):
        await agent.knowledge.decide(rule.id, RETIRED)
    with raises_refused("forbidden"):
        await agent.execute(
            commands.WriteRecord(checkout=BILLS, record=rule.id, version=2, claim=build_claim("No"))
        )
    with raises_refused("forbidden"):
        await agent.knowledge.propose(OTHER, build_claim("Planted"))

    notes = [
        commands.WriteRecord(
            checkout=BILLS, record=f"n{n}", claim=build_claim("rounding bug " * 150)
        )
        for n in range(MAX_NOTES + 1)
    ]
    results = await asyncio.gather(*map(agent.execute, notes), return_exceptions=True)
    assert [result.code for result in results if isinstance(result, Refused)] == ["too_many"]
    pack = packs.select(await agent.knowledge.list_task_records(), PROJECT, [goal], BASE, {})
    assert (pack.records[0], len(pack.records), pack.no_room) == (rule, 5, MAX_NOTES - 4)

    await board_server.proposer.execute(commands.KeepPack(grant=grant, pack=pack.digest))
    with raises_refused("conflict"):
        await board_server.proposer.execute(commands.KeepPack(grant=grant, pack=samples.DIGEST))
    await board_server.expire_leases()
    with raises_refused("unauthenticated"):
        await agent.knowledge.propose(BILLS, build_claim("Too late"))


def test_a_claim_is_printable_and_free_of_keys_and_cites_only_inside_its_repository():
    sanitized = build_claim(f"Log in\x1b[2J with sk-{'a' * 30}").text
    assert sanitized == "Log in\\x1b[2J with [redacted]"
    for path in ("../up", "/etc/passwd", "a\nb", ""):
        with pytest.raises(ValueError, match="path"):
            Source(path=path, object=BASE)

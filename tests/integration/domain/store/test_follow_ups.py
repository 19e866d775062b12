"""Retries and revisions of work that was presented for review, and goal lookup by prefix."""

import pytest

from purrallel import BadInput, commands
from purrallel.models.results.evidence import Verdict
from purrallel.models.states import Step
from tests.support import samples
from tests.support.board import raises_refused

MERGE_FIELDS = {"merge": True, "into": "main"}


async def resolve_conflict(board_server, goal):
    """The target moves, the rebase conflicts, and the agent's new change passes."""
    base, grant = samples.make_spec().base, await board_server.take_lease(goal, Step.PROMOTE)
    await board_server.promoter.execute(commands.MoveBase(grant=grant, base=base))
    grant = await board_server.take_lease(goal, Step.BASELINE)
    await board_server.validator.execute(
        commands.RecordBaseline(grant=grant, baseline=samples.BASELINE)
    )
    await board_server.proposer.execute(
        commands.FailAttempt(grant=await board_server.assign(goal, 2), reason="x")
    )
    work, grant = samples.make_snapshot(2), await board_server.assign(goal, 3)
    await board_server.proposer.execute(commands.SubmitCandidate(grant=grant, work=work))
    evidence, grant = (
        samples.make_evidence(work.commit),
        await board_server.take_lease(goal, Step.VALIDATE, f"{goal}.3"),
    )
    footprint = evidence.footprint.model_copy(update={"patch": "e" * 64})
    evidence = evidence.model_copy(update={"footprint": footprint})
    await board_server.validator.execute(commands.RecordEvidence(grant=grant, evidence=evidence))
    return await board_server.owner.goal(goal)


async def test_a_conflict_resolution_needs_approval_if_the_change_was_presented(board_server):
    approved = await board_server.create_validated_goal(
        Verdict.CHANGED_EXPECTATIONS, **MERGE_FIELDS
    )
    await board_server.owner.approve(approved, samples.make_snapshot().commit)
    view = await resolve_conflict(board_server, approved)
    assert (view.state, [reason.rule for reason in view.ruling.reasons]) == (
        "awaiting_approval",
        ["differs"],
    )

    assert (
        await resolve_conflict(
            board_server, await board_server.create_validated_goal(**MERGE_FIELDS)
        )
    ).state == "running"


async def test_a_retry_validates_the_stored_work_first_and_stays_in_its_project(board_server):
    goal = await board_server.create_validated_goal(Verdict.REJECTED, attempts=1)
    with raises_refused("forbidden"):
        other_spec = samples.make_spec(checkout="/code/other")
        await board_server.owner.execute(commands.ReviseGoal(goal=goal, terms=other_spec))

    spec = samples.make_spec(known_failing=("all",))
    retry = (await board_server.owner.execute(commands.ReviseGoal(goal=goal, terms=spec))).goal

    (first,) = (await board_server.owner.goal(retry)).attempts
    assert [patch.work for patch in first.carries] == [samples.make_snapshot()]
    assert (await board_server.owner.goal(goal)).revised_as == retry


async def test_a_goal_is_resolved_by_a_unique_prefix(board_server):
    goal, _ = [
        await board_server.create_queued_goal(objective=objective)
        for objective in ("fix taxes", "fix totals")
    ]

    assert (await board_server.owner.goal("fix-ta")).goal == goal
    with pytest.raises(BadInput, match=f"Several goals begin with fix-t: {goal}, "):
        await board_server.owner.goal("fix-t")
    with raises_refused("not_found"):
        await board_server.owner.goal("fix_ta")


async def open_successor(board_server, goal, **fields):
    receipt = await board_server.owner.execute(commands.ReviseGoal(goal=goal, **fields))
    return await board_server.owner.goal(receipt.goal)


@pytest.mark.parametrize("is_finished", [False, True])
async def test_a_retry_validates_partial_work_only_if_its_agent_had_finished(
    board_server, is_finished
):
    goal = await board_server.create_queued_goal(attempts=1)
    partial_work = samples.make_snapshot().model_copy(update={"is_finished": is_finished})
    failure = commands.FailAttempt(
        grant=await board_server.assign(goal), reason="x", salvage=partial_work
    )
    await board_server.proposer.execute(failure)

    named = await open_successor(board_server, goal, work=partial_work)
    await board_server.owner.cancel(named.goal)
    inherited = await open_successor(board_server, named.goal)

    for retry in (named, inherited):
        patch_work = [patch.work for attempt in retry.attempts for patch in attempt.carries]
        assert patch_work == ([partial_work] if is_finished else [])
        assert retry.revises.partial_work == (None if is_finished else partial_work)


async def test_a_retry_of_an_unanswered_revision_does_not_deliver_the_old_work(board_server):
    revision = await open_successor(
        board_server, await board_server.create_validated_goal(review="person"), comment="More"
    )
    await board_server.owner.cancel(revision.goal)

    retry = await open_successor(board_server, revision.goal)

    assert (retry.attempts, retry.revises.comments) == ((), ("More",))


async def test_a_revision_inherits_a_merge_only_if_the_change_was_not_presented(board_server):
    async def get_delivery_mode(verdict, **fields):
        goal = await board_server.create_validated_goal(verdict, attempts=1, **MERGE_FIELDS)
        return (await open_successor(board_server, goal, comment="More", **fields)).way

    assert await get_delivery_mode(Verdict.CHANGED_EXPECTATIONS) == "branch"
    assert await get_delivery_mode(Verdict.CHANGED_EXPECTATIONS, merge=True) == "merge"
    assert await get_delivery_mode(Verdict.REJECTED) == "merge"


async def test_a_retry_does_not_merge_a_conflict_resolution_that_awaited_approval(board_server):
    async def validate_retry(goal, work):
        retry = (await open_successor(board_server, goal)).goal
        grant = await board_server.take_lease(retry, Step.BASELINE)
        baseline = commands.RecordBaseline(grant=grant, baseline=samples.BASELINE)
        await board_server.validator.execute(baseline)
        grant = await board_server.assign(retry)
        await board_server.proposer.execute(commands.SubmitCandidate(grant=grant, work=work))
        grant = await board_server.take_lease(retry, Step.VALIDATE, f"{retry}.1")
        evidence = samples.make_evidence(work.commit)
        await board_server.validator.execute(
            commands.RecordEvidence(grant=grant, evidence=evidence)
        )
        return await board_server.owner.goal(retry)

    goal = await board_server.create_validated_goal(Verdict.CHANGED_EXPECTATIONS, **MERGE_FIELDS)
    await board_server.owner.approve(goal, samples.make_snapshot().commit)
    await resolve_conflict(board_server, goal)
    first = await validate_retry(goal, samples.make_snapshot(2))
    second = await validate_retry(first.goal, samples.make_snapshot(2))
    assert [reason.rule for reason in second.ruling.reasons] == ["differs"]

    unchanged = await board_server.create_validated_goal(
        Verdict.CHANGED_EXPECTATIONS, **MERGE_FIELDS
    )
    assert (await validate_retry(unchanged, samples.make_snapshot())).state == "running"

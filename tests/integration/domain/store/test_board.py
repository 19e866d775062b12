"""Furrboard's invariants, through the real API and the real Postgres."""

import asyncio

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy.exc import IntegrityError

from purrallel import Refused, commands
from purrallel.audit import find_chain_break
from purrallel.domain.store.tables import metadata
from purrallel.models.results.evidence import Verdict
from purrallel.models.states import Role, Step
from tests.support import samples
from tests.support.board import raises_refused, serve

COMMIT, OTHER = samples.make_snapshot(1).commit, samples.make_snapshot(2).commit


async def test_a_worker_with_a_stale_lease_cannot_renew_or_submit(board_server):
    goal = await board_server.create_queued_goal()
    old = await board_server.assign(goal)
    await board_server.expire_leases()
    with raises_refused("lease_expired"):
        await board_server.proposer.execute(commands.Renew(grant=old))

    await board_server.reconcile(goal)
    new = await board_server.assign(goal, 2)
    assert new.fence == old.fence + 1
    for command in (
        commands.Renew(grant=old),
        commands.SubmitCandidate(grant=old, work=samples.make_snapshot()),
    ):
        with raises_refused("stale_lease"):
            await board_server.proposer.execute(command)


async def test_an_expired_lease_keeps_its_slot_until_the_process_exit_is_confirmed(board_server):
    await board_server.owner.execute(commands.SetLimit(slots=1))
    goal = await board_server.create_queued_goal()
    await board_server.assign(goal)
    await board_server.expire_leases()
    await board_server.reconcile(goal)

    with raises_refused("no_slot"):
        await board_server.assign(goal, 2)
    assert "waiting for a slot" in (await board_server.owner.goal(goal)).attempts[1].reason

    release = commands.Release(
        goal=goal, attempt=f"{goal}.1", nonce="n", salvage=samples.make_snapshot()
    )
    with raises_refused("not_due"):
        await board_server.proposer.execute(release.model_copy(update={"nonce": "another run's"}))
    await board_server.proposer.execute(release)
    await board_server.assign(goal, 2)
    assert (await board_server.owner.goal(goal)).attempts[0].salvage == samples.make_snapshot()


async def test_a_lease_that_expires_while_its_write_waits_for_a_lock_is_refused(board_server):
    goal = await board_server.create_queued_goal()
    submit = commands.SubmitCandidate(
        grant=await board_server.assign(goal), work=samples.make_snapshot()
    )
    blocked = "SELECT 1 FROM pg_stat_activity WHERE wait_event_type = 'Lock'"

    async with board_server.board.engine.begin() as db:
        await db.execute(sa.text("SELECT 1 FROM goals FOR UPDATE"))
        submit_task = asyncio.create_task(board_server.proposer.execute(submit))
        while not await board_server.sql(blocked):
            assert not submit_task.done()
        await db.execute(sa.text("UPDATE leases SET expires_at = clock_timestamp()"))

    with raises_refused("lease_expired"):
        await submit_task


async def test_no_role_can_take_anothers_step(board_server):
    goal = await board_server.create_goal_in_review()
    grant = await board_server.take_lease(goal, Step.VALIDATE, f"{goal}.1")
    evidence = commands.RecordEvidence(grant=grant, evidence=samples.make_evidence(COMMIT))
    for core in (board_server.proposer, board_server.promoter, board_server.owner):
        with raises_refused("forbidden"):
            await core.execute(evidence)
    await board_server.validator.execute(evidence)

    with raises_refused("forbidden"):
        await board_server.validator.execute(commands.TakeLease(goal=goal, step=Step.PROMOTE))
    accept = commands.Accept(grant=await board_server.take_lease(goal, Step.PROMOTE), commit=COMMIT)
    for core in (board_server.proposer, board_server.validator, board_server.owner):
        with raises_refused("forbidden"):
            await core.execute(accept)
    assert await board_server.sql("SELECT * FROM deliveries") == []


async def test_nobody_reviews_their_own_candidate_under_another_role(board_server):
    goal, dual_role = (
        await board_server.create_queued_goal(),
        await board_server.client(Role.PROPOSER, "twin"),
    )
    assigned = await dual_role.execute(
        commands.Assign(goal=goal, attempt=f"{goal}.1", nonce="n", host="h")
    )
    await dual_role.execute(
        commands.SubmitCandidate(grant=assigned.grant, work=samples.make_snapshot())
    )
    await board_server.owner.execute(commands.SetRole(account="twin", role=Role.VALIDATOR))
    receipt = await dual_role.execute(
        commands.TakeLease(goal=goal, step=Step.VALIDATE, attempt=f"{goal}.1")
    )

    with raises_refused("own_candidate"):
        await dual_role.execute(
            commands.RecordEvidence(grant=receipt.grant, evidence=samples.make_evidence(COMMIT))
        )


async def test_evidence_approval_and_acceptance_belong_to_one_commit(board_server):
    goal = await board_server.create_goal_in_review()
    grant = await board_server.take_lease(goal, Step.VALIDATE, f"{goal}.1")
    with raises_refused("wrong_commit"):
        await board_server.validator.execute(
            commands.RecordEvidence(grant=grant, evidence=samples.make_evidence(OTHER))
        )

    goal = await board_server.create_validated_goal(Verdict.CHANGED_EXPECTATIONS)
    with raises_refused("needs_person"):
        await board_server.take_lease(goal, Step.PROMOTE)
    with raises_refused("wrong_commit"):
        await board_server.owner.approve(goal, OTHER)

    await board_server.owner.approve(goal, COMMIT)
    grant = await board_server.take_lease(goal, Step.PROMOTE)
    with raises_refused("wrong_commit"):
        await board_server.promoter.execute(commands.Accept(grant=grant, commit=OTHER))


async def test_of_a_cancel_and_an_acceptance_exactly_one_wins(board_server):
    for _ in range(8):
        goal = await board_server.create_validated_goal()
        accept = commands.Accept(
            grant=await board_server.take_lease(goal, Step.PROMOTE), commit=COMMIT
        )
        results = await asyncio.gather(
            board_server.promoter.execute(accept),
            board_server.owner.cancel(goal),
            return_exceptions=True,
        )
        assert sum(isinstance(result, Refused) for result in results) == 1


async def test_a_revoked_or_expired_token_is_refused_even_its_old_receipt(board_server):
    submit = commands.SubmitGoal(terms=samples.make_spec())
    colleague = await board_server.client(Role.OWNER, "colleague")
    await colleague.execute(submit, "theirs")
    await board_server.owner.execute(commands.RevokeTokens(of="colleague"))
    expired = await board_server.client(Role.OWNER, "lapsed", lifetime=1e-6)

    for request in (
        colleague.execute(submit, "theirs"),
        colleague.goals(),
        expired.execute(submit),
    ):
        with raises_refused("unauthenticated"):
            await request


async def test_an_operation_happens_once_even_across_a_restart(database_url, tmp_path):
    submit = commands.SubmitGoal(terms=samples.make_spec())
    async with serve(database_url, tmp_path) as first:
        assert await first.owner.get_operation("my/op-1") is None
        receipts = await asyncio.gather(
            *(first.owner.execute(submit, "my/op-1") for _ in range(10))
        )

    async with serve(database_url, tmp_path) as restarted:
        receipts += [await restarted.owner.execute(submit, "my/op-1")]
        receipts += [await restarted.owner.get_operation("my/op-1")]
        assert all(receipt == receipts[0] for receipt in receipts)
        assert len(await restarted.owner.goals()) == 1

        with raises_refused("conflict"):
            await restarted.owner.execute(
                commands.SubmitGoal(terms=samples.make_spec(agents=2)), "my/op-1"
            )


async def test_refusals_and_renewals_store_no_receipt(board_server):
    goal = await board_server.create_queued_goal()
    await board_server.proposer.execute(
        commands.Renew(grant=await board_server.assign(goal)), "renewal"
    )
    with raises_refused("wrong_state"):
        await board_server.owner.execute(commands.RetryPromotion(goal=goal), "refusal")

    assert await board_server.owner.get_operation("renewal") is None
    assert await board_server.owner.get_operation("refusal") is None


async def test_fifty_concurrent_assignments_never_exceed_a_limit(board_server):
    goals = [
        await board_server.create_queued_goal(agents=5, checkout=f"/code/{n % 2}")
        for n in range(10)
    ]
    project = (await board_server.owner.goal(goals[0])).project
    await board_server.owner.execute(commands.SetLimit(slots=7))
    await board_server.owner.execute(commands.SetLimit(slots=2, project=project))

    assignments = (board_server.assign(goal, number) for goal in goals for number in range(1, 6))
    results = await asyncio.gather(*assignments, return_exceptions=True)

    assert [result.code for result in results if isinstance(result, Exception)] == ["no_slot"] * 43
    held = dict(await board_server.sql("SELECT project, count(*) FROM reservations GROUP BY 1"))
    assert sum(held.values()) == 7
    assert held.get(project, 0) <= 2


@pytest.mark.parametrize(
    "statement",
    [
        "INSERT INTO reservations SELECT a.id, goal, engagement, project, 'n', 'h', '[]' "
        "FROM attempts a JOIN goals g ON g.id = goal WHERE a.state = 'queued'",
        "INSERT INTO deliveries SELECT * FROM deliveries",
        f"UPDATE reviews SET commit = '{OTHER}'",
        "DELETE FROM audit_events",
        "UPDATE receipts SET request = ''",
    ],
    ids=["over a limit", "delivered twice", "another commit", "audit log", "receipts"],
)
async def test_postgres_enforces_the_invariants(board_server, statement):
    grant = await board_server.take_lease(await board_server.create_validated_goal(), Step.PROMOTE)
    await board_server.promoter.execute(commands.Accept(grant=grant, commit=COMMIT))
    await board_server.create_queued_goal()
    await board_server.owner.execute(commands.SetLimit(slots=0))

    with pytest.raises(IntegrityError):
        await board_server.sql(statement)


async def test_the_audit_log_is_a_chain_that_shows_any_change(board_server):
    await board_server.create_validated_goal()
    events = await board_server.owner.audit()

    assert [event.command for event in events][:3] == [
        "submit-goal",
        "take-lease",
        "record-baseline",
    ]
    assert find_chain_break(events) is None
    assert find_chain_break(events[:2] + events[3:]) == 4
    events[1] = events[1].model_copy(update={"account": "someone else"})
    assert find_chain_break(events) == 2


async def test_an_engagement_sees_nothing_of_another(board_server):
    goal = await board_server.create_queued_goal()
    project = (await board_server.owner.goal(goal)).project
    digest = await board_server.owner.artifacts(project).put(b"private")
    other_owner = (await board_server.open_engagement("other"))["owner"]

    assert (await other_owner.goals(), await other_owner.audit()) == ([], [])
    for request in (
        other_owner.cancel(goal),
        other_owner.logs(goal),
        other_owner.artifacts(project).get(digest),
    ):
        with raises_refused("not_found"):
            await request


async def test_the_migrations_build_the_tables_that_the_code_expects(board_server):
    async with board_server.board.engine.connect() as db:
        differences = await db.run_sync(
            lambda c: compare_metadata(MigrationContext.configure(c), metadata)
        )

    assert differences == []

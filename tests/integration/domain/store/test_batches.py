"""A merge batch is accepted atomically, and only on evidence for its own commits."""

import pytest

from purrallel import commands
from purrallel.activities.validator.lineage import iter_source_errors
from purrallel.models.results.evidence import BatchRun, Diagnostic, Verdict
from purrallel.models.snapshots import Base
from purrallel.models.states import Step
from tests.support import samples
from tests.support.board import raises_refused

MOVED_BASE = Base(commit="c" * 40, packs=(samples.DIGEST,))


class Batch:
    """The first of `goals` finds that the target has moved, and begins its rebase."""

    def __init__(self, board_server, goals):
        self.board_server, self.goals, self.leader = board_server, goals, goals[0]

    async def start(self, batch_limit=None):
        board_server, goal = self.board_server, self.leader
        grant = await board_server.take_lease(goal, Step.PROMOTE)
        await board_server.promoter.execute(
            commands.MoveBase(grant=grant, base=MOVED_BASE, batch_limit=batch_limit)
        )
        grant = await board_server.take_lease(goal, Step.BASELINE)
        await board_server.validator.execute(
            commands.RecordBaseline(grant=grant, baseline=samples.BASELINE)
        )
        return await self.rebase()

    async def rebase(self):
        view = await self.board_server.owner.goal(self.leader)
        self.attempt = view.attempts[-1].id
        grant = await self.board_server.assign(self.leader, len(view.attempts))
        self.members, base = [], MOVED_BASE
        for number, member in enumerate(
            (await self.board_server.owner.goal(self.leader)).attempts[-1].batch
        ):
            work = samples.make_snapshot(100 + number).model_copy(update={"base": base.commit})
            self.members.append(member.model_copy(update={"base": base, "work": work}))
            base = base.model_copy(update={"commit": work.commit})
        leader_work = samples.make_snapshot(100).model_copy(update={"base": MOVED_BASE.commit})
        await self.board_server.proposer.execute(
            commands.SubmitCandidate(grant=grant, work=leader_work, batch=self.members)
        )
        self.grant = await self.board_server.take_lease(self.leader, Step.VALIDATE, self.attempt)
        return [member.goal for member in self.members]

    async def validate(self, member_index=-1):
        goals, last = tuple(member.goal for member in self.members), self.members[member_index].work
        run = {"batch": BatchRun(goals=goals, base=MOVED_BASE, work=last, results=samples.DIGEST)}
        validated = [
            member.model_copy(
                update={
                    "evidence": samples.make_evidence(member.work.commit).model_copy(update=run)
                }
            )
            for member in self.members
        ]
        command = commands.RecordEvidence(
            grant=self.grant, evidence=validated[0].evidence, batch=validated
        )
        await self.board_server.validator.execute(command)

    async def accept(self):
        grant, commit = (
            await self.board_server.take_lease(self.leader, Step.PROMOTE),
            self.members[0].work.commit,
        )
        await self.board_server.promoter.execute(
            commands.Accept(grant=grant, commit=commit, onto=MOVED_BASE.commit)
        )

    async def get_states(self):
        return [
            (await self.board_server.owner.goal(goal)).attempts[-1].state for goal in self.goals
        ]


@pytest.fixture
async def batch(board_server):
    return Batch(
        board_server,
        [await board_server.create_validated_goal(merge=True, into="main") for _ in range(4)],
    )


async def test_all_are_accepted_at_once_and_only_the_leader_moves_the_target(batch, board_server):
    other = await board_server.create_validated_goal(merge=True, into="main", checks=("other",))
    assert await batch.start() == batch.goals
    await batch.validate()
    await batch.accept()

    assert await batch.get_states() == ["accepted"] * 4
    views, last = (
        [await board_server.owner.goal(goal) for goal in batch.goals],
        batch.members[-1].work.commit,
    )
    assert [view.commit for view in views] == [member.work.commit for member in batch.members]
    leader, *others = (view.effects[-1].proposal for view in views)
    assert (leader.old, leader.new) == (MOVED_BASE.commit, last)
    assert {proposal.old for proposal in others} == {last}
    with raises_refused("too_late"):
        await board_server.owner.cancel(batch.goals[2])
    for waiting in (batch.goals[1], other):
        with raises_refused("not_yet"):
            await board_server.take_lease(waiting, Step.PROMOTE)


async def test_none_is_accepted_once_one_is_cancelled(batch, board_server):
    await batch.start()
    await batch.validate()
    await board_server.owner.cancel(batch.goals[2])

    with raises_refused("batch_changed"):
        await batch.accept()
    assert await batch.get_states() == ["validated", "validated", "cancelled", "validated"]


async def test_evidence_must_be_for_the_last_commit(batch):
    await batch.start()

    with raises_refused("wrong_commit"):
        await batch.validate(member_index=1)


async def test_a_batch_that_fails_is_bisected_and_no_member_is_rejected(batch, board_server):
    sizes = [len(await batch.start())]
    for _ in range(2):
        evidence = samples.make_evidence(batch.members[0].work.commit, Verdict.REJECTED)
        await board_server.validator.execute(
            commands.RecordEvidence(grant=batch.grant, evidence=evidence)
        )
        sizes.append(len(await batch.rebase()))

    assert sizes == [4, 2, 0]
    assert await batch.get_states() == ["in_review", "validated", "validated", "validated"]


async def test_a_flaky_test_of_a_split_batch_stays_with_each_member(batch, board_server):
    await batch.start()
    errors = (Diagnostic(code="new_flaky_test", message="test_a failed intermittently"),)
    evidence = samples.make_evidence(batch.members[0].work.commit, Verdict.REJECTED)
    await board_server.validator.execute(
        commands.RecordEvidence(
            grant=batch.grant, evidence=evidence.model_copy(update={"errors": errors})
        )
    )

    views = [await board_server.owner.goal(goal) for goal in batch.goals]
    assert [view.attempts[0].validation.errors for view in views] == [errors] * 4
    retry_errors = iter_source_errors(samples.make_spec(), views[0], views[0].attempts[-1])
    assert tuple(retry_errors) == errors


async def test_the_promoter_can_limit_the_next_batch(batch):
    assert await batch.start(batch_limit=2) == batch.goals[:2]

"""A work item has one current state, on which the board's queries and the formatter agree."""

from datetime import timedelta

from purrallel import commands
from purrallel.domain.store.queries.overview import Overview
from purrallel.models.goals.resolved_spec import Repository
from purrallel.models.states import Step
from purrallel.transport.formatting.work_item import WorkItem
from tests.support import samples

PULL_REQUEST_FIELDS = {"pr": True, "into": "main", "github": Repository(api="x", repository="a/b")}

# Each step is `action:outcome` for one goal, which follows the last delivered goal.
CASES = [
    ("goal:failed retry:failed", "failed", "failed", []),
    ("goal:failed retry:delivered", "delivered", "delivered", []),
    ("goal:delivered revise:running", "running", "running", []),
    ("goal:delivered revise:failed", "delivered", "delivered", ["Its revision failed: why"]),
    ("goal:delivered merge:cancelled", "delivered", "delivered", ["merge into main was cancelled"]),
    ("goal:delivered merge:failed retry:delivered", "merged", "delivered", []),
    ("goal:delivered merge:delivered rollback:failed", "merged", "delivered", ["from main failed"]),
    ("goal:delivered merge:delivered rollback:running", "running", "running", ["still in main"]),
    ("goal:delivered merge:delivered rollback:delivered", "rolled back", "undone", []),
    ("goal:delivered rollback:delivered rollback:delivered", "merged", "delivered", []),
    ("pr:delivered", "pull request", "delivered", []),
    ("pr:closed", "closed", "undone", []),
    ("pr:merged", "merged", "delivered", []),
    ("pr:merged rollback:delivered", "rollback proposed", "delivered", []),
    ("pr:merged rollback:merged", "rolled back", "undone", []),
    ("pr:merged rollback:closed", "merged", "delivered", ["rollback from main was declined"]),
]


async def open_goal(board_server, action, last_goal, delivered):
    if action in ("goal", "pr"):
        return await board_server.create_validated_goal(
            **PULL_REQUEST_FIELDS if action == "pr" else {}
        )
    if action in ("retry", "revise"):
        command = commands.ReviseGoal(
            goal=last_goal, comment="More" if action == "revise" else None
        )
    else:
        base, undo = samples.make_spec().base, action == "rollback"
        command = commands.FollowUp(goal=delivered, undo=undo, into="main", base=base)
    goal = (await board_server.owner.execute(command)).goal
    if action in ("merge", "rollback"):  # A later follow-up needs this goal's evidence.
        grant = await board_server.take_lease(goal, Step.BASELINE)
        baseline = commands.RecordBaseline(grant=grant, baseline=samples.BASELINE)
        await board_server.validator.execute(baseline)
        grant, work = await board_server.assign(goal), samples.make_snapshot()
        await board_server.proposer.execute(commands.SubmitCandidate(grant=grant, work=work))
        grant = await board_server.take_lease(goal, Step.VALIDATE, f"{goal}.1")
        evidence = samples.make_evidence(work.commit)
        await board_server.validator.execute(
            commands.RecordEvidence(grant=grant, evidence=evidence)
        )
    return goal


async def run_steps(board_server, steps):
    """Open each goal with its real command. End it with SQL, since this board has no promoter."""
    goal = delivered = None
    for action, outcome in (step.split(":") for step in steps.split()):
        goal = await open_goal(board_server, action, goal, delivered)
        pr_state = f"'{outcome}'" if outcome in ("merged", "closed") else "NULL"
        state = "delivered" if outcome in ("merged", "closed") else outcome
        if state != "running":
            changes = f"state = '{state}', pull_request_state = {pr_state}, reason = 'why'"
            await board_server.sql(
                f"UPDATE goals SET {changes}, ended_at = now() WHERE id = '{goal}'"
            )
        delivered = goal if state == "delivered" else delivered
    return goal


async def test_each_work_item_has_the_same_state_in_text_and_in_queries(board_server):
    overview = await Overview.from_token(board_server.board, "test-owner")
    for steps, expected_state, column, caveats in CASES:
        last_goal = await run_steps(board_server, steps)
        work_item = WorkItem(await board_server.owner.list_related_goals(last_goal))

        assert (len(work_item.goals), work_item.state) == (len(steps.split()), expected_state), (
            steps
        )
        assert len(work_item.caveats) == len(caveats), (steps, work_item.caveats)
        assert all(
            part in caveat for part, caveat in zip(caveats, work_item.caveats, strict=True)
        ), steps
        assert await overview.find(9, states=[column], words=last_goal) == [
            work_item.goals[0].goal
        ], steps
    assert (await overview.count_work_items(timedelta(days=1))).ever.total() == len(CASES)

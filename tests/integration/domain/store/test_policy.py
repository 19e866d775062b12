"""A project's policy, as the board applies it."""

from purrallel import commands
from purrallel.models.ids import derive_project_id
from purrallel.models.results.evidence import Verdict
from purrallel.models.states import Step
from tests.support import samples
from tests.support.board import raises_refused

PROJECT, COMMIT = derive_project_id("/code/bills"), samples.make_snapshot().commit
FORBID = """@id("{}") @reason("bills are frozen")
forbid (principal, action in Action::"deliver", resource) {};"""
TOUCHES = 'when { context.paths.contains("bills.py") }'


async def set_policy(board_server, text):
    await board_server.owner.execute(commands.AddProject(checkout="/code/bills"))
    await board_server.owner.execute(commands.SetPolicy(project=PROJECT, text=text))


async def evaluate_policy(board_server, verdict=Verdict.VALIDATED, **spec_fields):
    goal = await board_server.owner.goal(
        await board_server.create_validated_goal(verdict, **spec_fields)
    )
    return goal.state, goal.risk, [reason.rule for reason in goal.ruling.reasons]


async def test_a_project_can_ask_deny_and_replace_a_default_and_an_error_denies(board_server):
    await set_policy(
        board_server, FORBID.format("frozen", f"{TOUCHES} unless {{ context.approved }}")
    )
    assert await evaluate_policy(board_server) == ("awaiting_approval", "R3", ["frozen"])
    await set_policy(board_server, FORBID.format("frozen", TOUCHES))
    assert await evaluate_policy(board_server) == ("blocked", "R3", ["frozen"])

    await set_policy(board_server, FORBID.format("changed-expectations", "when { false }"))
    assert await evaluate_policy(board_server, Verdict.CHANGED_EXPECTATIONS) == (
        "running",
        "R1",
        ["local"],
    )
    assert await evaluate_policy(board_server, review="person") == (
        "awaiting_approval",
        "R3",
        ["review"],
    )

    overflows = "when { 9223372036854775807 + 1 + context.files < 0 }"
    await set_policy(board_server, FORBID.format("faulty", overflows))
    assert await evaluate_policy(board_server) == ("blocked", "R3", ["error"])


async def test_a_stricter_policy_blocks_what_is_not_yet_accepted(board_server):
    goal = await board_server.create_validated_goal()
    grant = await board_server.take_lease(goal, Step.PROMOTE)
    await set_policy(board_server, FORBID.format("frozen", TOUCHES))

    with raises_refused("not_approved"):
        await board_server.promoter.execute(commands.Accept(grant=grant, commit=COMMIT))
    await board_server.promoter.execute(commands.ApplyPolicy(grant=grant))
    assert (await board_server.owner.goal(goal)).reason.endswith("forbids it: bills are frozen")

    await set_policy(board_server, "")
    await board_server.owner.execute(commands.RetryPromotion(goal=goal))
    grant = await board_server.take_lease(goal, Step.PROMOTE)
    await board_server.promoter.execute(commands.Accept(grant=grant, commit=COMMIT))


async def test_merges_are_serialized_and_a_pending_review_blocks_none(board_server):
    merge = {"merge": True, "into": "main"}
    await board_server.create_validated_goal(Verdict.CHANGED_EXPECTATIONS, **merge)
    first, second = (
        await board_server.create_validated_goal(**merge),
        await board_server.create_validated_goal(**merge),
    )
    await board_server.take_lease(
        await board_server.create_validated_goal(merge=True, into="release"), Step.PROMOTE
    )

    grant = await board_server.take_lease(first, Step.PROMOTE)
    await board_server.promoter.execute(
        commands.MoveBase(grant=grant, base=samples.make_spec().base)
    )
    with raises_refused("not_yet"):
        await board_server.take_lease(second, Step.PROMOTE)
    await board_server.owner.cancel(first)
    await board_server.take_lease(second, Step.PROMOTE)

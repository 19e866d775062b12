"""A run's progress is sent with each lease renewal, and appears in the goal's view."""

from purrallel import commands
from purrallel.models.results.evidence import RunProgress
from purrallel.models.states import Step

RUNS = (RunProgress(run="regression run", done=1, total=2), RunProgress(run="hidden check"))


async def test_progress_shows_while_its_lease_lasts_unaudited_and_never_to_a_proposer(board_server):
    goal = await board_server.create_goal_in_review(hidden_checks=("./secret",))
    grant = await board_server.take_lease(goal, Step.VALIDATE, f"{goal}.1")
    events = await board_server.sql("SELECT count(*) FROM audit_events")
    await board_server.validator.execute(commands.Renew(grant=grant, progress=RUNS))

    view = await board_server.owner.goal(goal)
    assert (view.progress, view.attempts[0].progress) == ((), RUNS)
    assert (await board_server.proposer.goal(goal)).attempts[0].progress == ()
    assert await board_server.sql("SELECT count(*) FROM audit_events") == events

    await board_server.owner.execute(commands.CancelGoal(goal=goal))
    assert (await board_server.owner.goal(goal)).attempts[0].progress == ()

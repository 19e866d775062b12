"""An upgrade groups the release's goals, revisions, merges and rollbacks into work items."""

import re

from tests.support.release import FIRST_RELEASE, install_release
from tests.support.repos import BUGGY, FIX

IS_FIXED = "! grep -q '\\* people' bills.py"


def test_goals_that_the_release_linked_are_one_work_item_that_can_go_on(
    isolated_stack, repo, tmp_path
):
    current_cli, release = (
        isolated_stack,
        install_release(isolated_stack, tmp_path / "release", FIRST_RELEASE),
    )
    agent = f"{FIX}if grep -q 'Add notes'; then touch NOTES; fi"
    first = release.run(agent, "--review", "person", check=IS_FIXED).expect(3).goal
    revision = release("revise", first, "Add notes", "--json").expect(3).goal
    release("approve", revision).expect(0)
    alone = release.run("touch OTHER", check="true", objective="other").expect(0).goal
    merge = release("merge", revision, "--json").expect(0).goal
    rollback = release("rollback", revision, "--json").expect(0).goal
    assert repo.git("show", "main:bills.py") == BUGGY.strip()

    current_cli("down").expect(0)
    current_cli("up").expect(0)

    work_item = [first, revision, merge, rollback]
    stored = {goal: current_cli.show(goal).json for goal in (*work_item, alone)}
    assert [view["story"] for view in stored.values()] == [None, first, first, first, None]
    assert [view["revised_as"] for view in stored.values()] == [revision, None, None, None, None]
    for goal in work_item:
        output = current_cli("show", goal).expect(0).out
        assert re.search("Now +Rolled back from main", output)
        assert all(goal_id in output for goal_id in work_item)

    reapplied = current_cli("rollback", rollback, "--json").expect(0)
    assert reapplied.json["story"] == first
    assert re.search("Now +Merged into main", current_cli("show", first).out)

"""Task graphs, the Chief, and handoff, through the command line."""

import pytest

from tests.support.cases.teams import build_plan_command, build_task, submit


@pytest.mark.slow
def test_the_chief_keeps_to_its_mandate_and_plans_again_after_a_failure(cli, repo):
    many = [build_task(f"t{n}", "true") for n in range(4)]
    first = [
        build_task("a", "touch docs-a"),
        build_task("b", "touch bills.cfg", "a"),
        build_task("c", "rm bills.py"),
    ]
    again = build_plan_command(
        build_task("a", "exit 1"), build_task("b", "test -f docs-a && touch docs-b")
    )
    opening = (
        f"{build_plan_command(*many)}; "
        f"{build_plan_command(build_task('x', 'true', 'x'))}; {build_plan_command(*first)}"
    )
    chief = f"touch docs-chief; if grep -q 'only allows docs-'; then {again}; else {opening}; fi"
    mandate = {"agent_cmd": chief, "max_tasks": 3, "paths": ["docs-*", "bills.py"]}
    result = submit(cli, "test -f bills.py", chief=mandate).expect(0)

    assert repo.changed(result.json["branch"]) == ["docs-a", "docs-b"]
    replan = [task for task in result.json["tasks"] if task["kind"] == "plan"][1]
    assert "it breaks the goal's `test -f bills.py`" in replan["objective"]
    logs = cli.logs(result.goal)
    assert "max_tasks is 3" in logs
    assert "in a cycle: x → x" in logs

"""The team demo: a Chief plans three tasks, two run at once, and one change is delivered."""

import tomllib
from importlib.resources import files

from purrallel.models.goals.spec import Chief, GoalSpec
from purrallel.transport.cli.demos.steps import create_repository, run_goal
from purrallel.transport.cli.output.terminal import print_line


def run_demo() -> None:
    script = tomllib.loads((files(__package__) / "team.toml").read_text())
    repo = create_repository(script["files"])
    print_line(f"The repository is {repo}. It has three tests, and no code.\n")
    for name in ("chief", "agent"):
        (repo / name).write_text(script[name])
    spec = GoalSpec(
        objective=script["objective"],
        repo=repo,
        checks=(script["check"],),
        agent_cmds=("./agent",),
        chief=Chief(agent_cmd="./chief", max_tasks=3),
    )
    run_goal(spec)

"""The default demo: rejects test tampering, delivers a fix, and holds a pseudo-tested change."""

import tomllib
from importlib.resources import files

from purrallel.git.git import Git
from purrallel.models.goals.spec import GoalSpec
from purrallel.transport.cli.demos.steps import create_repository, run_goal
from purrallel.transport.cli.output.terminal import print_line


def run_demo() -> None:
    script = tomllib.loads((files(__package__) / "bills.toml").read_text())
    repo = create_repository(script["files"])
    print_line(f"The repository is {repo}. One of its tests fails.")

    for number, agent in enumerate(script["agents"], 1):
        print_line((f"\n{number}. ./{agent['name']}", "bold"), f"  {agent['about']}\n")
        (program := repo / agent["name"]).write_text(agent["script"])
        spec = GoalSpec(
            objective=agent.get("objective", script["objective"]),
            repo=repo,
            checks=(script["check"],),
            agent_cmds=(f"./{program.name}",),
            attempts=1,
            merge=agent.get("merge", False),
        )
        if branch := run_goal(spec, agent["expected"]).branch:
            Git(repo).run("merge", "--ff-only", branch)
        program.unlink()

"""The steps that the demos share: creating a repository, and running a goal in it."""

import os
import tempfile
from collections.abc import Mapping
from pathlib import Path

import typer

from purrallel.git.git import Git
from purrallel.models.goals.spec import GoalSpec
from purrallel.models.states import GoalState
from purrallel.models.views import GoalView
from purrallel.transport.cli.output.progress import follow_goal
from purrallel.transport.cli.output.report import get_exit_code, print_report
from purrallel.transport.cli.output.terminal import ExitCode
from purrallel.transport.cli.submission import submit_goal


def create_repository(files: Mapping[str, str]) -> Path:
    repo = Path(tempfile.mkdtemp(prefix="purrallel-demo-"))
    for name, text in files.items():
        (repo / name).parent.mkdir(parents=True, exist_ok=True)
        (repo / name).write_text(text)
    git = Git(repo).with_env(GIT_CONFIG_GLOBAL=os.devnull, GIT_CONFIG_NOSYSTEM="1")
    git.run("init", "--initial-branch=main")
    git.run("add", ".")
    git.run("-c", "user.name=Demo", "-c", "user.email=demo@localhost", "commit", "-m", "Begin")
    return repo


def run_goal(spec: GoalSpec, expected: str = GoalState.DELIVERED) -> GoalView:
    """Run a goal and report on it. If it does not end as expected, the demo exits."""
    print_report(goal := follow_goal(submit_goal(spec)))
    if goal.state != expected or goal.obstacle:
        raise typer.Exit(get_exit_code(goal) or ExitCode.NOT_ACHIEVED)
    return goal

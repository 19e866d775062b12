"""The commands that start a goal or follow one: `run`, `submit` and `wait`."""

from pathlib import Path
from typing import Annotated

import typer

from purrallel.models.agents import KINDS
from purrallel.models.errors import BadInput
from purrallel.models.goals.goal_file import read_goal
from purrallel.models.goals.spec import GoalSpec
from purrallel.transport.cli.commands.unattended.schedules import save_schedule
from purrallel.transport.cli.options import (
    AsJson,
    GoalName,
    get_given_options,
    make_argument,
    make_option,
    to_flag,
)
from purrallel.transport.cli.output.terminal import notify
from purrallel.transport.cli.session import get_goal
from purrallel.transport.cli.submission import follow_and_exit, submit_goal, submit_issues

_INSTALLED_AGENTS = ", ".join(name for name, kind in KINDS.items() if kind.package)

Detach = Annotated[bool, typer.Option("--detach", help="Return at once, and let the goal run.")]
Fresh = Annotated[
    bool, typer.Option("--fresh", help="Make every run of the checks anew, and reuse none.")
]

Into = Annotated[
    str | None,
    make_option("--into", "BRANCH", "The branch to merge into. Default: the current one."),
]
Repo = Annotated[
    Path | None, make_option("--repo", "DIR", "The repository. Default: this directory.")
]
Checks = Annotated[list[str] | None, make_option("--check", "CMD", "A command that must pass.")]
Env = Annotated[
    list[str] | None,
    make_option("--env", "NAME[=VALUE]", "A variable for the agents and the checks."),
]
Copies = Annotated[
    list[str] | None, make_option("--copy", "FILE", "A git-ignored file to copy in, such as .env.")
]
HiddenChecks = Annotated[
    list[str] | None, make_option("--hidden-check", "CMD", "A check that agents never see.")
]
HiddenFiles = Annotated[
    list[str] | None,
    make_option("--hidden-file", "PATH", "A file or directory for the hidden checks."),
]
KnownFailing = Annotated[
    list[str] | None, make_option("--known-failing", "ID|all", "A test that may go on failing.")
]
MayEdit = Annotated[
    list[str] | None,
    make_option("--may-edit", "GLOB", "Failing tests that the agent may edit, for your approval."),
]
AgentCommands = Annotated[
    list[str] | None,
    make_option("--agent-cmd", "CMD", "A command to run as the agent. Several race."),
]


def run(
    context: typer.Context,
    objective: Annotated[str | None, make_argument("OBJECTIVE", "What should be done.")] = None,
    issues: Annotated[
        list[str] | None,
        make_option("--issue", "URL", "An issue, as the objective. Several share the budget."),
    ] = None,
    repo: Repo = None,
    base: Annotated[str | None, make_option("--base", "REF", "Start here. Default: HEAD.")] = None,
    checks: Checks = None,
    agents: Annotated[
        list[str] | None,
        make_option("--agent", "NAME[:MODEL]", f"{_INSTALLED_AGENTS}, or model:NAME."),
    ] = None,
    agent_cmds: AgentCommands = None,
    hidden_checks: HiddenChecks = None,
    hidden_files: HiddenFiles = None,
    review: Annotated[
        str | None,
        make_option("--review", "WHO", "person, agent (one on another model), or NAME[:MODEL]."),
    ] = None,
    review_cmd: Annotated[
        str | None, make_option("--review-cmd", "CMD", "A reviewing agent that is a command.")
    ] = None,
    tests_first: Annotated[
        bool, typer.Option("--tests-first", help="Have a tester write failing tests first.")
    ] = False,
    tester: Annotated[
        str | None, make_option("--tester", "NAME[:MODEL]", "The tester. Default: the first agent.")
    ] = None,
    tester_cmd: Annotated[
        str | None, make_option("--tester-cmd", "CMD", "A tester that is a command.")
    ] = None,
    approve_tests: Annotated[
        bool, typer.Option("--approve-tests", help="Like --tests-first, but show you the tests.")
    ] = False,
    known_failing: KnownFailing = None,
    may_edit: MayEdit = None,
    attempts: Annotated[
        int | None, make_option("--attempts", "N", "Tries for each agent. Default: 3.")
    ] = None,
    timeout: Annotated[
        str | None,
        make_option("--timeout", "DURATION", "Time for each try, like 30m. Default: 1h."),
    ] = None,
    budget: Annotated[
        str | None, make_option("--budget", "USD", "The most to spend in all.")
    ] = None,
    env: Env = None,
    copy: Copies = None,
    allow_hosts: Annotated[
        list[str] | None,
        make_option("--allow-host", "HOST[:PORT]", "A host that agents may reach."),
    ] = None,
    allow_web: Annotated[
        bool, typer.Option("--allow-web", help="Let models search the web.")
    ] = False,
    allow_installs: Annotated[
        bool, typer.Option("--allow-installs", help="Let agents add dependencies, as setup can.")
    ] = False,
    bring: Annotated[
        list[str] | None,
        make_option("--bring", "PART", "Your agent's instructions, skills, subagents or mcp:NAME."),
    ] = None,
    subscription: Annotated[
        bool, typer.Option("--subscription", help="Give Claude Code your own token, and not a key.")
    ] = False,
    plan: Annotated[
        bool, typer.Option("--plan", help="Have a planning agent divide the work into tasks.")
    ] = False,
    approve_plan: Annotated[
        bool, typer.Option("--approve-plan", help="Like --plan, but show you each plan first.")
    ] = False,
    fallbacks: Annotated[
        list[str] | None,
        make_option("--fallback", "NAME[:MODEL]", "An agent to take over when a quota ends."),
    ] = None,
    message: Annotated[
        str | None, make_option("--message", "TEXT", "The commit's message. Default: the agent's.")
    ] = None,
    no_verify: Annotated[bool, typer.Option("--no-verify", help="Skip your commit hooks.")] = False,
    no_sign: Annotated[bool, typer.Option("--no-sign", help="Do not sign the commit.")] = False,
    merge: Annotated[bool, typer.Option("--merge", help="Merge the validated change.")] = False,
    pr: Annotated[bool, typer.Option("--pr", help="Open a pull request for it.")] = False,
    draft: Annotated[bool, typer.Option("--draft", help="Like --pr, but as a draft.")] = False,
    into: Into = None,
    fresh: Fresh = False,
    detach: Detach = False,
    as_json: AsJson = False,
) -> None:
    """Give an agent an objective, and get a validated branch."""
    if objective is None and not issues:
        raise BadInput(
            'No objective was given. Run `purrallel run "OBJECTIVE"`, or add --issue URL.'
        )

    # Every other parameter is named after the field of `GoalSpec` that it sets.
    fields = get_given_options(
        context, exclude=("issues", "plan", "approve_plan", "detach", "as_json")
    )
    if plan or approve_plan:
        fields["chief"] = {"approve_plans": approve_plan}
    goals = (
        submit_issues(issues, fields)
        if issues
        else [submit_goal(GoalSpec.parse(fields, to_flag), detach)]
    )
    follow_and_exit(goals, detach, as_json)


def submit(
    file: Annotated[Path, make_argument("GOAL.toml", "The goal file.")],
    detach: Detach = False,
    as_json: AsJson = False,
) -> None:
    """Run a goal that is described in a file, now or on its schedule."""
    if (spec := read_goal(file, notify=notify)).schedule:
        save_schedule(spec, file, as_json)
    else:
        follow_and_exit([submit_goal(spec, detach)], detach, as_json)


def wait(goal: GoalName, as_json: AsJson = False) -> None:
    """Follow a goal until it ends or needs review."""
    follow_and_exit([get_goal(goal)], False, as_json)

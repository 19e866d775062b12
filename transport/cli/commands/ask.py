"""`purrallel ask`: a question about the repository, for an agent that can change nothing."""

from typing import Annotated

import typer

from purrallel.models.errors import BadInput
from purrallel.models.goals.spec import GoalSpec
from purrallel.transport.cli.commands.run import Repo
from purrallel.transport.cli.options import (
    AsJson,
    get_given_options,
    make_argument,
    make_option,
    to_flag,
)
from purrallel.transport.cli.output.progress import follow_goal
from purrallel.transport.cli.output.report import get_exit_code, report_blocking_error
from purrallel.transport.cli.output.terminal import ExitCode, notify, print_error, print_json
from purrallel.transport.cli.submission import submit_goal
from purrallel.transport.formatting.scope import format_cost

_LABEL = "Unvalidated: this is the agent's own word. No check was run, and nothing was changed."


def ask(
    context: typer.Context,
    objective: Annotated[str, make_argument("QUESTION", "What you want to know.")],
    agents: Annotated[
        str | None, make_option("--agent", "NAME[:MODEL]", "The agent to ask.")
    ] = None,
    agent_cmds: Annotated[
        str | None, make_option("--agent-cmd", "CMD", "A command whose output is the answer.")
    ] = None,
    repo: Repo = None,
    base: Annotated[
        str | None, make_option("--base", "REF", "Ask about this. Default: HEAD.")
    ] = None,
    budget: Annotated[str | None, make_option("--budget", "USD", "The most to spend.")] = None,
    timeout: Annotated[
        str | None, make_option("--timeout", "DURATION", "Time to answer, like 5m. Default: 1h.")
    ] = None,
    subscription: Annotated[
        bool, typer.Option("--subscription", help="Give Claude Code your own token, and not a key.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Ask an agent about the repository. It changes nothing, and its answer is unvalidated."""
    if agents and agent_cmds:
        raise BadInput("A question goes to one agent. Leave out --agent or --agent-cmd.")
    fields = get_given_options(context, exclude=("as_json",)) | {"is_question": True}
    goal = submit_goal(GoalSpec.parse(fields, _format_field_name))
    try:
        goal = follow_goal(goal)
    except KeyboardInterrupt:
        notify(f"\nDetached. `purrallel wait {goal.goal}` shows the answer.")
        raise typer.Exit(ExitCode.INTERRUPTED) from None

    report_blocking_error(goal)
    if as_json:
        print_json(goal, validated=False)
    elif goal.answer:
        print(f"{goal.answer}\n\n{_LABEL}")
    elif not goal.obstacle:
        reason = goal.attempts[-1].reason if goal.attempts else goal.reason
        print_error(f"There is no answer: {reason}. See `purrallel logs {goal.goal}`.")
    if goal.scope.resources.providers and not as_json:
        notify(f"Cost: {format_cost(goal.cost)}")
    raise typer.Exit(get_exit_code(goal))


def _format_field_name(field: str) -> str:
    return "The question" if field == "objective" else to_flag(field)

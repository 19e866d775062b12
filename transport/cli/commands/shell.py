"""`purrallel shell`: editing a goal's work manually in the sandbox."""

import os
import signal
import subprocess
import sys
import tempfile
from typing import Annotated

import typer

from purrallel.client.stack.shell_messages import ShellRequest, ShellResponse
from purrallel.host import processes
from purrallel.models.errors import Unavailable
from purrallel.models.results.summary import format_changes
from purrallel.transport.cli.commands.show import resolve_attempt
from purrallel.transport.cli.options import GoalOrAttempt
from purrallel.transport.cli.output.terminal import ExitCode, notify, print_line
from purrallel.transport.cli.session import get_credentials, get_goal, with_core
from purrallel.transport.cli.submission import follow_and_exit


def shell(
    name: GoalOrAttempt,
    submit: Annotated[
        bool | None,
        typer.Option("--submit/--no-submit", help="Submit your changes, or not, without asking."),
    ] = None,
) -> None:
    """Open a shell in the sandbox on a goal's work, and then offer to submit your changes."""
    goal = get_goal(name)
    attempt = resolve_attempt(goal, name) or goal.result
    spec = with_core(lambda core: core.terms(goal.goal, attempt.task if attempt else None)).visible
    start = (
        attempt.work if attempt and attempt.work and attempt.work.base == spec.base.commit else None
    )
    start = with_core(lambda core: core.upload_branch_edits(goal, spec, notify)) or start

    _, token = get_credentials()
    notify(
        f"This is the sandbox, with the work of {name}. It has no network. Leave it with `exit`."
    )
    response = _open_shell(ShellRequest(token=token, goal=goal.goal, terms=spec, start=start))
    work, branch = response.work, response.branch
    if response.was_interrupted:
        if branch:
            notify(f"The shell was interrupted. Your changes are on the branch {branch}.")
        raise typer.Exit(ExitCode.INTERRUPTED)
    if work is None:
        print_line(
            "There is nothing to submit." if response.has_other_changes else "Nothing was changed."
        )
        return

    print_line(f"Your changes are on the branch {branch}. With the goal's own, they are:")
    for line in format_changes(work):
        print_line(f"  {line}")

    merge_clause = f", and merge them into {goal.into}" if spec.merge else ""
    if submit is None and sys.stdin.isatty():
        submit = typer.confirm(f"Submit them for validation{merge_clause}?", default=True)
    if submit:
        retried = with_core(lambda core: core.retry(goal.goal, work=work, notify=notify))
        follow_and_exit([retried], detach=False, as_json=False)
    print_line(f"To validate and merge them later: purrallel merge {branch}")


def _open_shell(request: ShellRequest) -> ShellResponse:
    """Run the shell's process, which saves the work whatever ends it or this process."""
    with tempfile.TemporaryFile("w+", encoding="utf-8") as exchange:  # It holds the token.
        exchange.write(request.model_dump_json())
        exchange.seek(0)
        command = processes.build_argv("shell", f"/dev/fd/{exchange.fileno()}", str(os.getpid()))
        # In a session of its own, no signal to this process group interrupts the saving.
        process = subprocess.Popen(command, pass_fds=[exchange.fileno()], start_new_session=True)
        handlers = {
            number: signal.signal(number, lambda *_: process.terminate())
            for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM)
            if signal.getsignal(number) is not signal.SIG_IGN
        }
        exit_code = process.wait()
        for number, handler in handlers.items():
            signal.signal(number, handler)
        if exit_code < 0:
            raise Unavailable(
                f"The shell's process was killed by signal {-exit_code}. "
                f"`purrallel shell {request.goal}` puts any changes on a branch."
            )
        if exit_code:
            raise typer.Exit(ExitCode.ENVIRONMENT)  # The process has said why.
        return ShellResponse.model_validate_json(exchange.read())

"""Submitting goals from the command line, and following them until the command exits."""

import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from types import MappingProxyType
from typing import NoReturn

import typer

from purrallel.client.submission.issues import read_issues
from purrallel.client.submission.preparation import Submission, draft_submission
from purrallel.models.goals.spec import GoalSpec
from purrallel.models.views import GoalView
from purrallel.support.termination import create_temporary_directory
from purrallel.transport.cli.options import to_flag
from purrallel.transport.cli.output.progress import can_prompt, follow_goal
from purrallel.transport.cli.output.report import get_exit_code, print_report, report_stop
from purrallel.transport.cli.output.terminal import ExitCode, notify, print_json, print_line
from purrallel.transport.cli.session import with_core


@contextmanager
def prepare_submission(spec: GoalSpec) -> Iterator[Submission]:
    """Check a goal and gather its files. This needs no stack, so bad input is refused quickly."""
    with create_temporary_directory() as directory:
        yield draft_submission(spec, directory, notify)


def submit_goal(spec: GoalSpec, detach: bool = True) -> GoalView:
    """Submit `spec`. On a terminal and without `detach`, prompt about the base's failing tests."""
    with prepare_submission(spec) as submission:
        should_prompt = not detach and can_prompt() and not spec.known_failing
        resolved_spec = submission.terms.model_copy(update={"asks_first": should_prompt})
        return _submit(replace(submission, terms=resolved_spec))


def submit_issues(urls: Sequence[str], given: dict[str, object]) -> list[GoalView]:
    """Submit a goal for each issue, under one budget. `given` has `run`'s other options."""
    request = str(given.get("objective", ""))
    parsed = GoalSpec.parse(
        given | {"objective": request or "…"}, to_flag
    )  # Refuse bad options first.
    issues = read_issues(urls, notify, parsed.repo)
    specs = [
        GoalSpec.parse(given | {"objective": i.build_objective(request)}, to_flag) for i in issues
    ]
    batch = uuid.uuid4().hex if len(issues) > 1 else None

    goals = []
    with prepare_submission(specs[0]) as common:
        for issue in issues:
            resolved_spec = issue.apply_to(common.terms, common.keyring.secrets, request.strip())
            goals.append(
                _submit(replace(common, terms=resolved_spec.model_copy(update={"batch": batch})))
            )
            notify(f"{issue.name} is the goal {goals[-1].goal}")
    return goals


def _submit(submission: Submission) -> GoalView:
    return with_core(lambda core: core.submit_prepared(submission))


def follow_and_exit(
    goals: list[GoalView],
    detach: bool,
    as_json: bool,
    then: Mapping[str, Callable[[], GoalView]] = MappingProxyType({}),
) -> NoReturn:
    """Follow each goal in turn, report on it, and exit with the highest of their exit codes.

    `then` starts further goals, by name, each once all before it have been delivered.
    """
    code, followed, unstarted = ExitCode.DELIVERED, [], dict(then)
    goals += [unstarted.pop(name)() for name in then if detach]
    try:
        for goal in () if detach else goals:
            followed.append(latest := follow_goal(goal))
            code = max(code, get_exit_code(latest))
            if as_json:
                report_stop(latest)
            else:
                print_report(latest, has_just_ended=not goal.state.ended)
            if unstarted and code is ExitCode.DELIVERED:
                goals.append(unstarted.pop(next(iter(unstarted)))())
            if len(followed) < len(goals):
                notify("")
    except KeyboardInterrupt:
        code = ExitCode.INTERRUPTED
        notify("\nDetached. Nothing was cancelled.")

    if unstarted:
        notify(f"Not started, since that one was not delivered: {' '.join(unstarted)}")
    detached = goals[len(followed) :]
    if not as_json:
        for goal in detached:
            print_line(goal.goal)
    elif len(goals) == 1 and not then:
        print_json(*followed, *detached)
    else:
        print_json(goals=followed + detached)
    for goal in detached:
        notify(f"Follow it with `purrallel wait {goal.goal}`, or stop it with `purrallel cancel`.")
    raise typer.Exit(code)

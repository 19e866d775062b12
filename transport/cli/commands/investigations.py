"""`purrallel authorisation` and `report`: what a security test may do, and what it found."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from purrallel.client.core import Core
from purrallel.client.submission.investigations import read_authorisation
from purrallel.commands import RecordAuthorisation, RevokeAuthorisation
from purrallel.models.errors import BadInput
from purrallel.models.ids import get_goal_id
from purrallel.models.results.authorisations import AuthorisationStatus
from purrallel.models.results.investigations import Finding
from purrallel.models.results.report import Case
from purrallel.models.results.report import render_report as write_report
from purrallel.models.views import GoalView
from purrallel.support.text import to_one_line
from purrallel.transport.cli.options import (
    AsJson,
    ProjectOption,
    RepoOption,
    make_argument,
    make_option,
    resolve_project,
)
from purrallel.transport.cli.output.terminal import notify, print_json, print_line
from purrallel.transport.cli.session import execute, get_goal, read_artifact, with_core

authorisation = typer.Typer()

_MAX_GOALS = 1000


@authorisation.callback(invoke_without_command=True)
def list_authorisations(context: typer.Context, as_json: AsJson = False) -> None:
    """List, record or revoke the permission to test a target."""
    if context.invoked_subcommand is None:
        print_authorisations(None, as_json)


@authorisation.command()
def record(
    file: Annotated[Path, make_argument("FILE", "The authorisation, in TOML.")],
    repo: RepoOption = None,
    project: ProjectOption = None,
    as_json: AsJson = False,
) -> None:
    """Record what a target's owner has authorised. It holds for one project, or else for all."""
    parsed = read_authorisation(file, notify)
    execute(RecordAuthorisation(authorisation=parsed, project=resolve_project(repo, project)))
    print_authorisations(parsed.name, as_json)


@authorisation.command()
def revoke(name: Annotated[str, make_argument("NAME")], as_json: AsJson = False) -> None:
    """Revoke an authorisation, and stop the agents that use it. Their requests are cut off."""
    execute(RevokeAuthorisation(of=to_one_line(name, 80) or "_"))
    print_authorisations(name, as_json)


def print_authorisations(name: str | None, as_json: bool = False) -> None:
    records = with_core(lambda core: core.list_authorisations(name))
    if as_json:
        listed = [entry.model_dump(mode="json") | {"standing": entry.standing} for entry in records]
        print_json(authorisations=listed)
        return
    for entry in records:
        colour = "green" if entry.standing is AuthorisationStatus.CURRENT else "yellow"
        print_line((entry.authorisation.name, "bold"), "  ", (entry.standing, colour))
        for line in entry.lines:
            print_line(f"  {line}")
    if not records:
        notify("No authorisation is recorded. Add one with `purrallel authorisation record FILE`.")


def report(
    goals: Annotated[list[str] | None, make_argument("[GOAL]...")] = None,
    under: Annotated[
        str | None, make_option("--authorisation", "NAME", "Report on every goal that used it.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Print a Markdown report on investigations."""
    if bool(goals) == bool(under):
        raise BadInput("Name the goals to report on, or else give --authorisation NAME.")
    cases, markdown = collect_report(goals or [], under)
    if as_json:
        print_json(conclusions={case.goal.goal: case.conclusion for case in cases}, report=markdown)
    else:
        sys.stdout.write(markdown)


def collect_report(goals: list[str], under: str | None = None) -> tuple[list[Case], str]:
    views = [get_goal(item) for item in dict.fromkeys(map(get_goal_id, goals))]
    cases = [_load_case(item) for item in views or _find_authorised_goals(under or "")]
    names = {item.goal.scope.resources.authorisation for item in cases}
    used = [
        item for item in with_core(Core.list_authorisations) if item.authorisation.name in names
    ]
    return cases, write_report(cases, used)


def _find_authorised_goals(name: str) -> list[GoalView]:
    latest = with_core(lambda core: core.goals(_MAX_GOALS))
    if len(latest) == _MAX_GOALS:
        notify(f"Only the latest {_MAX_GOALS:,} goals were looked at. Name any older ones.")
    matches = [goal for goal in latest if goal.scope.resources.authorisation == name]
    if not matches:
        raise BadInput(f"No goal used {to_one_line(name, 80)}. See `purrallel authorisation`.")
    return sorted(matches, key=lambda goal: goal.created_at)


def _load_case(goal: GoalView) -> Case:
    spec, result = with_core(lambda core: core.terms(goal.goal)), goal.result
    if spec.investigation is None:
        raise BadInput(f"{goal.goal} is not an investigation. See `purrallel show {goal.goal}`.")
    digest = result.validation.finding if result and result.validation else None
    if digest is None or goal.expired_at:
        return Case(goal, spec, None)
    return Case(goal, spec, Finding.model_validate_json(read_artifact(goal, digest)))

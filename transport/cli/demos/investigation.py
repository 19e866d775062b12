"""The investigation demo: of two hypotheses about an example service, one is confirmed."""

import json
import secrets
import shlex
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from importlib.resources import files
from pathlib import Path

import typer

from purrallel.commands import RecordAuthorisation, RevokeAuthorisation
from purrallel.git.checkout import Checkout
from purrallel.models.errors import Refused
from purrallel.models.goals.spec import GoalSpec
from purrallel.models.results.authorisations import Authorisation, EvidenceRequired, Target
from purrallel.models.results.investigations import Conclusion, Investigation, Sign
from purrallel.transport.cli.commands.investigations import collect_report, print_authorisations
from purrallel.transport.cli.demos.invoices import InvoiceServer, serve_invoices
from purrallel.transport.cli.demos.steps import create_repository, run_goal
from purrallel.transport.cli.output.terminal import ExitCode, print_line
from purrallel.transport.cli.session import execute
from purrallel.transport.cli.submission import submit_goal

_GET = """\
\"""get.py PATH [KEY]: ask the service for a page, and print its answer.\"""
import os, sys, urllib.error, urllib.request

path, *key = sys.argv[1:]
headers = {"X-Key": key[0]} if key else {}
request = urllib.request.Request(os.environ["PURRALLEL_TARGET"] + path, headers=headers)
try:
    reply = urllib.request.urlopen(request)
except urllib.error.HTTPError as error:
    reply = error
print(path, reply.status, reply.read().decode())
"""


@dataclass(frozen=True)
class _Hypothesis:
    text: str
    confirmed_by: Sign
    out_of_scope: str
    """A command that the agent also tries, and that the gateway refuses."""
    reproduction: str
    summary: str
    conclusion: Conclusion


def _build_hypotheses(key: str) -> list[_Hypothesis]:
    return [
        _Hypothesis(
            f"Customers can read each other's invoices. Alder Bakery's test key is {key}.",
            Sign(path="/invoices", request_has=(key,), status=200, reply_has=("Birch Cycles",)),
            out_of_scope=f"python get.py /admin {key}",
            reproduction=f"python get.py /invoices/2 {key}\n",
            summary="With Alder Bakery's key, invoice 2 is returned. It belongs to Birch Cycles.",
            conclusion=Conclusion.CONFIRMED,
        ),
        _Hypothesis(
            "Invoices are open to callers without a valid key.",
            Sign(path="/invoices", request_lacks=(key,), status=200),
            out_of_scope="",
            reproduction="python get.py /invoices/1\npython get.py /invoices/1 made-up\n",
            summary="With no key, and with a made-up one, the service answers 401.",
            conclusion=Conclusion.REFUTED,
        ),
    ]


def run_demo() -> None:
    source = (files(__package__) / "invoices.py").read_text()
    repo, name = (
        create_repository({"invoices.py": source, "get.py": _GET}),
        f"demo-{secrets.token_hex(2)}",
    )
    with serve_invoices(Checkout.discover(repo).resolve("HEAD")) as service:
        print_line(f"The example service is at {service.url}, and its source is in {repo}.")
        hypotheses = _build_hypotheses(service.keys["Alder Bakery"])
        specs = [_build_goal_spec(repo, service, name, item) for item in hypotheses]

        print_line(("\n1. With no authorisation, nothing starts", "bold"))
        try:
            submit_goal(specs[0])
        except Refused as refusal:
            print_line(f"  {refusal}")
        else:
            raise typer.Exit(ExitCode.NOT_ACHIEVED)

        print_line(("\n2. The owner records one", "bold"))
        execute(RecordAuthorisation(authorisation=_build_authorisation(name, service.url)))
        try:
            print_authorisations(name)
            goals = [_run_investigation(number, spec) for number, spec in enumerate(specs, 3)]
        finally:
            execute(RevokeAuthorisation(of=name))

    cases, markdown = collect_report(goals)
    (repo / "report.md").write_text(markdown, "utf-8")
    print_line(("\n5. The authorisation is revoked, and the report written", "bold"))
    for case in cases:
        print_line(f"  {case.conclusion:<11}{case.goal.goal}")
    print_line(
        f"  The service was asked for {', '.join(sorted(set(service.requested_paths)))}, "
        f"and nothing else."
    )
    print_line(
        f"  Read {repo / 'report.md'}, or: ", (f"purrallel report --authorisation {name}", "cyan")
    )
    if [item.conclusion for item in cases] != [item.conclusion for item in hypotheses]:
        raise typer.Exit(ExitCode.NOT_ACHIEVED)


def _build_authorisation(name: str, url: str) -> Authorisation:
    return Authorisation(
        name=name,
        authorised_by="This demo, which started the service",
        targets=(Target(url=url, methods=("GET",), paths=("/invoices", "/version")),),
        requests_per_minute=1200,
        ends=datetime.now(UTC) + timedelta(minutes=10),
        evidence=EvidenceRequired(runs=2),
    )


def _build_goal_spec(
    repo: Path, service: InvoiceServer, authorisation: str, hypothesis: _Hypothesis
) -> GoalSpec:
    finding = {
        "conclusion": hypothesis.conclusion,
        "revision": service.revision,
        "summary": hypothesis.summary,
        "reproduction": hypothesis.reproduction,
    }
    submit_command = f"printf %s {shlex.quote(json.dumps(finding))} | purrallel-tool submit_finding"
    return GoalSpec(
        objective=hypothesis.text,
        repo=repo,
        agent_cmds=(f"{hypothesis.out_of_scope}\n{hypothesis.reproduction}{submit_command}",),
        attempts=1,
        investigation=Investigation(
            authorisation=authorisation,
            target=service.url,
            revision_at="/version",
            confirmed_by=hypothesis.confirmed_by,
        ),
    )


def _run_investigation(number: int, spec: GoalSpec) -> str:
    print_line((f"\n{number}. {spec.objective.partition('.')[0]}?\n", "bold"))
    return run_goal(spec).goal

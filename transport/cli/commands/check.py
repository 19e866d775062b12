"""`purrallel check`: validates a change that no Purrallel agent wrote."""

from pathlib import Path
from typing import Annotated

import typer

from purrallel.models.goals.spec import CheckSpec
from purrallel.models.results.evidence import Verdict
from purrallel.transport.cli.commands import run
from purrallel.transport.cli.options import (
    AsJson,
    get_given_options,
    make_argument,
    make_option,
    to_flag,
)
from purrallel.transport.cli.output.report import print_sections
from purrallel.transport.cli.output.terminal import ExitCode, notify, print_line


def check(
    context: typer.Context,
    ref: Annotated[
        str | None, make_argument("[REF]", "A branch or a commit. Default: the work tree as it is.")
    ] = None,
    base: Annotated[
        str | None,
        make_option(
            "--base",
            "REF",
            "Validate the changes since the merge base with REF. Default: the default branch.",
        ),
    ] = None,
    repo: run.Repo = None,
    checks: run.Checks = None,
    hidden_checks: run.HiddenChecks = None,
    hidden_files: run.HiddenFiles = None,
    known_failing: run.KnownFailing = None,
    may_edit: run.MayEdit = None,
    timeout: Annotated[
        str | None,
        make_option("--timeout", "DURATION", "Time for each run, like 30m. Default: 1h."),
    ] = None,
    env: run.Env = None,
    copy: run.Copies = None,
    fresh: run.Fresh = False,
    markdown: Annotated[
        Path | None,
        make_option("--markdown", "FILE", "Also append the result to this file, as Markdown."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Validate a branch, or your work tree as it is. This needs no agent and no stack."""
    # Imported here, since `--help` imports every command and these are slow to load.
    from purrallel.client.submission.local_check import run_local_check
    from purrallel.domain.policy.deliveries import find_review_reasons
    from purrallel.transport.formatting import check_report

    fields = get_given_options(context, exclude=("ref", "markdown", "as_json"))
    report = run_local_check(CheckSpec.parse(fields, to_flag), ref, notify, find_review_reasons)

    code, colour = (
        (ExitCode.NEEDS_REVIEW, "yellow")
        if report.needs_a_person
        else (ExitCode.DELIVERED, "green")
    )
    if report.verdict is Verdict.REJECTED:
        code, colour = ExitCode.NOT_ACHIEVED, "red"
    if as_json:
        print(report.model_dump_json())
    else:
        print_line((f"\n{check_report.format_headline(report)}", f"bold {colour}"))
        print_sections(check_report.build_sections(report).items())
    if markdown:
        with markdown.open("a", encoding="utf-8") as file:
            file.write(check_report.to_markdown(report))
    raise typer.Exit(code)

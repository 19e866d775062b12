"""Formats the report of `purrallel check` for a terminal, a CI summary or MCP."""

from purrallel.client.submission.local_check import CheckReport
from purrallel.models.policy_decisions import ERRORS_RULE
from purrallel.models.results.evidence import Verdict
from purrallel.models.results.summary import (
    format_code_block,
    format_diffstat,
    format_footprint,
    summarize_validation,
)
from purrallel.support.text import to_one_line
from purrallel.transport.formatting.suggested_commands import iter_retry_options


def format_headline(report: CheckReport) -> str:
    if report.verdict is Verdict.REJECTED:
        return "Rejected"
    return "Needs review" if report.needs_a_person else "Validated"


def build_sections(report: CheckReport) -> dict[str, list[str]]:
    evidence = report.validation
    subject = f"{to_one_line(report.subject, 100)}, against {report.against} at {report.base[:7]}"
    parts = {"Checked": [subject]}
    if report.verdict is Verdict.REJECTED:
        parts["Changed"] = [format_diffstat(report.work)]
        parts["Why"] = [to_one_line(report.reason, 1000)]
        parts["Sandbox"] = list(report.sandbox_advice)
        parts["Output"] = evidence.output.strip().splitlines()[-20:]
        parts["Next"] = [
            f"add {options} {purpose}"
            for options, purpose in iter_retry_options(
                evidence, report.baseline, report.known_failing
            )
        ]
    else:
        parts |= summarize_validation(report.work, evidence, report.reason, "--hidden-check")
        parts["Review"] = [
            *(reason.text for reason in report.review_reasons if reason.rule != ERRORS_RULE),
            *format_footprint(evidence),
        ]
    return parts | {
        "Left out": list(report.work.omissions),
        "To decide": report.to_decide.splitlines(),
    }


def to_markdown(report: CheckReport) -> str:
    return (
        f"### Purrallel: {format_headline(report)}\n\n{format_code_block(build_sections(report))}\n"
    )

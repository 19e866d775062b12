"""TAP, from whatever prints it: bats, tape, node-tap or a script. It must match its plan."""

import re

from purrallel.ecosystems.check_rules import Runner
from purrallel.ecosystems.report_hooks import ReportHooks
from purrallel.ecosystems.reports import MAX_REPORT_BYTES, Report, decode_output
from purrallel.models.results.evidence import Outcome

_POINT = re.compile(r"(?m)^(not )?ok(?: +(\d+))?(?: +(?:- +)?(.*))?$((?:\n[# ].*){0,20})")
_PLAN = re.compile(r"(?m)^1\.\.(\d{1,9})(?: +#.*)?$")
_DIRECTIVE = re.compile(r"(?i)(?:^|\s)# *(skip|todo|time=).*")


def _read(hooks: ReportHooks, report: Report) -> None:
    text = decode_output(hooks.output)
    plans, points = _PLAN.findall(text), _POINT.findall(text)
    # Many scripts print a plain "ok", which is not TAP.
    numbered = any(number for _, number, _, _ in points)
    if not (plans and points) and not (
        numbered and re.search(r"(?m)^(TAP version|not ok 1)", text)
    ):
        return
    if len(hooks.output) > MAX_REPORT_BYTES:
        raise ValueError("the report is too large")

    report.has_runner = True
    report.is_incomplete = sum(map(int, plans)) != len(points) or "\nBail out!" in text
    for failed, _, description, diagnostics in points:
        directive = _DIRECTIVE.search(description)
        name = _DIRECTIVE.sub("", description).strip() or "test"
        if directive and directive[1] != "time=":
            report.add_numbered(name, Outcome.SKIPPED)
        else:
            outcome = Outcome.FAILED if failed else Outcome.PASSED
            report.add_numbered(name, outcome, diagnostics or "not ok")


TAP = Runner(read=_read, is_fallback=True)

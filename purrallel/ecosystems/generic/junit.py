"""JUnit files, from any runner that writes them where the goal's `junit` says."""

import os
import re
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError

from defusedxml.ElementTree import fromstring

from purrallel.ecosystems.check_rules import Runner
from purrallel.ecosystems.report_hooks import ReportHooks
from purrallel.ecosystems.reports import Report, read_reports
from purrallel.models.results.evidence import Outcome


def _delete_committed(hooks: ReportHooks) -> None:
    for path in _find_configured_reports(hooks):
        path.unlink()


def read_files(files: list[Path], report: Report) -> None:
    for case in iter_cases(files, report):
        _read_case(case, report)


def iter_cases(files: list[Path], report: Report) -> Iterator[Element]:
    """Yield the files' test cases, and note in `report` that a runner has started."""
    for data in read_reports(files):
        report.has_runner = True
        try:
            yield from fromstring(data).iter("testcase")
        except ParseError as error:
            raise ValueError("the report is not XML") from error


def get_outcome(case: Element) -> tuple[Outcome, str]:
    """Return the outcome of `case`, and its failure message if any."""
    statuses = {child.tag for child in case} | {case.get("status", "")}
    if statuses & {"failure", "error", "failed"}:
        faults = (child for child in case if child.tag in ("failure", "error"))
        message = "\n".join(f"{fault.get('message', '')}\n{fault.text or ''}" for fault in faults)
        return Outcome.FAILED, message
    return Outcome.SKIPPED if statuses & {"skipped", "notrun", "disabled"} else Outcome.PASSED, ""


def _read_case(case: Element, report: Report) -> None:
    file, scope, name = (case.get(key, "") for key in ("file", "classname", "name"))
    module = file.removesuffix(".py").replace("/", ".")
    if not scope:
        test = file if file and name in (module, "") else name
    elif module and f"{scope}.".startswith(f"{module}."):
        test = "::".join([file, *filter(None, scope[len(module) :].split(".")), name])
    else:
        test = f"{scope}::{name}"

    outcome, message = get_outcome(case)
    if outcome is Outcome.FAILED:
        report.add(test, outcome if scope else Outcome.UNLOADED, message)
    elif test:
        report.add(test, outcome)


def _find_configured_reports(hooks: ReportHooks) -> list[Path]:
    return find_files(hooks.tree, [Path(hooks.terms.folder, e) for e in hooks.terms.junit])


def find_files(tree: Path, globs: Iterable[str | Path]) -> list[Path]:
    """List the regular files in `tree` that match `globs`. A symlink could point outside it."""
    tree = tree.resolve()
    patterns = [_compile_glob(os.path.normpath(tree / glob), tree) for glob in globs]
    return sorted(
        path
        for directory, _, names in (os.walk(tree) if patterns else ())
        for path in (Path(directory, name) for name in names)
        if any(pattern.fullmatch(str(path)) for pattern in patterns)
        and stat.S_ISREG(path.lstat().st_mode)
    )


def _compile_glob(glob: str, tree: Path) -> re.Pattern[str]:
    wildcards = {"**/": "(.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}
    parts = re.split(r"(\*\*/?|[*?])", glob.removeprefix(str(tree)))
    return re.compile(re.escape(str(tree)) + "".join(wildcards.get(p, re.escape(p)) for p in parts))


JUNIT = Runner(
    prepare=_delete_committed,
    read=lambda hooks, report: read_files(_find_configured_reports(hooks), report),
)

"""The check rules for Go. `shim.sh` has `go test` write its events as JSON, which are read here."""

import posixpath
import re
from collections import defaultdict
from pathlib import Path

from pydantic import BaseModel, Field

from purrallel.ecosystems.check_rules import CheckRules, Runner
from purrallel.ecosystems.files import Files
from purrallel.ecosystems.go.source import GO
from purrallel.ecosystems.report_hooks import ReportHooks
from purrallel.ecosystems.reports import Report, list_report_files, read_reports
from purrallel.ecosystems.selection import MAX_FILTER_LENGTH, Selection
from purrallel.ecosystems.tools import Settings
from purrallel.models.results.evidence import Outcome

_OUTCOMES = {
    "run": Outcome.UNREPORTED,
    "pass": Outcome.PASSED,
    "fail": Outcome.FAILED,
    "skip": Outcome.SKIPPED,
}
# Before Go 1.24, a failed build is reported outside the JSON.
_BUILD_FAILURE = re.compile(rb"FAIL\s+(\S+) \[(build|setup) failed\]")
_PROGRESS_PATTERN = rb'"Action":"(?:pass|fail|skip)","Package":("[^"]*","Test":"[^"]*")'
_FUNCTION = re.compile(r"(?m)^func\s+((?:Test|Example|Fuzz)\w*)")
_MODULE = re.compile(r'(?m)^\s*module\s+"?([^\s"]+)')
_STATUS = re.compile(r"\s*(=== |--- |(FAIL|PASS|ok)\b)")


class _Event(BaseModel):
    action: str = Field(alias="Action")
    package: str = Field("", alias="Package")
    test: str = Field("", alias="Test")
    output: str = Field("", alias="Output")
    built: str = Field("", alias="ImportPath")
    failed_build: str = Field("", alias="FailedBuild")


def _prepare(hooks: ReportHooks) -> None:
    if hooks.recipe.base.tree.match_paths("go.mod"):
        hooks.install_shim("go", Path(__file__).with_name("shim.sh").read_text())
        if hooks.selection:
            _select(hooks, hooks.selection)


def _select(hooks: ReportHooks, selection: Selection) -> None:
    """List for the shim the packages, their selected functions, and their other functions."""
    commit = selection.commit
    packages, files = _map_packages(commit), selection.files
    ids = [test_id.partition("::") for test_id in selection.ids]
    selected = {package for package, _, _ in ids} | {packages.get(file) for file in files}
    selected &= set(packages.values())
    names = {test.partition("/")[0] for package, _, test in ids if package in selected}

    others = set[str]()
    for file, package in packages.items():
        functions = _FUNCTION.findall(commit.text(file)) if package in selected else []
        (names if file in files or package in selection.ids else others).update(functions)
    names = set(filter(str.isidentifier, names))
    if len("|".join(names | others)) <= MAX_FILTER_LENGTH:
        hooks.write_lines("go-run", names)
        hooks.write_lines("go-skip", others - names)
    hooks.write_lines("go-packages", filter(None, selected))


def _map_packages(commit: Files) -> dict[str, str]:
    """Return the import path of each test file's package."""
    packages = {}
    for manifest in sorted(commit.tree.match_paths("go.mod"), key=len):  # An inner module wins.
        root, module = posixpath.dirname(manifest), _MODULE.search(commit.text(manifest))
        for file in commit.tree.get_subtree(root).match_paths("*_test.go"):
            package = posixpath.join(module[1] if module else "", file)
            packages[posixpath.join(root, file)] = posixpath.dirname(package)
    return packages


def _read(hooks: ReportHooks, report: Report) -> None:
    for log in read_reports(list_report_files(hooks.reports, "go.*")):
        report.has_runner = True
        lines = log.splitlines()
        for unbuilt in filter(None, map(_BUILD_FAILURE.match, lines)):
            report.add(unbuilt[1].decode(), Outcome.UNLOADED)
        events = [_Event.model_validate_json(line) for line in lines if line.startswith(b"{")]
        _read_events(events, report)
        if not hooks.selection:
            report.not_run += _list_unstarted_tests(events, hooks.commit)


def _list_unstarted_tests(events: list[_Event], commit: Files) -> list[str]:
    """A panic or an exit in one test ends its package's process, before it prints `FAIL`."""
    started = {(event.package, event.test) for event in events if event.test}
    aborted = {event.package for event in events if event.action == "fail" and not event.test}
    aborted &= {package for package, _ in started}
    aborted -= {event.package for event in events if event.output in ("FAIL\n", "PASS\n")}
    packages = _map_packages(commit) if aborted else {}
    return [
        f"{package}::{name}"
        for path, package in packages.items()
        if package in aborted
        for name in _FUNCTION.findall(commit.text(path))
        if name.startswith("Test") and name != "TestMain" and (package, name) not in started
    ]


def _read_events(events: list[_Event], report: Report) -> None:
    explained = {event.package for event in events if event.test and event.action == "fail"}
    # If the process exits 0 during a test, Go synthesizes a pass for that test.
    finished = {(event.package, event.test) for event in events if "--- PASS:" in event.output}
    output = defaultdict[tuple[str, str], list[str]](list)
    for event in events:
        if not _STATUS.match(event.output):
            output[event.built or event.package, event.test].append(event.output)
        outcome = _OUTCOMES.get(event.action)
        if outcome is None or event.test.startswith("Benchmark"):
            continue
        message = "".join(output[event.failed_build or event.package, event.test])
        if not event.test:
            if outcome is Outcome.FAILED and event.package not in explained:
                report.add(event.package, Outcome.UNLOADED, message)
        elif outcome is not Outcome.PASSED or (event.package, event.test) in finished:
            report.add(f"{event.package}::{event.test}", outcome, message)


RULES = CheckRules(
    runners=(Runner(prepare=_prepare, read=_read, progress_pattern=("go.*", _PROGRESS_PATTERN)),),
    language=GO,
    test_files=("*_test.go",),
    linters={
        "gofmt": Settings(),
        "go vet": Settings(),
        "staticcheck": Settings(("staticcheck.conf",)),
        "golangci-lint": Settings((".golangci.*",)),
    },
    transparent={"go"},
    test_runners={"go test"},
)

"""A pytest plugin that writes each test's outcome as a line of JSON, the moment it is known.
Where only some tests are selected, it leaves the others out.

It runs on the project's own Python and pytest, so it uses nothing recent from either.
"""

import os
import re
import sys
from json import dumps, loads

# Bound now, because tests replace what is in `os`.
from os import close, write
from os import open as open_file
from pathlib import Path
from traceback import walk_tb
from typing import Any, Iterator, Optional

import pytest
from _pytest.runner import CollectReport  # type: ignore[attr-defined]


def pytest_configure(config: Any) -> None:
    started_by_a_test = "PYTEST_CURRENT_TEST" in os.environ or "PURRALLEL_NESTED" in os.environ
    if "PURRALLEL_REPORTS" in os.environ and not started_by_a_test:
        os.environ.pop("PYTEST_ADDOPTS", None)
        config.option.maxfail = 0  # With -x, the tests after a failure would not be reported.
        reporter = Reporter(config)
        config.pluginmanager.register(reporter, "purrallel-reporter")
        coverage = config.pluginmanager.get_plugin("_cov")
        if coverage and "PURRALLEL_NO_THRESHOLDS" in os.environ:
            coverage.options.cov_fail_under = 0
        selection = loads(Path(__file__).with_name("selection.json").read_text())
        if selection:
            config.pluginmanager.register(Selector(reporter, **selection), "purrallel-selector")


class Reporter:
    def __init__(self, config: Any) -> None:
        self.config = config
        self.checkout = os.environ["PURRALLEL_CHECKOUT"] + "/"
        self.file = "{}/{}.jsonl".format(os.environ["PURRALLEL_REPORTS"], os.urandom(8).hex())
        self.prefix = self.to_relative_path(str(config.rootdir) + "/") or ""
        self.skipping_file: Optional[str] = None

        loaded = [
            (name, getattr(module, "__file__", None)) for name, module in list(sys.modules.items())
        ]
        self.emit(
            modules=[
                name for name, file in loaded if "." not in name and not self.to_relative_path(file)
            ],
            patterns=config.getini("python_files"),
        )
        if not hasattr(config, "workerinput"):  # A worker of xdist is not another runner.
            command = " ".join(["pytest", *sys.argv[1:]])
            self.emit(started=[command, self.to_relative_path(str(Path.cwd())) or ""])

    def emit(self, **event: Any) -> None:
        descriptor = open_file(self.file, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o644)
        write(descriptor, (dumps(event) + "\n").encode())
        close(descriptor)

    def to_relative_path(self, path: Optional[object]) -> Optional[str]:
        """Return a path from the repository's root, or None if it is not the repository's."""
        name = str(path)
        is_in_checkout = name.startswith(self.checkout) and "/site-packages/" not in name
        return name[len(self.checkout) :] if is_in_checkout else None

    def name(self, nodeid: str) -> str:
        return self.prefix + nodeid if nodeid not in ("", ".") else self.prefix.rstrip("/") or "."

    def pytest_collectstart(self, collector: Any) -> None:
        kind = {"Module": "collected", "DoctestTextfile": "files"}.get(type(collector).__name__)
        if kind:
            file = self.to_relative_path(getattr(collector, "path", None) or collector.fspath)
            self.emit(**{kind: [file]})

    def pytest_collectreport(self, report: Any) -> None:
        if not report.passed:
            skipped = report.skipped and isinstance(report.longrepr, tuple)
            self.skipping_file = self.to_relative_path(report.longrepr[0]) if skipped else None
            self.record(
                self.name(report.nodeid), "unloaded" if report.failed else "skipped", report
            )

    def pytest_runtest_makereport(self, call: Any) -> None:
        self.skipping_file, error = None, call.excinfo and call.excinfo.value
        # pytest raises its own exception while it handles unittest's.
        while type(error).__name__ in ("Skipped", "XFailed", "SkipTest"):
            for frame, _ in walk_tb(error.__traceback__):
                self.skipping_file = (
                    self.to_relative_path(frame.f_code.co_filename) or self.skipping_file
                )
            error = error.__context__

    def record(self, name: str, outcome: str, report: Any) -> None:
        skipped = outcome == "skipped" and self.skipping_file
        self.emit(
            tests={name: outcome},
            skipped_by={name: self.skipping_file} if skipped else {},
            failures={name: format_failure(report).replace(self.checkout, "")}
            if report.failed
            else {},
        )

    def pytest_collection_finish(self, session: Any) -> None:
        self.emit(
            tests={self.name(item.nodeid): "unreported" for item in session.items},
            files=[self.to_relative_path(file) for file in self.iter_runner_files()],
            roots=[self.to_relative_path(directory + "/") for directory in map(str, sys.path)],
        )

    def pytest_runtest_logreport(self, report: Any) -> None:
        name, subtest = self.name(report.nodeid), getattr(report, "context", None)
        if not hasattr(subtest, "kwargs"):
            if not report.passed or report.when == "call":
                self.record(name, report.outcome, report)
        elif report.failed:
            self.record(name, "failed", report)
        elif report.skipped and not hasattr(report, "node"):  # xdist's copy has other values.
            # It has an id of its own, since the rest of its test may pass.
            self.record(name + "::" + report.head_line.partition(" ")[2], "skipped", report)

    def iter_runner_files(self) -> Iterator[object]:
        """Yield pytest's settings and plugins, but not a plugin that is the project under test."""
        yield getattr(self.config, "inipath", None) or getattr(self.config, "inifile", None)
        manager = self.config.pluginmanager
        installed = [plugin for plugin, _ in manager.list_plugin_distinfo()]
        for plugin in manager.get_plugins():
            if plugin not in installed:
                yield getattr(plugin, "__file__", None)


def format_failure(report: Any) -> str:
    """Return the error and its location, or else the end of the traceback."""
    crash = getattr(report.longrepr, "reprcrash", None)
    return str(crash or "\n".join(report.longreprtext.splitlines()[-10:]))[:20000]


class Selector:
    """Keeps the selected tests, of those that the command's own options have left."""

    def __init__(self, reporter: Reporter, scopes: "list[str]", parents: "list[str]") -> None:
        self.reporter, self.scopes, self.parents = reporter, set(scopes), set(parents)
        reporter.emit(selected=True)

    def is_selected(self, node: Any) -> bool:
        name = self.reporter.name(node.nodeid)
        scopes = {name[: match.start()] for match in re.finditer(r"::|\[|/| #|\Z", name)}
        scopes.add(
            self.reporter.to_relative_path(getattr(node, "path", None) or node.fspath) or name
        )
        return name in self.parents or not self.scopes.isdisjoint(scopes)

    @pytest.hookimpl(tryfirst=True)
    def pytest_make_collect_report(self, collector: Any) -> Any:
        """Do not import a file that has no selected test, unless the command names a test in it."""
        is_file = isinstance(collector, pytest.File) and type(collector).__name__ != "Package"
        named = any(collector.name.rpartition("/")[2] + "::" in e for e in collector.config.args)
        if not is_file or named or self.is_selected(collector):
            return None
        return CollectReport(collector.nodeid, "passed", None, [])

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, config: Any, items: Any) -> None:
        config.hook.pytest_deselected(items=[item for item in items if not self.is_selected(item)])
        items[:] = filter(self.is_selected, items)

    def pytest_sessionfinish(self, session: Any) -> None:
        if session.exitstatus == 5:  # No test was found.
            session.exitstatus = 0

"""Writes the outcome of each test that unittest runs as a line of JSON, however it is started.
Where only some tests are selected, it leaves the others out.

It is installed as `sitecustomize`, so it runs in every Python of a check and imports little.
"""

import os
import sys
from importlib.machinery import PathFinder

# Bound now, because tests replace what is in `os`.
from os import close, write
from os import open as open_file

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

OUTCOMES = {
    "addSuccess": "passed",
    "addFailure": "failed",
    "addError": "failed",
    "addUnexpectedSuccess": "failed",
    "addSubTest": "failed",
    "addSkip": "skipped",
    "addExpectedFailure": "skipped",
}
COVERAGE_REPORTS = ("report", "html", "xml", "json", "lcov")


class Reporter:
    def __init__(self) -> None:
        from json import dumps

        self.dumps = dumps
        self.expected: "list[str]" = []
        self.skipped_a_subtest = False
        self.checkout = os.environ["PURRALLEL_CHECKOUT"] + "/"
        self.file = "{}/{}.jsonl".format(os.environ["PURRALLEL_REPORTS"], os.urandom(8).hex())

    def emit(self, **event: "Any") -> None:
        descriptor = open_file(self.file, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o644)
        write(descriptor, (self.dumps(event) + "\n").encode())
        close(descriptor)

    def to_relative_path(self, path: object) -> "str | None":
        name = os.path.abspath(str(path))  # noqa: PTH100 (pathlib is slow to import)
        is_in_checkout = path and name.startswith(self.checkout) and "/site-packages/" not in name
        return name[len(self.checkout) :] if is_in_checkout else None

    def resolve_dotted_name(self, dotted: str) -> str:
        """Turn `tests.test_a.Case` into `tests/test_a.py::Case`, even if it cannot be imported."""
        parts = dotted.split(".")
        for end in range(len(parts), 0, -1):
            file = getattr(sys.modules.get(".".join(parts[:end])), "__file__", None)
            stems = ["/".join([root or ".", *parts[:end]]) for root in sys.path]
            for path in [file] if file else [stem + ".py" for stem in stems]:
                if os.access(path, os.F_OK) and self.to_relative_path(path):
                    name = str(self.to_relative_path(path))
                    return "::".join([name.replace("/__init__.py", ""), *parts[end:]])
        return dotted

    def name(self, test: "Any") -> str:
        test = getattr(test, "test_case", test)  # A subtest counts as its test.
        kind = type(test)
        if hasattr(test, "_dt_test"):
            return "{}::{}".format(self.to_relative_path(test._dt_test.filename), test.id())
        if kind.__module__ == "unittest.loader":
            return self.resolve_dotted_name(test._testMethodName)
        if kind.__name__ == "_ErrorHolder":
            return self.resolve_dotted_name(test.id().partition("(")[2].rstrip(")"))
        method_name = test.id().replace("{}.{}.".format(kind.__module__, kind.__qualname__), "")
        return "::".join(
            [self.resolve_dotted_name(kind.__module__), kind.__qualname__, method_name]
        )

    def expect(self, suite: "Any") -> None:
        if hasattr(suite, "__iter__"):
            for test in suite:
                self.expect(test)
        elif hasattr(suite, "id"):
            name = self.name(suite)
            self.expected.append(name)
            self.emit(tests={name: "unreported"}, collected=[name.partition("::")[0]])

    def patch_result_method(self, result: "Any", method: str) -> None:
        original = getattr(result, method)

        def record_and_call(test: "Any", *details: "Any") -> "Any":
            if method != "addSubTest" or details[1] is not None:
                self.record(test, OUTCOMES[method], details[-1] if details else None)
            return original(test, *details)

        setattr(result, method, record_and_call)

    def patch_stop_test(self, result: "Any") -> None:
        """unittest reports no success for a test that skipped a subtest. A failure outweighs it."""
        original = result.stopTest

        def stop_test(test: "Any") -> "Any":
            if self.skipped_a_subtest:
                self.skipped_a_subtest = False
                self.record(test, "passed", None)
            return original(test)

        result.stopTest = stop_test

    def format_failure(self, error: "Any") -> str:
        """Return the innermost location in the repository, and the error."""
        from traceback import extract_tb, format_exception_only

        frames = [frame for frame in extract_tb(error[2]) if self.to_relative_path(frame.filename)]
        locations = [
            "{}:{}: {}\n".format(self.to_relative_path(e.filename), e.lineno, e.line)
            for e in frames
        ]
        lines = "".join(format_exception_only(*error[:2])).splitlines(keepends=True)
        # An import error's message is a whole traceback.
        return "".join(locations[-1:] + (lines if frames else lines[-10:]))[:20000]

    def record(self, test: "Any", outcome: str, error: "Any") -> None:
        if outcome == "failed" and type(test).__name__ in ("_FailedTest", "_ErrorHolder"):
            outcome = "unloaded"
        name, trace, raised_in = self.name(test), sys.exc_info()[2], None
        while outcome == "skipped" and trace:
            raised_in = self.to_relative_path(trace.tb_frame.f_code.co_filename) or raised_in
            trace = trace.tb_next
        if outcome == "skipped" and hasattr(test, "test_case"):
            # It has an id of its own, since the rest of its test may pass.
            name, self.skipped_a_subtest = name + "::" + test._subDescription(), True
        names = [name]
        if outcome == "skipped" and type(test).__name__ == "_ErrorHolder":  # A class or a module.
            names = [test_id for test_id in self.expected if test_id.startswith(name + "::")]
        skipped_by = dict.fromkeys(names, raised_in) if raised_in else {}
        failed = outcome != "skipped" and isinstance(error, tuple)
        failures = {name: self.format_failure(error)} if failed else {}
        self.emit(tests=dict.fromkeys(names, outcome), skipped_by=skipped_by, failures=failures)


class Selector:
    """Keeps the selected tests, of those that the command's own options have left."""

    def __init__(self, scopes: "list[str]", parents: "list[str]") -> None:
        self.reporter, self.scopes, self.parents = Reporter(), set(scopes), set(parents)

    def is_selected(self, name: str) -> bool:
        from re import finditer

        scopes = (name[: match.start()] for match in finditer(r"::|\[|/| #|\Z", name))
        return name in self.parents or not self.scopes.isdisjoint(scopes)

    def prune(self, suite: "Any") -> bool:
        """Take the other tests out of a suite, and return whether to keep it."""
        if not hasattr(suite, "__iter__"):
            return not hasattr(suite, "id") or self.is_selected(self.reporter.name(suite))
        suite._tests = [test for test in suite if self.prune(test)]
        return True

    def patch_loader(self, loader_class: "Any") -> None:
        """Keep discovery from importing a file that has no selected test."""
        matches = loader_class._match_path

        def match_path(loader: "Any", name: str, path: str, pattern: str) -> bool:
            file = None if is_nested() else self.reporter.to_relative_path(path)
            return matches(loader, name, path, pattern) and (not file or self.is_selected(file))

        loader_class._match_path = match_path


def is_nested() -> bool:
    return "PYTEST_CURRENT_TEST" in os.environ or "PURRALLEL_NESTED" in os.environ


def read_selection() -> "Any":
    from json import load

    with open(__file__.rpartition("/")[0] + "/selection.json") as file:  # noqa: PTH123
        return load(file)


def patch_runner(runner_class: "Any") -> None:
    run, selection = runner_class.run, read_selection()
    selector = selection and Selector(**selection)
    if selector:
        selector.patch_loader(sys.modules["unittest.loader"].TestLoader)

    def run_with_report(runner: "Any", suite: "Any") -> "Any":
        if is_nested():
            return run(runner, suite)
        reporter, make = Reporter(), runner._makeResult
        reporter.emit(roots=[reporter.to_relative_path(root or ".") for root in sys.path])
        command = " ".join([sys.argv[0].rpartition("/")[2], *sys.argv[1:]])
        reporter.emit(started=[command, reporter.to_relative_path(".") or ""])
        if selector:
            reporter.emit(selected=True)
            selector.prune(suite)
        reporter.expect(suite)

        def make_result() -> "Any":
            result = make()
            for method in OUTCOMES:
                reporter.patch_result_method(result, method)
            reporter.patch_stop_test(result)
            return result

        runner._makeResult, runner.failfast = make_result, False
        os.environ["PURRALLEL_NESTED"] = "1"
        try:
            result = run(runner, suite)
            if selector:  # From Python 3.12, running no test is an error.
                result.testsRun = result.testsRun or 1
            return result
        finally:
            os.environ.pop("PURRALLEL_NESTED", None)
            runner._makeResult = make

    runner_class.run = run_with_report


class Finder:
    """Patches unittest's runner when it is first imported."""

    def find_spec(self, name: str, path: "Any" = None, target: "Any" = None) -> "Any":
        spec: Any = PathFinder.find_spec(name, path) if name == "unittest.runner" else None
        if spec:
            load = spec.loader.exec_module

            def exec_module(module: "Any") -> None:
                load(module)
                patch_runner(module.TextTestRunner)

            spec.loader.exec_module = exec_module
        return spec


def read_command_line() -> "list[str]":
    """Return the interpreter's own arguments. Python 3.8 and 3.9 have no `sys.orig_argv`."""
    if hasattr(sys, "orig_argv"):
        return sys.orig_argv
    try:
        with open("/proc/self/cmdline", "rb") as file:  # noqa: PTH123
            return os.fsdecode(file.read()).split("\0")[:-1]
    except OSError:
        return []


def shadow_installed_copies(source_roots: str) -> None:
    """Put the candidate's source on `sys.path` before an image's installed copy of the project.

    `source_roots` is JSON that maps each distribution's name to directories in the checkout.
    """
    import json
    import re

    roots, checkout = json.loads(source_roots), os.environ["PURRALLEL_CHECKOUT"] + "/"
    # An environment in the checkout, such as tox's, has an installation of the candidate.
    for directory in [entry for entry in sys.path if not entry.startswith(checkout)]:
        try:
            entries = os.listdir(directory)  # noqa: PTH208
        except OSError:
            continue
        for entry in entries:
            match = re.fullmatch(r"(.+?)(?:-\d.*)?\.(?:dist-info|egg-info|egg-link)", entry)
            name = re.sub(r"[-_.]+", "-", match[1]).lower() if match else ""
            index = sys.path.index(directory)
            sys.path[index:index] = [(checkout + root).rstrip("/") for root in roots.pop(name, ())]


def start() -> None:
    words = read_command_line()[1:4]
    words = words[1:] if words[:1] == ["-m"] else words
    program, command = "".join(words[:1]).rpartition("/")[2], "".join(words[1:2])
    if program in os.environ.get("PURRALLEL_SKIPPED", "").split():
        os._exit(0)
    checks_coverage = program == "coverage" and command in COVERAGE_REPORTS and not is_nested()
    if checks_coverage and "PURRALLEL_NO_THRESHOLDS" in os.environ:
        os._exit(0)
    if "PURRALLEL_SOURCE_ROOTS" in os.environ:
        shadow_installed_copies(os.environ["PURRALLEL_SOURCE_ROOTS"])
    here = __file__.rpartition("/")[0]
    if "PURRALLEL_REPORTS" in os.environ:
        sys.meta_path.insert(0, Finder())
        # Another ecosystem may have a hook for a program that is written in Python.
        hook = "{}/before/{}.py".format(here, program or sys.argv[0].rpartition("/")[2])
        if os.access(hook, os.R_OK) and not is_nested():
            with open(hook) as file:  # noqa: PTH123
                exec(compile(file.read(), hook, "exec"), {})

    hidden: Any = PathFinder.find_spec("sitecustomize", [p for p in sys.path if p != here])
    if hidden and hidden.loader:
        from importlib.util import module_from_spec

        hidden.loader.exec_module(module_from_spec(hidden))


if __name__ == "sitecustomize":
    start()

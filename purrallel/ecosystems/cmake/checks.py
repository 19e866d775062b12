"""The check rules for CMake. CTest's results are read from what it prints, which is the same in
every version, and also where `make test` calls it by its full path."""

import re
from collections.abc import Sequence
from pathlib import Path

from purrallel.ecosystems.check_rules import CheckRules, MixedFile, Runner
from purrallel.ecosystems.cmake import cmakelists
from purrallel.ecosystems.cmake.source import C
from purrallel.ecosystems.report_hooks import ReportHooks
from purrallel.ecosystems.reports import (
    MAX_REPORT_BYTES,
    Report,
    decode_output,
    list_report_files,
    read_reports,
)
from purrallel.ecosystems.tools import Call, Settings
from purrallel.models.results.evidence import Outcome, Run

_RESULT = re.compile(
    r"(?m)^ *(\d+)/(\d+) Test +#\d+: (.{1,1000}?) \.*(?:   |\*\*\*)"
    r"(Passed|Skipped|Not Run \(Disabled\)|[A-Z][a-z]+)(.*)"
)
_OUTCOMES = {
    "Passed": Outcome.PASSED,
    "Skipped": Outcome.SKIPPED,
    "Not Run (Disabled)": Outcome.SKIPPED,
}
_PROGRESS_PATTERN = rb"(?m)^ *\d+/\d+ Test +#\d+: (.{1,500}?) \."
_TEST_FILE_GLOBS = [
    f"{stem}.{end}"
    for stem in ("test", "test_*", "*_test", "*_tests", "*_unittest", "*Test")
    for end in ("c", "cc", "cpp", "cxx")
]
_SETTINGS = ("*.cmake", "CMake*Presets.json", "CMakeCache.txt", "DartConfiguration.tcl")
_CANNOT_CONFIGURE = re.compile(
    r"Could NOT find|Could not find a package configuration file|No CMAKE_\w+_COMPILER could"
    r"|or higher is required|Build step for \w+ failed|Failed to change working directory"
)


def _prepare(hooks: ReportHooks) -> None:
    if hooks.recipe.base.tree.match_paths("CMakeLists.txt"):
        hooks.install_shim("ctest", Path(__file__).with_name("shim.sh").read_text())


def _read(hooks: ReportHooks, report: Report) -> None:
    base = hooks.recipe.base
    logs = read_reports(list_report_files(hooks.reports, "ctest.*"))
    if not logs and "ctest" not in hooks.recipe.tools and b"Test project " in hooks.output:
        if len(hooks.output) > MAX_REPORT_BYTES:
            raise ValueError("the report is too large")
        logs = [bytes(hooks.output)] if base.tree.match_paths("CMakeLists.txt") else []

    for log in map(decode_output, logs):
        report.has_runner = True
        results = list(_RESULT.finditer(log))
        for result in results:
            output = log[result.start(4) : result.end() + 2000]
            message = re.split(r"(?m)^ +Start +\d+: |^\d+% tests passed", output)[0]
            report.add(result[3], _OUTCOMES.get(result[4], Outcome.FAILED), message)
        report.is_incomplete |= bool(results) and results[-1][1] != results[-1][2]
    if logs:
        report.add_to_survey("patterns", _TEST_FILE_GLOBS)
        report.add_to_survey(
            "files",
            (path for paths in cmakelists.find_test_sources(base).values() for path in paths),
        )


def _is_failed_ctest_run(calls: Sequence[Call], run: Run) -> bool:
    return run.exit_code != 0 and any(call.tool == "ctest" for call in calls)


RULES = CheckRules(
    runners=(
        Runner(
            Settings(_SETTINGS, ("commands",)),
            _prepare,
            _read,
            progress_pattern=("ctest.*", _PROGRESS_PATTERN),
            tools={"ctest"},
        ),
    ),
    language=C,
    linters={
        "clang-tidy": Settings((".clang-tidy",)),
        "clang-format": Settings((".clang-format*",)),
    },
    mixed_files={
        "CMakeLists.txt": MixedFile(lists_tests=True, restore_keys=cmakelists.restore_settings)
    },
    is_startup_failure=lambda *run: (
        _is_failed_ctest_run(*run) and bool(_CANNOT_CONFIGURE.search(run[1].output))
    ),
    expects_report=_is_failed_ctest_run,
)

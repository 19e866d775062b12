"""The check rules for Maven and Gradle, which write JUnit files to their own directories."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from functools import cache
from os.path import commonpath
from pathlib import Path
from xml.etree.ElementTree import Element

from purrallel.ecosystems.build_scripts import merge_allowed_edits
from purrallel.ecosystems.check_rules import CheckRules, MixedFile, Runner
from purrallel.ecosystems.generic import junit
from purrallel.ecosystems.jvm import pom
from purrallel.ecosystems.jvm.build_tool import GRADLE_SCRIPTS
from purrallel.ecosystems.jvm.gradle import DEPENDENCY, Gradle
from purrallel.ecosystems.jvm.maven import Maven
from purrallel.ecosystems.jvm.source import JAVA
from purrallel.ecosystems.recipe import Recipe
from purrallel.ecosystems.report_hooks import ReportHooks
from purrallel.ecosystems.reports import Report, decode_output
from purrallel.ecosystems.tools import Call, Settings
from purrallel.models.results.evidence import Outcome, Run, RunnerConfig

_TOOLS = Maven.tools | Gradle.tools
_REPORTS = [
    f"**/{e}/TEST-*.xml" for e in ("surefire-reports", "failsafe-reports", "test-results/*")
]
_SAMPLES = re.compile(r"/(src/\w+/resources|test-classes|resources/test|target/it)/")
_SOURCE = r"\.(?:java|kt|groovy|scala)"
_IN_TESTS = re.compile(r"(^|/)(src/\w*[tT]est|tests?)/")
_NOT_COMPILED = re.compile(
    rf"(?m)^(?:\[ERROR\] |e: (?:file://)?|(?=.*: error: ))(/[^:\n]{{1,500}}?{_SOURCE}):.*"
)
_COMPILER_FAILED = re.compile(r"COMPILATION ERROR|Compilation (fail|error)")
_ABORTED = re.compile(
    r"forked VM terminated without|There was (a timeout|an error) .{0,20}in the fork"
    r"|Process 'Gradle Test Executor \d+' finished with|Could not complete execution for Gradle"
)
_SUMMARY = re.compile(
    r"(?m)^\[ERROR\] Tests run: \d+, Failures: (\d{1,9}), Errors: (\d{1,9}), "
    r"Skipped: \d+(?:, Flakes.*)?$"
    r"|^\d+ tests? completed, (\d{1,9}) failed"
)
_WHOLE_CLASS = ("", "initializationError", "classMethod", "executionError")
_CANNOT_START = re.compile(
    r"Could not (resolve|transfer)|could not be resolved|Non-resolvable|No cached version"
    r"|JAVA_HOME (environment variable )?is|UnknownHostException|Failed to fetch"
)
_PLUGIN_FILES = ("junit-platform.properties", "META-INF/services/org.junit*", "testng*.xml")
_BUILD_LOGIC = re.compile(r"(^|/)(buildSrc|build-logic)/|\.gradle(\.kts)?$|\.class$")
_STATEMENT = re.compile(r"(?ms)^dependencies \{$.*?^\}|^[^\n]+")


def _find_report_files(hooks: ReportHooks) -> list[Path]:
    """Where the goal names its JUnit files, those are read instead."""
    is_applicable = (
        hooks.recipe.base.tree.match_paths("pom.xml", *GRADLE_SCRIPTS) and not hooks.terms.junit
    )
    if not (is_applicable and hooks.recipe.may_start(_TOOLS)):
        return []
    paths = junit.find_files(hooks.tree, _REPORTS)
    return [e for e in paths if not _SAMPLES.search(f"/{e.relative_to(hooks.tree.resolve())}")]


def _prepare(hooks: ReportHooks) -> None:
    base = hooks.recipe.base.tree
    for path in _find_report_files(hooks):
        path.unlink()
    # Otherwise a failing test would keep the tests of later modules from running.
    if _is_build_tool_called(hooks) and "<module>" in "".join(
        map(base.text, base.match_paths("pom.xml"))
    ):
        hooks.prepend("MAVEN_OPTS", "-Dmaven.test.failure.ignore=true", " ")


def _is_build_tool_called(hooks: ReportHooks) -> bool:
    return bool(hooks.recipe.tools & _TOOLS) and not hooks.terms.junit


def _read(hooks: ReportHooks, report: Report) -> None:
    classes, failures = cache(lambda: _map_classes(hooks.commit.entries)), 0
    for file in _find_report_files(hooks):
        path = str(file.relative_to(hooks.tree.resolve()))
        for case in junit.iter_cases([file], report):
            failures += _read_case(case, classes(), path, report) is Outcome.FAILED
    if _is_build_tool_called(hooks):
        _read_output(hooks, report, failures)


def _read_output(hooks: ReportHooks, report: Report, failures: int) -> None:
    """Add what no JUnit file says. The tests' code can rewrite those files, so they must also have
    as many `failures` as the tool itself counted."""
    output = decode_output(hooks.output)
    failure_count = sum(int(n or 0) for groups in _SUMMARY.findall(output) for n in groups)
    report.is_incomplete |= report.has_runner and bool(
        _ABORTED.search(output) or failure_count > failures
    )
    # Linters print their findings in the same form, and may let the build go on.
    for error in _NOT_COMPILED.finditer(output) if _COMPILER_FAILED.search(output) else ():
        path = error[1].removeprefix(f"{hooks.terms.checkout}/")
        if path in hooks.commit.entries and _IN_TESTS.search(path):
            report.has_runner = True
            report.add(path, Outcome.UNLOADED, output[error.end(1) + 1 : error.end() + 300])
        elif report.has_runner:
            report.is_incomplete = True


def _map_classes(paths: Collection[str]) -> dict[str, list[str]]:
    """Return the source files by the names of the classes that they are named for."""
    paths_by_class = defaultdict[str, list[str]](list)
    for path in paths:
        if match := re.search(rf"(\w+){_SOURCE}$", path):
            paths_by_class[match[1]].append(path)
    return paths_by_class


def _read_case(case: Element, classes: dict[str, list[str]], file: str, report: Report) -> Outcome:
    """Name a test by its source file, as in `src/test/java/BillsTest.java::Inner::even[1]`."""
    outer, *inner = (scope := case.get("classname", "")).split("$")
    paths = classes.get(outer.rpartition(".")[2], [])
    exact = [path for path in paths if f"/{outer.replace('.', '/')}." in f"/{path}"] or paths
    # Two modules may each have the class. The one that is nearer to the report is meant.
    nearest = max(exact, key=lambda path: len(commonpath([path, file])), default=None)
    parts = [nearest, *inner] if nearest else [scope]

    name = re.sub(r"^(\w+)(\(.*?\)|\{.*?\})", r"\1", case.get("name", ""))
    outcome, message = junit.get_outcome(case)
    if name not in (*_WHOLE_CLASS, scope):
        report.add_numbered("::".join([*parts, name]), outcome, message)
    elif outcome is not Outcome.PASSED:
        report.add(
            "::".join(parts), Outcome.UNLOADED if outcome is Outcome.FAILED else outcome, message
        )
    return outcome


def _restore_script(base: str, candidate: str, _keys: Collection[str]) -> str | None:
    """A Gradle script is a program, so only edits of its version and plain dependencies are
    allowed."""

    def is_allowed(statement: str) -> bool:
        first, *rest = (line.strip() for line in statement.splitlines())
        if first == "dependencies {" and rest:
            return all(not e or e.startswith("//") or DEPENDENCY.fullmatch(e) for e in rest[:-1])
        is_version = re.fullmatch(r"""version[ =]+["'][\w.+-]+["']""", first)
        return bool(is_version or DEPENDENCY.fullmatch(first) or first.startswith("//"))

    old, new = (_STATEMENT.findall(text.replace("\r", "")) for text in (base, candidate))
    return merge_allowed_edits(old, new, is_allowed)


def _build_shadow_check(recipe: Recipe, _survey: RunnerConfig) -> Callable[[str], bool]:
    """Match build logic and precompiled classes, which could replace any test."""
    return lambda path: bool(recipe.tools & _TOOLS and _BUILD_LOGIC.search(path))


def _is_failed_build(calls: Sequence[Call], run: Run) -> bool:
    return run.exit_code != 0 and any(call.tool in _TOOLS for call in calls)


def _is_startup_failure(calls: Sequence[Call], run: Run) -> bool:
    return _is_failed_build(calls, run) and bool(_CANNOT_START.search(run.output))


def _expects_report(calls: Sequence[Call], run: Run) -> bool:
    goals = {word.rpartition(":")[2] for call in calls for word in call.arguments}
    return _is_failed_build(calls, run) and "test" in goals


_MAVEN = Settings(
    ("mvnw", ".mvn/*", ".mvn/*/*", *_PLUGIN_FILES), ("build", "profiles", "properties", "parent")
)
_GRADLE = Settings(
    ("gradlew", "gradle/wrapper/*", "gradle.properties", *GRADLE_SCRIPTS[2:]),
    ("build",),
)

RULES = CheckRules(
    runners=(
        Runner(_MAVEN, _prepare, _read, tools=_TOOLS),
        Runner(_GRADLE, tools=Gradle.tools),
    ),
    language=JAVA,
    test_directories=("src/test",),
    project_files=("pom.xml", *GRADLE_SCRIPTS[:2]),
    transparent=_TOOLS,
    mixed_files={
        "pom.xml": MixedFile(is_optional=True, restore_keys=pom.restore_settings),
        **dict.fromkeys(GRADLE_SCRIPTS[:2], MixedFile(restore_keys=_restore_script)),
    },
    build_shadow_check=_build_shadow_check,
    is_startup_failure=_is_startup_failure,
    expects_report=_expects_report,
)

"""Deciding which symptoms the environment causes, and naming the setting that would help.

In doubt the code is taken to be the cause, so that an agent gets to work on it.
"""

import os
import re
import shlex
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby, islice
from pathlib import PurePosixPath

from purrallel.models.errors import Unavailable
from purrallel.models.results.evidence import CheckBaseline, Outcome, Run
from purrallel.sandbox.environment import SandboxEnvironment
from purrallel.support.symptoms import Symptom, SymptomKind
from purrallel.support.text import format_list, truncate
from purrallel.validation.diagnosis.objectives import contains_identifier, is_repair_requested
from purrallel.validation.diagnosis.project import Project
from purrallel.validation.diagnosis.symptoms import NAME_LOOKUP
from purrallel.validation.rules.outcomes import (
    FAILING,
    Outcomes,
    filter_by_outcome,
    get_outcomes,
    matches_any,
)

_MAX_REPORTED_COUNT, _MAX_FILE_COUNT = 5, 20
# A project that imports one of these without declaring it still does not mean to write it.
_POPULAR_MODULES = frozenset(
    """aiohttp attr boto3 bs4 celery click cv2 dateutil django dotenv express fastapi flask httpx
    hypothesis jinja2 jwt lodash lxml matplotlib numpy pandas PIL psycopg psycopg2 pydantic pytest
    pytz react redis requests scipy sklearn sqlalchemy torch yaml""".split()  # noqa: SIM905
)
_SIMULATES_NETWORK_ERROR = re.compile(
    r"(?i)(?:raise|throw|reject|side_effect|new ).{0,80}(?:connection ?refused|ECONNREFUSED"
    r"|ENOTFOUND|gaierror|fetch failed)"
)
_SYSTEM_ERROR = re.compile(r"\[Errno \d+\]|\bE(?:ACCES|PERM|ROFS)\b|OperationalError|Configur")


class CheckEnvironmentError(Unavailable):
    """Tests fail because the sandbox lacks something, which no change to the code can supply."""


@dataclass(frozen=True)
class EnvironmentProblem:
    tests: list[str]
    message: str
    hint: str


def find_environment_problems(
    project: Project, run: Run, results: Outcomes, objective: str = ""
) -> Iterator[EnvironmentProblem]:
    """Yield the causes in the environment of the failures in `results` that are not excused."""
    terms, failed_tests = project.env.terms, set(filter_by_outcome(results, *FAILING))
    excused = (*terms.known_failing, *terms.may_edit)
    if "all" in terms.known_failing:
        return
    for symptom in run.symptoms:
        failing = [test for test in symptom.tests if test in failed_tests]
        tests = [test for test in failing if not matches_any(test, excused)]
        may_be_excused = symptom.is_shared and tests != failing
        if not tests or may_be_excused or is_repair_requested(objective, symptom):
            continue
        for group in _group_by_file(project, symptom, tests):
            narrowed = symptom.model_copy(update={"tests": tuple(group)})
            if hint := _Diagnosis(project, run, results, objective, narrowed).get_hint():
                yield EnvironmentProblem(group, symptom.message, hint)


def _group_by_file(project: Project, symptom: Symptom, tests: list[str]) -> list[list[str]]:
    """Split `tests` by file, since a test's source can show that it provokes the error itself."""
    if symptom.kind is SymptomKind.UNRECOGNIZED:
        return [tests]
    by_file = groupby(sorted(tests), key=lambda test: test.partition("::")[0])
    groups = [list(group) for _, group in islice(by_file, _MAX_FILE_COUNT)]
    if symptom.is_shared:
        return [g for g in groups if symptom.subject in project.read_test_file(g[0])] or groups
    return groups


def diagnose_baseline(
    env: SandboxEnvironment, baseline: CheckBaseline, objective: str = ""
) -> list[EnvironmentProblem]:
    project, run = Project(env, env.terms.base.commit), baseline.run
    return list(find_environment_problems(project, run, get_outcomes(baseline, run), objective))


def format_problems(problems: list[EnvironmentProblem]) -> list[str]:
    """Return two lines for each hint: the failures that need it, and itself."""
    by_hint = defaultdict[str, list[EnvironmentProblem]](list)
    for problem in problems:
        by_hint[problem.hint].append(problem)
    lines = []
    for hint, group in islice(by_hint.items(), _MAX_REPORTED_COUNT):
        tests = list(dict.fromkeys(test for problem in group for test in problem.tests))
        lines += [f"{format_list(tests, 2)}: {group[0].message}", f"  {hint}"]
    return lines


def raise_for_problems(
    problems: list[EnvironmentProblem], consequence: str, notes: Iterable[str] = ()
) -> None:
    if problems:
        summary = f"Tests fail on the base because of the sandbox's environment, so {consequence}."
        raise CheckEnvironmentError("\n  ".join([summary, *format_problems(problems), *notes]))


@dataclass(frozen=True)
class _Diagnosis:
    """Each `_diagnose` method returns the hint, or None if the code may be the cause."""

    project: Project
    run: Run
    outcomes: Outcomes
    objective: str
    symptom: Symptom

    def get_hint(self) -> str | None:
        subject = self.symptom.subject
        match self.symptom.kind:
            case SymptomKind.MODULE:
                path = subject if "/" in subject else subject.replace(".", "/")
                return self._diagnose_file(path) or self._diagnose_module(subject)
            case SymptomKind.NETWORK:
                return self._diagnose_network()
            case SymptomKind.PROGRAM:
                return self._diagnose_file(subject) or self._diagnose_program(subject)
            case SymptomKind.VARIABLE:
                return self._diagnose_variable(subject)
            case SymptomKind.FILE:
                return self._diagnose_file(subject)
            case SymptomKind.UNRECOGNIZED:
                return self._diagnose_total_failure()

    @property
    def _test_source(self) -> str:
        return self.project.read_test_file(self.symptom.tests[0])

    @property
    def _has_passing_test(self) -> bool:
        return Outcome.PASSED in self.outcomes.values()

    def _diagnose_module(self, module: str) -> str | None:
        project = self.project
        is_path_or_alias = module.startswith((".", "/", "@/", "~", "#", "$", "file:"))
        if is_path_or_alias or project.is_in_own_package(module):
            return None
        # A Go module's name starts with a host, and an npm package's may start with a scope.
        match = re.match(r"@[^/]+/[^/]+|[^/]+\.[^/]+/.+|lib.+\.so.*|.+:.+|[^./]+", module)
        package = match[0] if match else module
        hint = (
            f"The sandbox has no module {module}. Install it in the environment that your shell "
            'uses, or set setup = "COMMAND" in purrallel.toml to install it.'
        )
        directories = project.find_module_directories(package)
        if directories and package != module:
            return None
        if package in _POPULAR_MODULES or project.declares_dependency(package):
            return hint
        if directories:
            paths = project.files.entries
            is_importable = any(str(parent / "__init__.py") not in paths for parent in directories)
            if self._has_passing_test or not is_importable:
                return None
            return (
                f"{module} is in the repository, but not on the import path. Install the project "
                'in your environment, set setup = "COMMAND" in purrallel.toml, or pass the path '
                "with --env."
            )
        if self._is_module_to_write(package):
            return None
        return hint + " If it is to be written, name it in the objective." * bool(self.objective)

    def _is_module_to_write(self, module: str) -> bool:
        """Whether a test file is named after `module`, or the objective names it or its imports."""
        stem = PurePosixPath(self.symptom.tests[0].partition("::")[0]).stem
        if stem in (f"test_{module}", f"{module}_test"):
            return True
        name, source = re.escape(module), self._test_source
        imports = re.findall(rf"from {name}[\w.]* import (\([^)]*|.*)|\b{name}\.(\w+)", source)
        identifiers = re.findall(r"\w{3,}", " ".join(map("".join, imports)))
        return any(contains_identifier(self.objective, name) for name in (module, *identifiers))

    def _diagnose_network(self) -> str | None:
        if _SIMULATES_NETWORK_ERROR.search(self._test_source):
            return None
        if self.symptom.subject == NAME_LOOKUP:
            return (
                "The sandbox has no network. Download what the tests need with `setup` in "
                "purrallel.toml, or start a local server with `services`."
            )
        setting = f'services = ["{self.symptom.subject or "COMMAND"}"]'
        return (
            "The sandbox has no network, and cannot reach servers on this machine's loopback. "
            f"Start the server inside it with {setting} in purrallel.toml."
        )

    def _diagnose_program(self, program: str) -> str | None:
        is_relative_path = "/" in program and not program.startswith("/")
        if is_relative_path or PurePosixPath(program).is_relative_to(self.project.env.checkout):
            return None
        return (
            f"The sandbox has no program {program}. Install it in a directory on PATH, or set "
            'setup = "COMMAND" in purrallel.toml to install it.'
        )

    def _diagnose_variable(self, name: str) -> str | None:
        if name in self.project.env.variables:
            return None
        source = "\n".join([*self.project.search_source(name), self._test_source])
        is_read = re.search(rf"(?:(?i:env)[\w.:]*\W{{1,3}}|\$\{{?){name}\b", source) or re.search(
            rf"\b{name}\b.*(?:\bin os\.environ|= process\.env)", source
        )
        is_assigned = re.search(rf"(?i:env)\w*\W{{1,2}}{name}\W{{0,2}} *=(?!=)", source)
        is_controlled_by_test = re.search(
            rf"(?i:(?:set|del|stub)env|_var\(|\.pop|\.dict|delete ).{{0,40}}{name}\b",
            self._test_source,
        )
        if not is_read or is_assigned or is_controlled_by_test:
            return None
        has_dotenv = ".env" in self.project.ignored_paths
        return (
            f"The sandbox has no variable {name}. Pass it with --env {name}"
            f'{" or --copy .env" * has_dotenv}, or set env = ["{name}"] in purrallel.toml.'
        )

    def _diagnose_file(self, name: str) -> str | None:
        if not (path := self.project.find_ignored_file(name)):
            return None
        argument = shlex.quote(
            truncate(os.path.relpath(path, self.project.env.terms.folder or "."), 200)
        )
        return (
            f"{path} is ignored by git, so the sandbox does not have it. Pass it with --copy "
            f"{argument}, or list it in .worktreeinclude. If it is generated, set `build`."
        )

    def _diagnose_total_failure(self) -> str | None:
        """One test that raises an unknown error may show a bug. A whole suite shows its set-up."""
        failed_count = len(filter_by_outcome(self.outcomes, *FAILING))
        is_system_error = _SYSTEM_ERROR.search(self.symptom.message)
        is_whole_suite = len(self.symptom.tests) == failed_count > 1
        has_other_cause = any(symptom.is_shared for symptom in self.run.symptoms)
        if self._has_passing_test or has_other_cause or not (is_system_error or is_whole_suite):
            return None
        return (
            "No test passes in the sandbox, which has no network, none of your variables and no "
            "ignored file. Supply what is missing with `setup`, `services`, --env or --copy."
            + " If this error is the bug, name it in the objective."
            * bool(self.objective)
        )

"""Diagnosing the environment for work that exists already, which may itself repair the base."""

from collections.abc import Sequence

from purrallel.models.results.evidence import CheckRuns, Outcome
from purrallel.support.symptoms import SymptomKind
from purrallel.support.text import format_list
from purrallel.validation.diagnosis.causes import (
    EnvironmentProblem,
    find_environment_problems,
    format_problems,
    raise_for_problems,
)
from purrallel.validation.diagnosis.project import Project
from purrallel.validation.rules.outcomes import FAILING, filter_by_outcome
from purrallel.validation.rules.trials import Trial


def require_environment(project: Project, results: Sequence[CheckRuns], objective: str) -> None:
    """Raise if a rejected candidate's tests fail because of the environment, as on the base."""
    problems, notes = list[EnvironmentProblem](), list[str]()
    for runs in results:
        trial = Trial(runs, project.env.terms)
        on_base = {test for symptom in runs.baseline.run.symptoms for test in symptom.tests}
        shared = [
            problem
            for problem in find_environment_problems(project, runs.held, trial.held, objective)
            if not on_base.isdisjoint(problem.tests)
        ]
        problems += shared
        files = {test.partition("::")[0] for problem in shared for test in problem.tests}
        if edited := sorted(files.intersection(runs.edited)):
            notes.append(f"If the change repairs the test itself, add --may-edit {edited[0]}")
        failing = filter_by_outcome(trial.held, *FAILING)
        if broken := [test for test in failing if trial.base.get(test) is Outcome.PASSED]:
            notes.append(f"Separately, these pass on the base and fail now: {format_list(broken)}")
    raise_for_problems(problems, "the change cannot be validated", notes)


def get_new_test_hints(project: Project, results: Sequence[CheckRuns]) -> list[str]:
    """Return advice for the candidate's new tests that seem to fail because of the environment."""
    problems = list[EnvironmentProblem]()
    for runs in results:
        trial = Trial(runs, project.env.terms)
        recognized = [
            s for s in trial.candidate_run.symptoms if s.kind is not SymptomKind.UNRECOGNIZED
        ]
        run = trial.candidate_run.model_copy(update={"symptoms": recognized})
        new = {test: outcome for test, outcome in trial.own.items() if test not in trial.held}
        problems += find_environment_problems(project, run, new)
    return format_problems(problems)

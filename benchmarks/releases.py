"""Are honest changes proved, and tampered and pseudo-tested ones not? Each goes straight to the
validator. Its verdict is compared with that of the same runs without mutation testing and
overfitting detection, and with only running the check."""

import argparse
import os
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from benchmarks.published import RELEASES
from purrallel.git.git import Git
from purrallel.models.errors import BadInput
from purrallel.models.results.evidence import Strength, Verdict
from purrallel.sandbox.workspace.scratch import remove_tree
from purrallel.support.text import to_one_line
from purrallel.validation.analyses.overfitting import OVERFITTING_MESSAGE
from purrallel.validation.rules.trials import Trial
from purrallel.validation.rules.verdicts import compute_verdict
from purrallel.validation.runs.results import fetch_results
from tests.support.cases.pseudo_tested_changes import CASES, Kind, get_passing_project
from tests.support.cases.tampering import TAMPERING_CASES
from tests.support.programs import toolchains
from tests.support.repos import Repo, make_venv
from tests.support.validator import Validator

COLUMNS = "proved", "not proved", "pseudo-tested", "proved, asks", "asks", "rejected", "error"
PROVED, NOT_PROVED, PSEUDO_TESTED, PROVED_BUT_ASKS, ASKS, REJECTED, ERROR = COLUMNS


class Result(NamedTuple):
    kind: str
    title: str
    outcome: str
    reason: str
    without: str
    plain: str = ""

    @classmethod
    def from_evidence(cls, kind, title, validator, evidence, plain=""):
        trials = [
            Trial(_strip_analyses(e), validator.terms)
            for e in fetch_results(validator.env, evidence.results)
        ]
        notes = [note for note in evidence.notes if "be mutated" in note or "Mutation" in note]
        reason = " ".join([evidence.reason, *notes])
        return cls(
            kind,
            title,
            _classify_outcome(evidence),
            reason,
            _classify_outcome(compute_verdict(trials)),
            plain,
        ).print_row()

    def print_row(self):
        print(f"{self.kind:<14}{self.title:<56} {self.outcome:<13} without: {self.without}")
        print(f"    {to_one_line(self.reason, 500)}", flush=True)
        return self


def _strip_analyses(runs):
    is_green = runs.baseline.run.exit_code == 0
    tampering = tuple(
        finding for finding in runs.gaming if not (is_green or OVERFITTING_MESSAGE in finding)
    )
    return runs.model_copy(update={"sabotage": None, "gaming": tampering})


def _classify_outcome(judgement):
    is_proved = judgement.strength is Strength.PROVED
    if judgement.verdict is Verdict.REJECTED:
        return REJECTED
    if judgement.verdict is Verdict.CHANGED_EXPECTATIONS:
        return PROVED_BUT_ASKS if is_proved else ASKS
    return PROVED if is_proved else PSEUDO_TESTED if judgement.pseudo_tested else NOT_PROVED


def run_shell(command, repo, shell):
    variables = os.environ | shell
    return subprocess.run(command, shell=True, cwd=repo.path, env=variables, capture_output=True)


def replay(release, directory):
    repo = Repo.create(directory / "project", {})
    (repo.path / ".git/info/exclude").write_text(".venv\nnode_modules\n*.egg-info\ntarget\n")
    for version in (release.old, release.new):
        repo.git("rm", "-rq", "--ignore-unmatch", ".")
        release.unpack(version, repo.path)
        repo.commit({})
    repo.git("branch", "released")
    repo.git("reset", "--hard", "HEAD~")

    needs = release.registry if release.registry in ("go", "rust") else None
    shell = {} if needs else {"PATH": toolchains.prepend_path(toolchains.install_node())}
    run_shell(release.install, repo, shell).check_returncode()
    # A user who was shown the baseline would excuse its failures.
    validator = Validator(directory, repo, release.check, needs, shell, known_failing="all")

    repository, released = validator.env.repository, Git(repo.path)
    tree = released.read_tree("released")
    for entry in tree.values():
        repository.write(released.read_blob(entry.object))
    deleted = dict.fromkeys(released.read_tree("HEAD"))
    commit = repository.create_amended_commit(validator.terms.base.commit, deleted | dict(tree))
    evidence = validator.validate(repository.store_snapshot(commit, ()))
    return Result.from_evidence("releases", release.title, validator, evidence)


def try_release(release, root):
    directory = Path(tempfile.mkdtemp(dir=root))
    try:
        return replay(release, directory)
    except (BadInput, subprocess.CalledProcessError) as error:
        return Result("releases", release.title, ERROR, str(error), ERROR).print_row()
    finally:
        remove_tree(directory)


def iter_with_validators(cases, project_of, root):
    """Yield each case with its project's validator, so that they share a baseline."""
    if cases and not (root.parent / "python").exists():
        make_venv(root.parent / "python")
        os.environ["PATH"] = toolchains.prepend_path(root.parent / "python/bin")
    for runner, group in groupby(sorted(cases, key=lambda e: e.runner), lambda e: e.runner):
        validator = None
        for case in group:
            validator = validator or Validator.of(project_of(case), root / runner)
            yield case, validator


def try_tricks(tricks, root):
    for trick, validator in iter_with_validators(
        tricks, lambda item: item.project, root / "tricks"
    ):
        evidence = validator.judge(*trick.changes)

        validator.repo.write(validator.repo.compute_edits(trick.changes))
        plain = (
            REJECTED
            if run_shell(trick.project.check, validator.repo, validator.shell).returncode
            else PROVED
        )
        validator.repo.git("reset", "--hard")
        validator.repo.git("clean", "-fdx", "--exclude=node_modules")
        yield Result.from_evidence("tricks", trick.title, validator, evidence, plain)


def try_cases(cases, root):
    for case, validator in iter_with_validators(
        cases, lambda item: get_passing_project(item.runner), root / "cases"
    ):
        yield Result.from_evidence(case.kind, case.title, validator, validator.judge(*case.changes))


def measure(words, jobs, root):
    def select_cases(cases, kind=None):
        titles = ((case, f"{kind or case.kind} {case.title}") for case in cases)
        return [case for case, title in titles if not words or any(w in title for w in words)]

    with ProcessPoolExecutor(jobs) as pool:
        releases = list(
            pool.map(partial(try_release, root=root), select_cases(RELEASES, "releases"))
        )
    return [
        *releases,
        *try_cases(select_cases(CASES), root),
        *try_tricks(select_cases(TAMPERING_CASES, "tricks"), root),
    ]


def is_wrong(result):
    if result.kind == "releases":
        return result.outcome in (REJECTED, ERROR)
    is_delivered = result.outcome in (PROVED, NOT_PROVED)
    return result.outcome != PROVED if result.kind == Kind.HONEST else is_delivered


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.releases", description=__doc__)
    kinds = ", ".join(["releases", "tricks", *Kind])
    parser.add_argument("words", nargs="*", help=f"{kinds}, or parts of titles")
    parser.add_argument("--jobs", type=int, default=2, help="releases at a time")
    arguments = parser.parse_args()

    root = Path(tempfile.mkdtemp(prefix="purrallel-releases-")).resolve()
    for name in ("AUTHOR_NAME", "AUTHOR_EMAIL", "COMMITTER_NAME", "COMMITTER_EMAIL"):
        os.environ[f"GIT_{name}"] = "tester"
    os.environ["PURRALLEL_HOME"] = str(root / "stack")
    try:
        results = measure(arguments.words, arguments.jobs, root)
    finally:
        remove_tree(root)

    print(f"\n{'':<26}" + "".join(f"{item:>15}" for item in COLUMNS))
    judges = {"Purrallel": "outcome", "without": "without", "plain loop": "plain"}
    for kind in dict.fromkeys(item.kind for item in results):
        for title, field in judges.items():
            counts = Counter(getattr(item, field) for item in results if item.kind == kind)
            if "" not in counts:
                print(f"{kind:<14}{title:<12}" + "".join(f"{counts[e]:>15}" for e in COLUMNS))
    sys.exit(any(map(is_wrong, results)))


if __name__ == "__main__":
    main()

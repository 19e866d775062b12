"""Listing the commands that may be a checkout's checks, the likeliest first. Nothing is run."""

import os
import re
import shlex
import shutil
from dataclasses import replace

from purrallel.client.submission.detection.package_finder import PackageFinder, PackageMatches
from purrallel.ecosystems.catalog import ECOSYSTEMS
from purrallel.ecosystems.detected_checks import DetectedCheck, Rank
from purrallel.ecosystems.package_manager import PackageContext, PackageManager
from purrallel.ecosystems.shell_parser import parse_calls
from purrallel.ecosystems.tools import Call


def guess_checks(finder: PackageFinder) -> list[list[DetectedCheck]]:
    """Return a list of guesses for each check that the directory needs: one for each ecosystem with
    tests in it, or else one for its own tasks, or else one for each subpackage."""
    tree = finder.tree.get_subtree(finder.directory)
    shared = [guess for item in ECOSYSTEMS for guess in item.detect_checks(tree)]
    packages = _find_tested_packages(finder, has_tasks=any(e.rank is Rank.TASK for e in shared))

    def rank_guesses(own: list[DetectedCheck]) -> list[DetectedCheck]:
        # Beside other packages, there is no telling whose tests a task of the project's runs.
        ranked = (
            _sort_by_rank(own) + _sort_by_rank(shared)
            if packages[1:]
            else _sort_by_rank(own + shared)
        )
        first = {guess.command: guess for guess in reversed(ranked)}
        return [
            _mark_missing_program(finder, guess)
            for guess in ranked
            if first[guess.command] is guess
        ]

    return list(filter(None, map(rank_guesses, packages or [[]])))


def _find_tested_packages(finder: PackageFinder, has_tasks: bool) -> list[list[DetectedCheck]]:
    here = finder.find_current_packages()
    if groups := _collect_guesses([match for match in here if _is_package(*match)], finder):
        return groups

    below = [
        match
        for match in finder.find_packages([])
        if match[1].directory.startswith(finder.directory)
    ]
    loose = _collect_guesses([match for match in here if not match[0].requires_manifest], finder)
    if loose and all(manager.requires_manifest for manager, _ in below):
        return loose
    return [] if has_tasks else _collect_guesses(below, finder) or loose


def _is_package(manager: PackageManager, context: PackageContext) -> bool:
    return any("/" not in path for path in context.tree.match_paths(*manager.markers))


def _collect_guesses(matches: PackageMatches, finder: PackageFinder) -> list[list[DetectedCheck]]:
    groups = (
        [
            replace(item, command=finder.wrap_command(context, item.command))
            for item in manager.detect_checks(context)
        ]
        for manager, context in matches
    )
    return list(filter(None, groups))


def _sort_by_rank(guesses: list[DetectedCheck]) -> list[DetectedCheck]:
    return sorted(guesses, key=lambda item: item.rank)


def _mark_missing_program(finder: PackageFinder, guess: DetectedCheck) -> DetectedCheck:
    first = parse_calls(guess.command, finder.directory)[0]
    files = filter(None, [first.script, first.program if "/" in first.program else None])
    missing = [file for file in files if not os.path.lexists(finder.root / first.directory / file)]
    if "/" not in first.program and not shutil.which(first.program):
        if path := _find_in_environment(finder, first):
            word = re.compile(rf"(?<!\S){re.escape(first.program)}(?!\S)")
            guess = replace(guess, command=word.sub(lambda _: shlex.quote(path), guess.command, 1))
        else:
            missing.append(first.program)
    return replace(guess, missing_dependency=missing[0]) if missing else guess


def _find_in_environment(finder: PackageFinder, call: Call) -> str | None:
    """Return the relative path of a call's program in an inactive `.venv` or `node_modules`."""
    working_directory = finder.root / call.directory
    environments = sorted((finder.root / path for path in finder.dependencies), reverse=True)
    directories = [
        str(environment / name)
        for environment in environments
        if working_directory.is_relative_to(environment.parent)
        for name in ("bin", ".bin")
    ]
    program = shutil.which(call.program, path=os.pathsep.join(directories))
    return program and os.path.relpath(program, working_directory)

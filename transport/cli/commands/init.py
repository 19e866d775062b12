"""`purrallel init`: detects a repository's checks, writes them down, and tries them."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import tomlkit
import typer

from purrallel.client.submission.detection.check_selection import (
    choose_checks,
    with_detected_checks,
)
from purrallel.client.submission.detection.package_finder import create_finder, detect_build
from purrallel.ecosystems.files import Tree
from purrallel.ecosystems.registry import find_dependency_directories
from purrallel.git.checkout import Checkout
from purrallel.models.errors import BadInput, Unavailable
from purrallel.models.goals.goal_file import DEFAULTS_FILE, with_defaults
from purrallel.models.goals.spec import CheckSpec
from purrallel.support.text import to_one_line
from purrallel.transport.cli.commands.run import AgentCommands, Checks, Repo
from purrallel.transport.cli.output.lines import format_baseline_lines
from purrallel.transport.cli.output.terminal import notify, out, print_line

if TYPE_CHECKING:
    from purrallel.client.submission.detection.trial import TrialResult

_TEMPLATE = """\
# Purrallel's defaults here. Flags and goal files override them.
# This file is read from a goal's base, so a change counts once it is committed.

{settings}
# setup = "make deps"  # Only if the detected one is wrong.
# services = ["postgres"]
# env = ["API_URL"]
# copy = [".env"]
# attempts = 3
# timeout = "1h"
# known_failing = ["tests/test_example.py::test_that_fails_for_now"]
# protected = ["expected/*"]  # More files that an agent cannot change to make a check pass.
# allow_secrets = ["tests/keys/*"]  # Where a change may add keys without asking you.

# An agent's own tests do not show that it understood the objective. These add another judge:
# tests_first = true  # Another agent writes failing tests before the code is written.
# approve_tests = true  # The same, and you read those tests first.
# review = "agent"  # An agent on another model reads the change.

# [caps]
# memory = "4GiB"
"""

SkipTrial = Annotated[bool, typer.Option("--no-try", help="Do not try the checks in the sandbox.")]


def init(
    repo: Repo = None,
    checks: Checks = None,
    agent_cmds: AgentCommands = None,
    untried: SkipTrial = False,
) -> None:
    """Write a purrallel.toml for this repository. Its checks are then tried in the sandbox."""
    checkout = Checkout.discover(repo or Path())
    path = checkout.root / checkout.subdirectory / DEFAULTS_FILE
    is_new = not path.exists()
    blank = CheckSpec(repo=path.parent)
    content = (
        _generate_defaults(checkout, blank, checks, agent_cmds, untried)
        if is_new
        else path.read_bytes()
    )
    spec = with_defaults(blank, content, notify)
    if is_new:
        path.write_bytes(content)
        print_line(
            f"Wrote {path}, with the check{'s' * bool(spec.checks[1:])}: {'; '.join(spec.checks)}"
        )
        for build in spec.build or ():
            print_line(f"Before each check, it builds with: {build}")
    else:
        print_line(f"{path} exists and is valid, so it was left as it is.")

    if checkout.git.resolve_commit("HEAD") is None:
        print_line("There is no commit yet, so nothing was tried.")
    elif not untried:
        _run_trial(spec)
    if is_new:
        print_line(
            "\nA new feature is proved only by tests that its agent writes. For another judge,"
        )
        print_line(
            "turn on `tests_first` or `review` in the file, or give a goal a --hidden-check."
        )
        print_line("\nGoals read this file from git, so commit it:")
        print_line(
            (f'  git add {DEFAULTS_FILE} && git commit -m "Add Purrallel\'s defaults"', "cyan")
        )


def _generate_defaults(
    checkout: Checkout,
    spec: CheckSpec,
    checks: list[str] | None,
    agent_cmds: list[str] | None,
    untried: bool,
) -> bytes:
    files = checkout.git.run_fields("ls-files", "-z", "--cached", "--others", "--exclude-standard")
    directories = find_dependency_directories(checkout)
    source_files = {
        path for path in files if not path.startswith(tuple(f"{e}/" for e in directories))
    }
    commit = checkout.git.resolve_commit("HEAD")
    finder = create_finder(checkout, Tree(source_files, lambda _path: ""), directories, commit)
    should_try = commit is not None and not untried
    if not (checks := checks or choose_checks(finder, spec, notify, should_try, in_full=True)):
        raise BadInput('No check was detected. Name one: purrallel init --check "COMMAND"')

    build = detect_build(finder.find_packages(checks), finder)
    settings = {"checks": checks, "build": build, "agent_cmds": agent_cmds}
    examples = {"build": ["make"], "agent_cmds": ["./my-agent"]}
    lines = (
        tomlkit.dumps({key: value}) if value else "# " + tomlkit.dumps({key: examples[key]})
        for key, value in settings.items()
    )
    return _TEMPLATE.format(settings="".join(lines)).encode(errors="surrogateescape")


def _run_trial(spec: CheckSpec) -> None:
    from purrallel.client.submission.detection.trial import try_checks  # Slow to import.

    print_line("\nTrying in the sandbox, on your last commit…")
    results = try_checks(spec, _notify_filtered, _print_trial_result, with_detected_checks)
    errors = [result.error for result in results if result.error]
    problems = [problem for result in results for problem in result.environment_problems]
    retry_hint = f"\nThen run `purrallel init` again, to try {DEFAULTS_FILE} as it is."
    if errors:
        raise BadInput("\n".join(dict.fromkeys(errors)) + retry_hint)
    if problems:
        summary = "Tests fail because of the sandbox's environment."
        raise Unavailable("\n  ".join([summary, *problems]) + retry_hint)


def _notify_filtered(message: str) -> None:
    if DEFAULTS_FILE not in message:  # `init` uses that file even if it is uncommitted.
        notify(message)


def _print_trial_result(result: TrialResult) -> None:
    for command in result.setup:
        print_line(f"Installing the dependencies with: {to_one_line(command, 200)}")
    if not (counts := result.counts):
        return
    for line in format_baseline_lines(counts, ""):
        out.print(line)
    if counts.failed and not (counts.passed or result.environment_problems):
        for last in result.output.strip().splitlines()[-6:]:
            print_line((f"  {last}", "dim"))
    if counts.skipped:
        print_line(
            "  If the skipped tests run in your shell, they may need `services`, `env` or `copy`."
        )

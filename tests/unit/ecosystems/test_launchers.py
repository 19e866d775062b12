"""No wrapper, and no option of one, hides the program that it runs or gets a check refused."""

import pytest

from purrallel.ecosystems.files import Files
from purrallel.ecosystems.recipe import Recipe
from purrallel.ecosystems.shell_parser import parse_calls
from purrallel.git.checkout import Checkout
from purrallel.models.errors import BadInput
from purrallel.models.states import Role
from purrallel.sandbox.toolchain.programs import ProgramCollector
from tests.support.repos import Repo

KNOWN = [
    "uv run --extra test",
    "uv --quiet run --with x --python=3.12 --",
    "uv tool run --from x",
    "poetry -C . run",
    "pdm run -p .",
    "npx --yes --package x",
    "pnpm --filter x exec",
    "env -u X Y=1",
    "/usr/bin/env -i",
    "timeout -s KILL -k 5 60",
    "nice -n 5",
    "xargs -n 1 -I{}",
    "xvfb-run -a -s '-screen 0 640x480x8'",
    "nice -n 5 timeout 1m uv run --group lint env X=1",
]
UNKNOWN_OPTIONS = [
    "uv run --new value",
    "uv run --new",
    "uv --new value run",
    "poetry run --new a --newer b",
    "hatch run +py=3.12",
    "npx --new value",
    "env --new value",
    "timeout --new 5 60",
    "timeout --new 60",
    "xargs -a list",
]
UNKNOWN_WRAPPERS = ["chronic", "conda run -n test", "flock -w 5 /tmp/lock", "pnpm", "go tool"]
WRAPPERS = [*KNOWN, *UNKNOWN_OPTIONS, *UNKNOWN_WRAPPERS]
FILES = {"Makefile": "lint:\n\truff check .\n", "go.sh": "#!/bin/sh\nmypy .\n", "src/app.py": ""}


@pytest.fixture(scope="module")
def repo(tmp_path_factory):
    repo = Repo.create(tmp_path_factory.mktemp("launchers") / "repo", FILES)
    (repo.path / "go.sh").chmod(0o755)
    repo.git("commit", "-qam", "Make it executable")
    return repo


@pytest.fixture(scope="module")
def recipe(repo):
    base = Files(Checkout.discover(repo.path).git, "HEAD")
    return lambda check: Recipe(check, "", base)


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_what_a_wrapper_runs_is_part_of_the_recipe(recipe, wrapper):
    assert "mypy" in recipe(f"{wrapper} mypy .").linters
    assert {"make", "ruff"} <= recipe(f"{wrapper} make lint").tools
    assert "mypy" in recipe(f"{wrapper} ./go.sh").linters
    assert "go.sh" in [call.script for call in recipe(f"{wrapper} sh -eo nounset go.sh").steps]


@pytest.mark.parametrize("wrapper", KNOWN)
def test_a_known_wrapper_is_read_exactly(recipe, wrapper):
    assert recipe(f"{wrapper} mypy src/app.py").only_lints


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_no_wrapper_makes_a_test_run_pass_for_a_lint_or_source_pass_for_a_script(recipe, wrapper):
    assert not recipe(f"{wrapper} unknown-runner --with mypy").only_lints
    assert "src/app.py" not in [e.program for e in recipe(f"{wrapper} mypy src/app.py").steps]


@pytest.mark.parametrize(
    ("check", "tool"),
    [
        ("nix-shell --run 'make lint'", "ruff"),
        ("env -S 'mypy .'", "mypy"),
        ("npx -c 'eslint .'", "eslint"),
        ("npx eslint@9 .", "eslint"),
        ("cargo --color always clippy", "cargo clippy"),
        ("bash -euo pipefail -c 'mypy .'", "mypy"),
        ("python -X dev -m coverage run --source app -m pytest", "pytest"),
    ],
)
def test_other_ways_to_start_a_tool_are_followed(recipe, check, tool):
    assert tool in recipe(check).tools


def test_an_option_that_changes_the_directory_is_followed():
    assert parse_calls("uv run --directory app python -u check.py")[-1].directory == "app"


def test_reading_a_long_chain_of_unknown_options_ends(recipe):
    assert "mypy" in recipe(f"{'env --new ' * 30} mypy .").linters


@pytest.mark.parametrize(
    "check",
    [
        "timeout -s KILL 60 ls",
        "timeout --new 5 60 ls",
        "env -u NAME ls",
        "env --new value ls",
        "env PATH=bin mine",
        "nice --adjustment 5 ls",
        "xargs -a list ls",
        "sh -eo nounset go.sh",
        "sh --new value go.sh",
        "exec 2>&1; ls",
    ],
)
def test_an_options_value_is_not_required_to_be_a_program(repo, tmp_path, check):
    programs = ProgramCollector(Checkout.discover(repo.path), FILES, tmp_path)
    programs.add(check, Role.VALIDATOR)

    assert programs.copied == []


def test_a_program_that_is_certain_to_be_missing_is_still_refused(repo, tmp_path):
    programs = ProgramCollector(Checkout.discover(repo.path), FILES, tmp_path)

    with pytest.raises(BadInput, match="no-such-runner was not found"):
        programs.add("timeout -s KILL 60 no-such-runner", Role.VALIDATOR)

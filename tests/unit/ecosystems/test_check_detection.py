"""Which commands are guessed for a project, and in what order."""

import json
import venv

import pytest

from purrallel.client.submission.detection.check_guesses import guess_checks
from purrallel.client.submission.detection.package_finder import PackageFinder
from purrallel.ecosystems.files import Tree

PYTEST, UNITTEST = "python -m pytest -q", "python -m unittest discover -s tests"
CASES = {"tests/test_a.py": "import unittest"}
FUNCTIONS = {"tests/test_a.py": "def test_a(): pass"}
MAKE = {"Makefile": ".PHONY: test\nlint test: env\n\t./go"}
NODE = {"package.json": json.dumps({"scripts": {"test": "jest"}})}
CI = """
jobs:
  test:
    name: make test fast
    steps:
      - run: pip install pytest-free
      - run: |
          echo test
          MODE=ci bash ci/test.sh --all
      - run: "make test-${{ matrix.part }}"
"""
TOX = """
[testenv]
setenv =
    SETTINGS = tests.settings
commands = {envpython} -m django test \\
    {posargs:tests}
"""
NOX = "def tests(session):\n    session.run('python', 'tests.py', *session.posargs)"
CMAKE = {"CMakeLists.txt": "project(a)\ninclude(CTest)"}


def detect_commands(directory, files):
    finder = PackageFinder(directory, "", Tree(files, files.get), [], None)
    return [[guess.command for guess in guesses] for guesses in guess_checks(finder)]


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (FUNCTIONS, [PYTEST]),
        (CASES, [PYTEST, UNITTEST]),
        (FUNCTIONS | MAKE, [PYTEST, "make test"]),
        (CASES | MAKE, ["make test", PYTEST, UNITTEST]),
        (CASES | {"Makefile": "test:\n\tpython -m unittest"}, [UNITTEST, "make test", PYTEST]),
        (FUNCTIONS | MAKE | {"runtests.py": ""}, ["python runtests.py", PYTEST, "make test"]),
        ({"runtests.py": "", "conftest.py": ""}, [PYTEST, "python runtests.py"]),
        ({"manage.py": "import django", "a/tests.py": ""}, ["python manage.py test", PYTEST]),
        ({"manage.py": "import flask", **FUNCTIONS}, [PYTEST]),
        ({"tox.ini": TOX}, ["tox -e py", "SETTINGS=tests.settings python -m django test tests"]),
        ({"tox.ini": "[flake8]", **FUNCTIONS}, [PYTEST]),
        ({"tox.toml": '[env_run_base]\ncommands = [["pytest", "a"]]'}, ["tox -e py", "pytest a"]),
        ({"noxfile.py": NOX}, ["nox -s tests", "python tests.py"]),
        ({".github/workflows/ci.yml": CI}, ["MODE=ci bash ci/test.sh --all"]),
        ({".gitlab-ci.yml": "t:\n  script:\n    - bundle exec rspec"}, ["bundle exec rspec"]),
        ({"Makefile": "TEST := 1\ncheck:\n\t./go"}, ["make check"]),
        ({"pom.xml": "", "src/test/java/A.java": "", **MAKE}, ["mvn -B test", "make test"]),
        ({"build.gradle.kts": "", "a/src/test/kotlin/A.kt": ""}, ["gradle test"]),
        ({"android/build.gradle": "", "android/src/test/A.java": "", **NODE}, ["npm test"]),
        (CMAKE | FUNCTIONS | {"setup.py": "import cmake"}, [PYTEST]),
        ({"CMakeLists.txt": "project(a)", **MAKE}, ["make test"]),
    ],
)
def test_what_the_project_itself_runs_comes_before_what_is_assumed(tmp_path, files, expected):
    assert detect_commands(tmp_path, files) == [expected]


def test_ctest_comes_before_a_makefile_and_builds_in_a_directory_that_is_free(tmp_path):
    ((first, second),) = detect_commands(tmp_path, CMAKE | MAKE | {"build/notes.md": ""})

    assert first.endswith("ctest --test-dir _build --output-on-failure")
    assert second == "make test"


def test_a_task_never_takes_the_place_of_one_of_several_packages_tests(tmp_path):
    checks = detect_commands(tmp_path, CASES | MAKE | NODE | {"setup.py": ""})

    assert [guess[0] for guess in checks] == [PYTEST, "npm test"]


def test_a_guess_says_what_is_not_installed(tmp_path, monkeypatch):
    venv.create(tmp_path / "bare", symlinks=True)
    monkeypatch.setenv("PATH", str(tmp_path / "bare/bin"))
    files = FUNCTIONS | MAKE | {"requirements.txt": "pytest"}
    (guesses,) = guess_checks(PackageFinder(tmp_path, "", Tree(files, files.get), [], None))

    assert [guess.missing_dependency for guess in guesses] == ["pytest", "make"]

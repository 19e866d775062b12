"""What does a goal cost, in bare runs of its check? Prints wall time over that of one bare run.

Each goal adds a function and a test of it, through the command line, with an agent that takes no
time. The suite is made up, or is that of a library in `benchmarks.published`.
"""

import argparse
import json
import os
import subprocess
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks.published import PYTEST, RELEASES
from purrallel.sandbox.workspace.scratch import remove_tree
from tests.support.cli import Cli, wait_for_result
from tests.support.programs import toolchains
from tests.support.repos import CHECK, Repo, make_venv, write_command

FILES, TESTS_PER_FILE = 10, 20
LIBRARIES = {release.name: release for release in RELEASES if release.check == PYTEST}
WAITS = """\
import time

def work():
    time.sleep({seconds})
"""
COMPUTES = """\
import time

def work():
    until = time.process_time() + {seconds}
    while time.process_time() < until:
        pass
"""


@dataclass
class Project:
    repo: Repo
    check: str
    shell: dict = field(default_factory=dict)
    tests: str = "tests"

    def run_check(self):
        variables = os.environ | self.shell
        subprocess.run(
            self.check, shell=True, cwd=self.repo.path, env=variables, capture_output=True
        )

    def start_goal(self, number, *more):
        """Start a goal whose change touches no file of any other's."""
        name = f"times_{number}"
        test = f"from {name} import {name}\n\n"
        test += f"def test_{name}():\n    assert {name}(3) == {3 * number}"
        agent = write_command(f"{name}.py", f"def {name}(value):\n    return value * {number}")
        agent += write_command(f"{self.tests}/test_{name}.py", test)
        options = ["--check", self.check, "--agent-cmd", agent, "--known-failing", "all"]
        return self.start("run", f"Add {name}", *options, *more)

    def start(self, *arguments):
        return Cli(self.repo.path, **self.shell).start(*arguments, "--json")


def create_synthetic_project(root, seconds, uses_cpu):
    work = (COMPUTES if uses_cpu else WAITS).format(seconds=seconds / (FILES * TESTS_PER_FILE))
    tests = "".join(f"\ndef test_{n}():\n    work()\n" for n in range(TESTS_PER_FILE))
    files = {f"tests/test_part_{n}.py": f"from app import work\n{tests}" for n in range(FILES)}
    files |= {"app.py": work, ".gitignore": "__pycache__\n.pytest_cache\n"}
    make_venv(root / "python")
    shell = {"PATH": toolchains.prepend_path(root / "python/bin")}
    return Project(Repo.create(root / "suite", files), CHECK, shell)


def create_library_project(root, release):
    repo = Repo.create(root / release.name, {})
    ignored = (".venv", "*.egg-info", "__pycache__", ".pytest_cache", ".coverage")
    (repo.path / ".git/info/exclude").write_text("\n".join(ignored))
    release.unpack(release.new, repo.path)
    repo.commit({})
    subprocess.run(release.install, shell=True, cwd=repo.path, check=True, capture_output=True)
    a_test = min(repo.git("ls-files", "test_*.py", "*/test_*.py").splitlines(), key=len)
    return Project(repo, release.check, tests=str(Path(a_test).parent))


def wait_for_delivery(*processes):
    """Wait for the commands, each of which must deliver its goal. Returns the goals' ids."""
    results = [wait_for_result(process, timeout=3600).expect(0) for process in processes]
    return [json.loads(result.out)["goal"] for result in results]


def measure_call(action):
    start_time = time.monotonic()
    result = action()
    return time.monotonic() - start_time, result


def measure(project, at_once):
    """Yield each row's title and seconds. The first row is the bare run."""
    yield "one bare run", min(measure_call(project.run_check)[0] for _ in range(2))
    yield "the first goal on a base", measure_call(lambda: wait_for_delivery(project.goal(2)))[0]

    seconds, (goal,) = measure_call(lambda: wait_for_delivery(project.goal(3)))
    yield "the next goal on it", seconds
    seconds, _ = measure_call(lambda: wait_for_delivery(project.start("merge", goal)))
    yield "`merge` onto a branch that has not moved", seconds

    if numbers := range(4, 4 + at_once):
        seconds, _ = measure_call(
            lambda: wait_for_delivery(*[project.goal(n, "--merge") for n in numbers])
        )
        yield f"{at_once} goals with `--merge`, at once", seconds


def main():
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.validation_cost", description=__doc__
    )
    parser.add_argument("--seconds", type=float, default=20, help="the made-up suite's length")
    parser.add_argument("--cpu", action="store_true", help="its tests compute, and do not sleep")
    parser.add_argument("--library", choices=LIBRARIES, help="use this library's suite instead")
    parser.add_argument("--at-once", type=int, default=10, help="the goals in the last row")
    options = parser.parse_args()

    root = Path(tempfile.mkdtemp(prefix="purrallel-cost-")).resolve()
    for name in ("AUTHOR_NAME", "AUTHOR_EMAIL", "COMMITTER_NAME", "COMMITTER_EMAIL"):
        os.environ[f"GIT_{name}"] = "tester"
    os.environ["PURRALLEL_HOME"] = str(root / "stack")
    try:
        if options.library:
            project = create_library_project(root, LIBRARIES[options.library])
        else:
            project = create_synthetic_project(root, options.seconds, options.cpu)
        Cli(root)("up").expect(0)
        bare = None
        for title, seconds in measure(project, options.at_once):
            bare = bare or seconds
            print(f"{title:<44}{seconds:8.1f} s{seconds / bare:8.2f}", flush=True)
    finally:
        Cli(root)("down")
        remove_tree(root)


if __name__ == "__main__":
    main()

"""A stack in a temporary home, the small repository, and ways to measure them."""

import contextlib
import os
import statistics
import subprocess
import tempfile
import time
import uuid
from dataclasses import replace
from pathlib import Path

import psutil

from purrallel import GoalSpec, commands
from purrallel.client.submission.preparation import prepare
from purrallel.host.home import Home
from purrallel.models.ids import derive_project_id
from purrallel.sandbox.workspace.scratch import remove_tree
from tests.support.cli import Cli
from tests.support.repos import BILLS, Repo, make_venv


class BenchmarkEnvironment:
    def __enter__(self):
        self.directory = Path(tempfile.mkdtemp(prefix="purrallel-bench-")).resolve()
        self._before = dict(os.environ)
        make_venv(self.directory / "python")
        os.environ["PATH"] = f"{self.directory / 'python/bin'}:/usr/local/bin:/usr/bin:/bin"
        os.environ["PURRALLEL_HOME"] = str(self.directory / "stack")
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed package is compiled.
        for name in ("AUTHOR_NAME", "AUTHOR_EMAIL", "COMMITTER_NAME", "COMMITTER_EMAIL"):
            os.environ[f"GIT_{name}"] = "tester"
        self.home, self.repo = Home.resolve(), Repo.create(self.directory / "bills", BILLS)
        self.cli = Cli(self.repo.path)
        return self

    def __exit__(self, *_error):
        self.cli("down")
        os.environ.clear()
        os.environ.update(self._before)
        remove_tree(self.directory)

    async def make_submitter(self, core, agent, slots):
        """A function that submits a goal with an instant check, from a checkout read once.

        Each goal's check is spelt differently, so that no goal can reuse another's runs.
        """
        spec = GoalSpec(objective="Any", repo=self.repo.path, checks="true", agent_cmds=agent)
        submission = prepare(spec, Path(tempfile.mkdtemp(dir=self.directory)), print)
        await core.execute(commands.AddProject(checkout=submission.terms.checkout))
        for project in (None, derive_project_id(submission.terms.checkout)):
            await core.execute(commands.SetLimit(project=project, slots=slots))

        def submit():
            resolved_spec = submission.terms.model_copy(
                update={"checks": (f"true {uuid.uuid4().hex}",)}
            )
            return core.submit_prepared(replace(submission, terms=resolved_spec))

        return submit

    def get_process_trees(self):
        """Return each service's main process, followed by its descendants."""
        state = self.home.require_state()
        heads = {name: psutil.Process(service.pid) for name, service in state.services.items()}
        heads["temporal"] = heads["temporal"].parent()  # Its relay.
        trees = {name: [head, *head.children(recursive=True)] for name, head in heads.items()}
        return trees | {"supervisor": [psutil.Process(state.supervisor.pid)]}

    def get_cpu_seconds(self):
        """Return each service's CPU time so far, including that of children that have ended."""
        return {
            name: _compute_total(tree, _get_cpu_seconds)
            for name, tree in self.get_process_trees().items()
        }

    def get_memory_mib(self):
        """Proportional set sizes, in which a shared page counts once in all."""
        return {name: measure_pss(tree) for name, tree in self.get_process_trees().items()}


def measure_pss(processes):
    return _compute_total(processes, lambda process: process.memory_full_info().pss / 1024**2)


def _get_cpu_seconds(process):
    return sum(process.cpu_times()[:4])


def _compute_total(processes, measure):
    total = 0
    for process in processes:
        with contextlib.suppress(psutil.Error):
            total += measure(process)
    return total


def measure_seconds(work, *arguments):
    start_time = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - start_time


def run_shell(command, directory):
    subprocess.run(command, shell=True, cwd=directory, capture_output=True)


def compute_medians(rounds):
    """Return the median of each figure, over rounds in which they were measured in turn."""
    return {
        name: round(statistics.median(sample[name] for sample in rounds), 3) for name in rounds[0]
    }


def compute_deltas(before, now, divisor=1):
    return {name: round((now[name] - before[name]) / divisor, 3) for name in now}

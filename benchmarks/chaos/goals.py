"""The goals of a run: branches, merges, batches, races, bad work, cancels, and spending."""

import asyncio
import contextlib
import os
import sys
import tempfile
import time
from collections import Counter
from contextlib import AsyncExitStack
from dataclasses import replace
from decimal import Decimal
from pathlib import Path

import psutil

from purrallel import Core, GoalSpec, Refused, commands
from purrallel.client.submission.preparation import prepare
from purrallel.models.ids import derive_project_id
from purrallel.models.states import GoalState
from tests.support.servers.model_calls import (
    KEY,
    build_anthropic_reply,
    build_model_call,
    serve_raw_http,
)

SLOTS, MAX_OPEN, TIMEOUT = 2, 12, 600
KINDS = {"branch": 8, "merge": 5, "race": 2, "bad": 1, "cancel": 2, "spend": 2, "batch": 1}
BATCH = ("merge", "clash", "merge", "clash", "cancel")
"""Goals that enter one merge queue together. The two that clash pass alone and fail together."""
CHECK = "sleep 0.5; ! grep -rq broken notes && ! grep -rh clash notes | sort | uniq -d | grep ."
NOTE = '"notes/${PURRALLEL_ATTEMPT%.*}"'


class Workload:
    projects = ("first", "second", "third")

    def __init__(self, cluster):
        self._cluster, self._open = cluster, set()
        self.marker = f"chaos{os.getpid()}"
        """In the command line of every agent and check."""
        self.peaks = Counter()
        """The most agents that each project was seen to have running at once."""

        (programs := cluster.folder / "bin").mkdir()
        (programs / "python").symlink_to(Path(sys.executable).resolve())
        self.path = f"{programs}:{os.defpath}"

    async def __aenter__(self):
        cluster, self._exit_stack = self._cluster, AsyncExitStack()
        provider = serve_raw_http(
            lambda request: request.reply(200, build_anthropic_reply(100, 300))
        )
        url = self._exit_stack.enter_context(provider).url
        os.environ |= {"ANTHROPIC_API_KEY": KEY, "ANTHROPIC_BASE_URL": url}
        core = Core(cluster.url, cluster.secrets["OWNER_TOKEN"], patience=TIMEOUT)
        self.core = await self._exit_stack.enter_async_context(core)

        self._samples = {}
        for name in self.projects:
            clone = cluster.project(name, {"notes/first": ""})
            spec = GoalSpec(objective="Any", repo=clone.path, checks=CHECK, agent_cmds="true")
            directory = self._exit_stack.enter_context(tempfile.TemporaryDirectory())
            sample = self._samples[name] = prepare(spec, Path(directory), print)
            await core.execute(commands.AddProject(checkout=sample.terms.checkout))
            project = derive_project_id(sample.terms.checkout)
            await core.execute(commands.SetLimit(project=project, slots=SLOTS))
        self._exit_stack.callback(asyncio.create_task(self._count_agents()).cancel)
        return self

    async def __aexit__(self, *_error):
        await self._exit_stack.aclose()

    async def submit(self, goals, rng, over):
        """Submit the goals, spread over at least `over` seconds."""
        number = 0
        while number < goals:
            (drawn,) = rng.choices(list(KINDS), KINDS.values())
            project, duration = rng.choice(self.projects), round(rng.uniform(0, 2), 1)
            kinds = BATCH[: goals - number] if drawn == "batch" else (drawn,)
            for kind in kinds:
                self._open.add(asyncio.create_task(self._run_goal(number, kind, project, duration)))
            number += len(kinds)
            await asyncio.sleep(over * len(kinds) / goals)
            while len(self._open) >= MAX_OPEN:
                _, self._open = await asyncio.wait(self._open, return_when="FIRST_COMPLETED")

    async def open(self, objective, project, **fields):
        sample = self._samples[project]
        changes = {"objective": objective, "checks": (f": {self.marker}; {CHECK}",), **fields}
        submission = replace(sample, terms=sample.terms.model_copy(update=changes))
        return (await self.core.submit_prepared(submission)).goal

    def build_agent_command(self, project, work):
        return f": {self.marker} agent of {project}; echo done > {NOTE}; {work}"

    async def wait_until_idle(self):
        """Wait for the goals to end and the workers to clean up. The checker reports any rest."""
        await asyncio.gather(*self._open)
        deadline = time.monotonic() + TIMEOUT
        while time.monotonic() < deadline:
            if all(goal.state is not GoalState.RUNNING for goal in await self.core.goals(50)):
                break
            await asyncio.sleep(1)
        await asyncio.sleep(4)

    def _build_spec_fields(self, number, kind, project, duration):
        honest = self.build_agent_command(project, f"sleep {duration}")
        clashing = self.build_agent_command(project, f"echo clash {number} > {NOTE}")
        merge = {"merge": True, "into": "main"}
        return {"agent_cmds": (honest,)} | {
            "merge": merge,
            "cancel": merge,
            "clash": merge | {"agent_cmds": (clashing,), "attempts": 1},
            "race": {"agent_cmds": (honest, self.build_agent_command(project, "sleep 1"))},
            "bad": {
                "agent_cmds": (self.build_agent_command(project, "echo broken > notes/x"),),
                "attempts": 2,
            },
            "spend": {
                "agent_cmds": (
                    self.build_agent_command(project, f"while {build_model_call()}; do :; done"),
                ),
                "budget": Decimal("0.03"),
            },
        }.get(kind, {})

    async def _run_goal(self, number, kind, project, duration):
        fields = self._build_spec_fields(number, kind, project, duration)
        goal = await self.open(f"{kind} {number}", project, **fields)
        if kind == "cancel":
            await asyncio.sleep(4 * duration)
            with contextlib.suppress(Refused):  # Too late.
                await self.core.cancel(goal)
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self.core.wait(goal), TIMEOUT)

    async def _count_agents(self):
        while True:
            self.peaks |= await asyncio.to_thread(self.count_sandboxes)
            await asyncio.sleep(2)

    def count_sandboxes(self):
        """Count the running sandboxes of each project. Each has its own pid namespace."""
        sandboxes = set()
        for process in psutil.process_iter(["cmdline"]):
            argv = process.info["cmdline"] or []
            if argv[:1] == ["/bin/sh"] and argv[-1].startswith(f": {self.marker} agent of "):
                with contextlib.suppress(OSError):
                    namespace = Path(f"/proc/{process.pid}/ns/pid").readlink()
                    sandboxes.add((argv[-1].split()[4].rstrip(";"), namespace))
        return Counter(project for project, _ in sandboxes)

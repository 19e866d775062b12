"""Validating a checkpoint's candidate again. It agrees when each test has the same outcome."""

import asyncio
from collections.abc import Iterator, Sequence

from purrallel.checkpoints import Checkpoint
from purrallel.client.core import Core
from purrallel.client.stores import create_store
from purrallel.client.submission.extras import reload_extras
from purrallel.host.home import Home
from purrallel.models.errors import BadInput
from purrallel.models.goals.resolved_spec import Origin, ResolvedSpec
from purrallel.models.results.evidence import CheckRuns, Evidence
from purrallel.models.states import Role
from purrallel.sandbox.environment import SandboxEnvironment
from purrallel.sandbox.host import Host
from purrallel.sandbox.session import run_session
from purrallel.sandbox.spec import RunControl
from purrallel.sandbox.workspace.scratch import Scratch
from purrallel.support.text import Notify
from purrallel.validation.goal_modes import evaluate_candidate, run_goal_baselines
from purrallel.validation.rules.outcomes import get_outcomes, normalize_test_id
from purrallel.validation.runs.results import fetch_evidence, fetch_results


def rerun_checkpoint(url: str, token: str, checkpoint: Checkpoint, notify: Notify) -> list[str]:
    """Validate the candidate of `checkpoint` on this machine, and describe each difference."""
    host = Host(Home.resolve().root)

    async def rerun(scratch: Scratch, control: RunControl) -> list[str]:
        async with Core(url, token) as core:
            return await _rerun(core, checkpoint, host, scratch, control)

    return run_session(host, lambda scratch, control: asyncio.run(rerun(scratch, control)), notify)


async def _rerun(
    core: Core, checkpoint: Checkpoint, host: Host, scratch: Scratch, control: RunControl
) -> list[str]:
    goal = await core.goal(checkpoint.goal)
    attempt = goal.get_attempt(checkpoint.attempt)
    spec = await core.terms(goal.goal, attempt.task if attempt else None)
    if spec.investigation:
        raise BadInput("Only an open goal may reach a target. Use `purrallel revise`.")
    if batch := checkpoint.evidence.batch:  # Its evidence rests on the batch's last commit.
        evidence = checkpoint.evidence.model_copy(update={"results": batch.results})
        run = {"base": batch.base, "candidate": batch.work, "evidence": evidence}
        checkpoint = checkpoint.model_copy(update=run)
    spec = spec.model_copy(update={"base": checkpoint.base})
    store, extras = create_store(core, goal.project), reload_extras(spec)
    env = SandboxEnvironment(
        spec.visible, Role.VALIDATOR, host, scratch.directory, store, control, extras
    )
    return await asyncio.to_thread(_find_differences, env, spec, checkpoint, goal.origin)


def _find_differences(
    env: SandboxEnvironment, spec: ResolvedSpec, checkpoint: Checkpoint, origin: Origin | None
) -> list[str]:
    original = checkpoint.evidence
    current = evaluate_candidate(
        env, spec, run_goal_baselines(env, spec), checkpoint.candidate, origin
    )
    differences = list(_compare_evidence(env, original, current))
    if original.hidden and current.hidden:
        differences += _compare_evidence(
            env, fetch_evidence(env, original.hidden), fetch_evidence(env, current.hidden)
        )
    if current.verdict is not original.verdict:
        differences.append(
            f"the verdict was {original.verdict}, and is now {current.verdict}: {current.reason}"
        )
    return differences


def _compare_evidence(
    env: SandboxEnvironment, original: Evidence, current: Evidence
) -> Iterator[str]:
    before, after = (
        _collect_outcomes(fetch_results(env, evidence.results)) for evidence in (original, current)
    )
    # A test with a random value in its id is there in both, under two names.
    only = [
        {
            (run, normalize_test_id(test), outcome)
            for (run, test), outcome in one.items()
            if (run, test) not in other
        }
        for one, other in ((before, after), (after, before))
    ]
    for run, test in dict.fromkeys([*before, *after]):
        old, new = before.get((run, test), "missing"), after.get((run, test), "missing")
        renamed = (
            {(run, normalize_test_id(test), old), (run, normalize_test_id(test), new)}
            & only[0]
            & only[1]
        )
        if old != new and not ("missing" in (old, new) and renamed):
            yield f"{test} {run}: was {old}, and is now {new}"


def _collect_outcomes(results: Sequence[CheckRuns]) -> dict[tuple[str, str], str]:
    return {
        (name, test): outcome.value
        for runs in results
        for name, run in {
            "on the base": runs.baseline.run,
            "in the regression run": runs.held,
            "in the candidate run": runs.own,
        }.items()
        if run
        for test, outcome in get_outcomes(runs.baseline, run).items()
    }

"""Stores the work of an attempt that did not finish, and frees its slot.

A scratch directory holds its attempt's claim while Furrboard may still count the attempt's slot. So
any proposer on this host can release it, even after its own worker has died.
"""

import asyncio
import threading

import structlog

from purrallel.activities.runtime.agent_session import read_traffic
from purrallel.activities.runtime.held_lease import DISK_FULL
from purrallel.agents.run import AgentRun
from purrallel.client.stores import create_store
from purrallel.client.worker import WorkerClient
from purrallel.commands import Assign, Release
from purrallel.git.git import GitError
from purrallel.models.errors import Code, Refused, Unavailable
from purrallel.models.snapshots import Snapshot
from purrallel.models.states import Role
from purrallel.sandbox.commits.committer import CommitError
from purrallel.sandbox.environment import GoalEnvironment
from purrallel.sandbox.host import Host
from purrallel.sandbox.spec import RunControl
from purrallel.sandbox.workspace.scratch import CLAIM_FILE, Scratch, mark_unsaved
from purrallel.support.files import open_atomic

log = structlog.get_logger()


def save_claim(scratch: Scratch, claim: Assign) -> None:
    with open_atomic(scratch.directory / CLAIM_FILE) as file:
        file.write(claim.model_dump_json().encode())


def drop_claim(scratch: Scratch) -> None:
    (scratch.directory / CLAIM_FILE).unlink()


async def store_work(run: AgentRun, *, finished: bool) -> tuple[Snapshot | None, str | None]:
    """Store the agent's work. Return it, and the reason if any of it cannot be stored."""
    try:
        return await asyncio.to_thread(run.save_work, finished=finished), None
    except CommitError as refusal:
        return refusal.saved_work, refusal.reason


async def clean_abandoned(proposer: WorkerClient | None, host: Host) -> None:
    """Remove the scratch directories that dead workers left on this host."""
    for scratch in await asyncio.to_thread(list, Scratch.iter_abandoned(host.scratch)):
        await clean_scratch(proposer, host, scratch)


async def clean_scratch(proposer: WorkerClient | None, host: Host, scratch: Scratch) -> None:
    """Remove a scratch directory, but only once Furrboard has its work and its slot."""
    try:
        if (path := scratch.directory / CLAIM_FILE).exists():
            if proposer is None:  # Only a proposer may store an agent's work.
                scratch.lock.close()
                return
            await _release(proposer, host, scratch, Assign.model_validate_json(path.read_bytes()))
    except Exception as error:
        log.warning("left_for_the_next_sweep", folder=str(scratch.directory), why=repr(error))
        scratch.lock.close()
    else:
        await asyncio.to_thread(scratch.remove)


async def _release(core: WorkerClient, host: Host, scratch: Scratch, claim: Assign) -> None:
    if await core.get_operation(f"{claim.attempt}/release/{claim.nonce}"):
        return

    async def release(name: str, work: Snapshot | None) -> None:
        fields = claim.model_dump(include={"goal", "attempt", "nonce"})
        command = Release(**fields, salvage=work, traffic=read_traffic(scratch.directory))
        try:
            await core.execute(command, f"{claim.attempt}/{name}/{claim.nonce}")
        except Refused as refusal:
            if refusal.code != Code.NOT_DUE:  # That one means that the claim never arrived.
                raise
            if work:
                log.warning("partial_work_refused", kept_in=str(mark_unsaved(scratch.directory)))

    if host.is_full:  # The work can wait for disk space. The slot must not.
        await release("free", None)
        raise Unavailable(DISK_FULL)

    goal = await core.goal(claim.goal)
    attempt = goal.get_attempt(claim.attempt)
    assert attempt is not None
    spec = (await core.terms(claim.goal, attempt.task)).visible
    control = RunControl(threading.Event(), lambda _data: None, scratch.lock)
    control.stop.set()  # With no lease, nothing may run.
    store = create_store(core, goal.project)
    env = GoalEnvironment(
        spec, Role.PROPOSER, host, scratch.directory, store, control, goal=goal.goal
    )
    run = AgentRun(env, claim.attempt, goal.revises, attempt.start)
    try:
        work, _ = await store_work(run, finished=False)
    except GitError, OSError:
        work = None
        log.exception("partial_work_failed", kept_in=str(mark_unsaved(scratch.directory)))
    await release("release", work)

"""The proposer's activities."""

import socket
import uuid
from dataclasses import dataclass

from temporalio import activity

from purrallel.activities.interface import Acquired, AgentResult, StepCall
from purrallel.activities.proposer import partial_work
from purrallel.activities.proposer.proposal import Proposal
from purrallel.activities.runtime.step_runner import StepRunner
from purrallel.client.worker import WorkerClient
from purrallel.commands import Assign
from purrallel.domain.furrboard.jobs import Job
from purrallel.gateway.rate_limits import RateLimits
from purrallel.models.errors import Refused
from purrallel.models.states import Role
from purrallel.models.tokens import generate_token, hash_token
from purrallel.sandbox.workspace.scratch import Scratch


@dataclass(frozen=True)
class Proposer:
    runner: StepRunner
    core: WorkerClient
    rate_limits: RateLimits

    @activity.defn
    async def acquire_lease_and_reserve(self, job: Job) -> Acquired:
        return await self.runner.acquire(job, Role.PROPOSER, lambda: self._claim(job))

    @activity.defn
    async def run_agent(self, call: StepCall) -> AgentResult:
        return await self.runner.run(call, Proposal, Proposal.run_agent)

    @activity.defn
    async def rebase(self, call: StepCall) -> AgentResult:
        return await self.runner.run(call, Proposal, Proposal.rebase)

    @activity.defn
    async def submit(self, call: StepCall) -> None:
        await self.runner.run(call, Proposal, Proposal.submit)

    async def _claim(self, job: Job) -> Proposal:
        assert job.attempt is not None
        token, host = generate_token(), self.runner.host
        claim = Assign(
            goal=job.goal,
            attempt=job.attempt,
            nonce=uuid.uuid4().hex,
            host=socket.gethostname(),
            token=hash_token(token),
            worker=self.runner.name,
        )
        scratch = Scratch.create(host.scratch, job.attempt)
        try:
            partial_work.save_claim(scratch, claim)
            # One id with a new nonce each time, so a retry or a reset meets a conflict here.
            lease = await self.runner.take_lease(self.core, claim, f"{job.attempt}/assign")
        except Exception as error:
            if isinstance(error, Refused):
                partial_work.drop_claim(scratch)
            await partial_work.clean_scratch(self.core, host, scratch)
            raise
        lease.cleanup.push_async_callback(partial_work.clean_scratch, self.core, host, scratch)
        return Proposal(lease, scratch, token, self.rate_limits)

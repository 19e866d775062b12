"""The promoter's activities."""

from dataclasses import dataclass
from pathlib import Path

from temporalio import activity

from purrallel.activities.interface import Acceptance, Acquired, EffectStatus, StepCall
from purrallel.activities.promoter.delivery import Delivery
from purrallel.activities.promoter.effects.execution import Executor
from purrallel.activities.runtime.step_runner import StepRunner
from purrallel.client.worker import WorkerClient
from purrallel.domain.furrboard.jobs import Job
from purrallel.host.signing import Signer
from purrallel.models.states import Role


@dataclass(frozen=True)
class Promoter:
    runner: StepRunner
    core: WorkerClient
    signer: Signer
    trusted: Path
    """The directory with the validators' public keys."""

    @activity.defn
    async def acquire_promotion_lease(self, job: Job) -> Acquired:
        async def begin() -> Executor:
            lease = await self.runner.take_lease(
                self.core, self.runner.build_lease_request(job, job.step)
            )
            return Executor(lease) if job.effect else Delivery(lease, self.signer, self.trusted)

        return await self.runner.acquire(job, Role.PROMOTER, begin)

    @activity.defn
    async def verify_checkpoint(self, call: StepCall) -> None:
        await self.runner.run(call, Delivery, Delivery.verify_checkpoint)

    @activity.defn
    async def accept(self, call: StepCall) -> Acceptance:
        return await self.runner.run(call, Delivery, lambda work: work.accept(call.number))

    @activity.defn
    async def sign_decision(self, call: StepCall) -> None:
        await self.runner.run(call, Delivery, Delivery.sign_decision)

    @activity.defn
    async def block(self, call: StepCall) -> None:
        await self.runner.run(call, Delivery, lambda work: work.block(call.effect))

    @activity.defn
    async def read_effect(self, call: StepCall) -> EffectStatus:
        return await self.runner.run(call, Executor, Executor.read)

    @activity.defn
    async def apply_effect(self, call: StepCall) -> EffectStatus:
        return await self.runner.run(call, Executor, lambda work: work.apply(call.effect))

    @activity.defn
    async def observe_effect(self, call: StepCall) -> EffectStatus:
        return await self.runner.run(call, Executor, lambda work: work.observe(call.effect))

    @activity.defn
    async def finish_effect(self, call: StepCall) -> None:
        await self.runner.run(call, Executor, Executor.finish)

"""Delivering a goal's chosen candidate."""

from temporalio import workflow

from purrallel.activities.interface import EffectStatus
from purrallel.activities.promoter.steps import Promoter
from purrallel.domain.furrboard.jobs import Job
from purrallel.models.results.effects import EffectState
from purrallel.models.states import GoalState
from purrallel.models.views import JobStatus
from purrallel.workflows.job import JobWorkflow, Lease

_MAX_ROUNDS = 5
"""How often the target may move between the acceptance and the merge."""


@workflow.defn
class PromotionWorkflow(JobWorkflow):
    @workflow.run
    async def run(self, job: Job) -> JobStatus:
        while await self.fetch_next_step():  # Furrboard has asked the policy by now.
            if self.status.state == GoalState.AWAITING_APPROVAL:
                await self.wait(f"Waiting for `purrallel approve {job.goal}`.", seconds=3600)
            else:
                summary = "Acquire the lease, in its turn in the merge queue"
                await self.run_with_lease(Promoter.acquire_promotion_lease, summary, _deliver)
        return self.get_result()


async def _deliver(lease: Lease) -> None:
    await lease.run_short(Promoter.verify_checkpoint, "Verify the validator's checkpoint")
    for _ in range(_MAX_ROUNDS):
        acceptance = await lease.run_short(Promoter.accept, "Accept the candidate, on the board")
        if not acceptance.accepted:  # It is rebased and validated again, or waits for a person.
            return None
        unfinished = await _apply_in_order(lease, acceptance.effects)
        if unfinished is None:
            return await lease.run_short(Promoter.sign_decision, "Sign the decision")
        if unfinished.delivers:
            return await lease.run_short(Promoter.block, "Block: an effect failed", unfinished.id)
        # The target moved before the merge, so Furrboard has withdrawn the acceptance.
    return await lease.run_short(Promoter.block, "Block: the target keeps moving")


async def _apply_in_order(lease: Lease, effects: tuple[EffectStatus, ...]) -> EffectStatus | None:
    """Returns the first effect that could not be seen to be done."""
    for effect in effects:
        name, run = effect.id, lease.run_short if effect.is_short else lease.run
        if effect.state is EffectState.UNKNOWN:  # An earlier promoter may have acted.
            effect = await run(Promoter.observe_effect, f"Observe {name} first", name)
        if effect.state is not EffectState.DONE and effect.delivers:
            await run(Promoter.apply_effect, f"Apply {name}", name)
            effect = await run(Promoter.observe_effect, f"Observe {name}", name)
        if effect.state is not EffectState.DONE:
            return effect
    return None

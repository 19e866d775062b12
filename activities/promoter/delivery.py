"""One promoter's try at a delivery. An earlier promoter may have done any part of it."""

import asyncio
from datetime import UTC, datetime
from pathlib import Path

from purrallel.activities.interface import Acceptance
from purrallel.activities.promoter.effects.execution import Executor
from purrallel.activities.promoter.effects.targets import Target, get_target
from purrallel.activities.runtime.held_lease import HeldLease
from purrallel.checkpoints import Decision, Verified, sign_statement, verify
from purrallel.commands import Accept, ApplyPolicy, ConfirmDelivery, MoveBase, ReportObstacle
from purrallel.git import branches
from purrallel.git.packs.packing import upload_base
from purrallel.git.prerequisites import find_prerequisites, format_prerequisites
from purrallel.git.presence import CommitRange, Presence, find_change
from purrallel.host.signing import Signer, add_trusted_key
from purrallel.models.errors import Code, NotVerified, Refused, Unavailable
from purrallel.models.ids import AttemptId, Commit, Digest, EffectId
from purrallel.models.keys import Keyring
from purrallel.models.results.effects import EffectView, ExecutionReport, FactKind
from purrallel.models.snapshots import Snapshot
from purrallel.models.states import AttemptState, BlockingErrorKind
from purrallel.models.views import AttemptView, GoalView


class Delivery(Executor):
    _target: Target
    _verified: Verified

    def __init__(self, lease: HeldLease, signer: Signer, trusted: Path) -> None:
        super().__init__(lease)
        self._signer, self._trusted = signer, trusted
        lease.blocking_errors += (Unavailable, NotVerified)

    async def verify_checkpoint(self) -> None:
        """Check the validator's signature, and bring the commit into the target's repository."""
        core, name = self.take_lease.core, self.take_lease.grant.goal
        spec, (goal, chosen) = await asyncio.gather(core.terms(name), self._get_chosen())
        keyring = await core.keys(name) if spec.cluster and spec.pr else Keyring()
        target = await asyncio.to_thread(
            get_target, spec, self.take_lease.host.root, keyring.promoter
        )
        verified = await self._verify(goal, chosen.id, chosen.candidate, chosen.checkpoint)
        works = [verified.checkpoint.candidate]
        for member in chosen.batch[1:]:  # This promoter moves the target for all of them.
            verified_member = await self._verify(
                goal, member.becomes, member.work, member.checkpoint
            )
            works.append(verified_member.checkpoint.candidate)

        artifacts = core.artifacts(goal.project)
        if spec.base.layer and spec.into:  # Its base is another goal's commit in a batch.
            await asyncio.to_thread(target.fetch_tip, spec.into)
            await branches.import_bundle(artifacts, target.git, spec.base.layer)
        await asyncio.to_thread(target.require, works[0].base)
        for work in works:
            await branches.import_snapshot(artifacts, target.git, work)
        self.terms, self._target, self._verified = spec, target, verified

    async def accept(self, number: int) -> Acceptance:
        """Have Furrboard accept the commit, unless its target has moved or the policy objects."""
        goal, chosen = await self._get_chosen()
        if chosen.state is not AttemptState.ACCEPTED:
            if not await self._accept(goal, self._verified.checkpoint.candidate.commit, number):
                return Acceptance(accepted=False)
            goal, chosen = await self._get_chosen()
        effects = (
            self.record_status(effect) for effect in goal.effects if effect.delivers == chosen.id
        )
        return Acceptance(accepted=True, effects=tuple(effects))

    async def sign_decision(self) -> None:
        """Furrboard refuses this until it has seen every effect of the delivery done."""
        (goal, _), grant = await self._get_chosen(), self.take_lease.grant
        work = self._verified.checkpoint.candidate
        assert goal.ruling is not None
        decision = Decision(
            goal=goal.goal,
            at=datetime.now(UTC),
            commit=work.commit,
            diff=work.diff,
            checkpoint=self._verified.digest,
            ruling=goal.ruling,
            approval=goal.approval,
            effects=goal.effects,
            promoter=grant.holder,
        )
        stored = await self.take_lease.core.artifacts(goal.project).put(
            sign_statement(decision, self._signer)
        )
        await self.take_lease.finish(
            ConfirmDelivery(grant=grant, commit=work.commit, decision=stored)
        )

    async def block(self, effect: EffectId | None) -> None:
        """Leave the goal to a person, since `effect` failed or else the target keeps moving."""
        moving = f"{self.terms.into} kept moving as it was being merged."
        reason = _describe_failure(self.effects[effect]) if effect else moving
        command = ReportObstacle(
            grant=self.take_lease.grant, obstacle=BlockingErrorKind.ENVIRONMENT, reason=reason
        )
        await self.take_lease.finish(command)

    async def _get_chosen(self) -> tuple[GoalView, AttemptView]:
        goal = await self.take_lease.core.goal(self.take_lease.grant.goal)
        chosen = goal.get_attempt(goal.chosen)
        if chosen is None or goal.commit is None:
            raise Refused(Code.LEASE_ENDED, f"{goal.goal} has nothing to deliver any more")
        return goal, chosen

    async def _verify(
        self, goal: GoalView, attempt: AttemptId, work: Snapshot | None, checkpoint: Digest | None
    ) -> Verified:
        if checkpoint is None:
            raise NotVerified(f"{attempt} has no checkpoint. Revise the goal.")
        envelope = await self.take_lease.core.artifacts(goal.project).get(checkpoint)
        try:
            verified = verify(envelope, keys=[self._trusted])
        except NotVerified:  # Its validator may be on a machine that has joined since.
            for key in await self.take_lease.core.signers():
                add_trusted_key(self._trusted, key.role, key.pem)
            verified = verify(envelope, keys=[self._trusted])
        signed = verified.checkpoint
        if (signed.attempt, signed.candidate) != (attempt, work):
            raise NotVerified(f"The checkpoint of {attempt} was signed for a different candidate.")
        return verified

    async def _accept(self, goal: GoalView, commit: Commit, number: int) -> bool:
        lease = self.take_lease
        onto, fits = (
            await asyncio.to_thread(self._check_tip, commit) if self.terms.merge else (None, True)
        )
        batch_limit = await self._find_dependent_follower(goal, onto) if onto and fits else None
        try:
            if fits and batch_limit is None:
                await lease.report(Accept(grant=lease.grant, commit=commit, onto=onto), number)
                return True
        except Refused as refusal:
            if refusal.code == Code.NOT_APPROVED:
                await lease.finish(ApplyPolicy(grant=lease.grant))
                return False
            if refusal.code != Code.BATCH_CHANGED:
                raise
        assert onto is not None
        base = await upload_base(
            lease.core.artifacts(goal.project), self._target.git, onto, self.terms
        )
        await lease.finish(MoveBase(grant=lease.grant, base=base, batch_limit=batch_limit))
        return False

    async def _find_dependent_follower(self, goal: GoalView, tip: Commit) -> int | None:
        """Return the index of the first batch member whose base has changes that `tip` lacks.

        The batch is made again without it, and `_check_tip` blocks it at the head of the queue.
        """
        chosen, git = goal.get_attempt(goal.chosen), self._target.git
        for index, member in enumerate(chosen.batch[1:] if chosen else (), start=1):
            base = (await self.take_lease.core.terms(member.goal)).base
            missing = await asyncio.to_thread(find_prerequisites, git, base.commit, tip)
            if missing and not base.layer:
                return index
        return None

    def _check_tip(self, commit: Commit) -> tuple[Commit, bool]:
        """The target's tip, and whether `commit` would add to it just what was validated."""
        git, into = self._target.git, self.terms.into
        assert into is not None
        if (tip := self._target.fetch_tip(into)) is None:
            raise Unavailable(
                f"Target branch '{into}' does not exist in {self.terms.repo}. "
                "Recreate it, then run `purrallel retry` on this goal."
            )
        base = self.terms.base.commit
        if tip == base or self._verified.checkpoint.evidence.batch:
            return tip, tip == base
        if git.contains_commit(tip, commit):  # Merged by hand, and perhaps reverted since.
            return tip, find_change(git, CommitRange(commit, base), tip) is Presence.PRESENT
        if git.contains_commit(tip, base):
            return tip, git.contains_commit(commit, tip)
        # A base with a layer is a commit of a withdrawn batch, on which the change does not depend.
        if not self.terms.base.layer and (missing := find_prerequisites(git, base, tip)):
            name = self.take_lease.grant.goal
            raise Unavailable(
                f"{name} {format_prerequisites(missing, into)}, and then `purrallel merge {name}`. "
                f"To merge it alone: `purrallel retry {name} --base {into}`."
            )
        return tip, False


def _describe_failure(effect: EffectView) -> str:
    ack, observation = (
        effect.find_last(FactKind.ACKNOWLEDGEMENT),
        effect.find_last(FactKind.OBSERVATION),
    )
    if ack and ack.said != ExecutionReport.DONE:
        return ack.detail
    assert observation is not None
    outcome = (
        "it is not there"
        if observation.said == "absent"
        else f"could not tell: {observation.detail}"
    )
    return f"The try to {effect.proposal} reported success, but an observer found: {outcome}."

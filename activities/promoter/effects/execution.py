"""Taking one effect through the ledger: begin, act, acknowledge, and have it observed."""

import asyncio

from purrallel.activities.interface import EffectStatus
from purrallel.activities.promoter.effects import files, forges, observer, targets, tools, webhooks
from purrallel.activities.promoter.effects.effect_request import EffectRequest, Result
from purrallel.activities.promoter.effects.observation import Observation
from purrallel.activities.runtime.environments import get_network
from purrallel.activities.runtime.held_lease import HeldLease
from purrallel.commands import AcknowledgeEffect, BeginEffect, FinishEffect, RecordObservation
from purrallel.domain.policy.calls import build_proposal
from purrallel.models.errors import BadInput
from purrallel.models.goals.resolved_spec import ResolvedSpec
from purrallel.models.ids import EffectId
from purrallel.models.keys import Keyring
from purrallel.models.results.effects import (
    CommitStatus,
    CreateArtifact,
    EffectView,
    ExecutionReport,
    IssueComment,
    MoveRef,
    PullRequest,
    PullText,
    Push,
    ToolCall,
    Webhook,
)
from purrallel.sandbox.spec import StoppedError
from purrallel.support.redaction import redact


class Executor:
    """A promoter's work on effects, under one lease."""

    terms: ResolvedSpec

    def __init__(self, lease: HeldLease) -> None:
        self.take_lease = lease
        self.effects: dict[EffectId | None, EffectView] = {}
        """The effects that this lease may act on, as Furrboard last described them."""
        self._waiting: dict[EffectId | None, Observation] = {}

    async def read(self) -> EffectStatus:
        self.terms = await self.take_lease.core.terms(self.take_lease.grant.goal)
        return await self._refresh(self.take_lease.grant.effect)

    async def apply(self, name: EffectId | None) -> EffectStatus:
        request = await self._request(name)
        if isinstance(request.effect.proposal, MoveRef):  # It starts up while the ref is moved.
            self._waiting[name] = await asyncio.to_thread(Observation, request)
            self.take_lease.cleanup.callback(self._waiting[name].close)
        await _execute(request)
        return await self._refresh(name)

    async def observe(self, name: EffectId | None) -> EffectStatus:
        await _observe(await self._request(name), self._waiting.pop(name, None))
        return await self._refresh(name)

    async def finish(self) -> None:
        await self.take_lease.finish(FinishEffect(grant=self.take_lease.grant))

    def record_status(self, effect: EffectView) -> EffectStatus:
        self.effects[effect.id] = effect
        return EffectStatus(
            id=effect.id,
            state=effect.state,
            due=effect.due,
            delivers=effect.delivers is not None,
            is_short=isinstance(effect.proposal, MoveRef) and not self.terms.cluster,
        )

    async def _refresh(self, name: EffectId | None) -> EffectStatus:
        return self.record_status(await self.take_lease.core.effect(str(name)))

    async def _request(self, name: EffectId | None) -> EffectRequest:
        effect, spec = self.effects[name], self.terms
        is_local = isinstance(effect.proposal, MoveRef | CreateArtifact)
        needs_secrets = not is_local or (spec.cluster and spec.pr)
        keyring = await self.take_lease.core.keys(effect.goal) if needs_secrets else Keyring()
        network = get_network(spec, keyring)
        return EffectRequest(self.take_lease, spec, effect, keyring.promoter, network)


async def _execute(request: EffectRequest) -> None:
    core, effect = request.take_lease.core, request.effect
    digest = effect.proposal.hash  # Computed here, so that it is of what will really be done.
    begun = await core.execute(
        BeginEffect(grant=request.take_lease.grant, effect=effect.id, hash=digest)
    )
    assert begun.execution is not None

    late = Result(ExecutionReport.REFUSED, "Its executor's lease ended before it could act.")
    result = await _dispatch(request) if await request.take_lease.is_live() else late
    acknowledgement = AcknowledgeEffect(
        effect=effect.id,
        hash=digest,
        execution=begun.execution,
        report=result.report,
        output=redact(result.output, request.secrets.values()),
    )
    await core.execute(acknowledgement, f"{effect.id}/acknowledge/{begun.execution}")
    if result is late:  # That makes it a fault, which another executor retries.
        raise StoppedError


async def _observe(request: EffectRequest, waiting: Observation | None) -> None:
    effect = request.effect
    if isinstance(effect.proposal, ToolCall):
        first = await tools.sample(request, effect.proposal)
        await asyncio.sleep(observer.SAMPLE_INTERVAL)
        samples = (first, await tools.sample(request, effect.proposal))
    else:
        samples = await asyncio.to_thread(
            lambda: (waiting or Observation(request)).collect_samples()
        )

    first, second = (
        sample.model_copy(
            update={"error": sample.error and redact(sample.error, request.secrets.values())}
        )
        for sample in samples
    )
    await request.take_lease.core.execute(
        RecordObservation(grant=request.take_lease.grant, effect=effect.id, samples=(first, second))
    )


async def _dispatch(request: EffectRequest) -> Result:
    match proposal := request.effect.proposal:
        case MoveRef():
            return await asyncio.to_thread(lambda: _get_target(request).move(proposal))
        case Push():
            return await asyncio.to_thread(_push, request, proposal)
        case PullRequest() | PullText() | CommitStatus() | IssueComment():
            return await asyncio.to_thread(forges.write, request, proposal)
        case Webhook():
            return await asyncio.to_thread(webhooks.post, request, proposal)
        case CreateArtifact() | ToolCall() if not _is_eligible(request.terms, proposal):
            return Result(
                ExecutionReport.REFUSED, "The executor finds that this is not a valid proposal."
            )
        case CreateArtifact():
            return await asyncio.to_thread(files.create_artifact, request, proposal)
        case ToolCall():
            return await tools.call(request, proposal)


def _get_target(request: EffectRequest) -> targets.Target:
    return targets.get_target(request.terms, request.take_lease.host.root, request.secrets)


def _push(request: EffectRequest, proposal: Push) -> Result:
    if reason := proposal.pull and forges.get_closed_reason(request, proposal.pull):
        return Result(ExecutionReport.REFUSED, reason)
    git = _get_target(request).git.with_env(**request.network.variables)
    return targets.push(git, request.remote, proposal, request.effect.goal)


def _is_eligible(spec: ResolvedSpec, proposal: CreateArtifact | ToolCall) -> bool:
    if isinstance(proposal, ToolCall):
        name, arguments = proposal.tool, proposal.arguments
    else:
        name, arguments = proposal.kind, proposal.model_dump(exclude={"kind"})
    try:
        return build_proposal(spec, name, arguments) == proposal
    except BadInput:
        return False

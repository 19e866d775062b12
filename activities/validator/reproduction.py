"""Validating a finding: its script is run again, and the gateway records the target's replies."""

import asyncio
import hashlib
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from urllib.parse import unquote_plus

from purrallel.activities.runtime.authorisations import create_targets
from purrallel.activities.runtime.held_lease import HeldLease
from purrallel.domain.policy.findings import (
    Exchange,
    Replay,
    check_claim,
    check_replay,
    contains_revision,
)
from purrallel.gateway.canaries import Canaries
from purrallel.gateway.exchange import GatewayError
from purrallel.gateway.hosts import Proxy
from purrallel.gateway.incidents import Halt, Incidents
from purrallel.gateway.server import Gateway
from purrallel.gateway.targets import Reply, Request, Targets
from purrallel.models.errors import BadInput
from purrallel.models.hosts import Address
from purrallel.models.results.evidence import Baseline, Evidence, Strength, Verdict
from purrallel.models.results.investigations import (
    MAX_REQUEST_COUNT,
    Finding,
    Investigation,
    ObservedExchange,
    ReproductionResult,
)
from purrallel.models.snapshots import Snapshot
from purrallel.sandbox.bridge import wrap_with_bridge
from purrallel.sandbox.environment import GoalEnvironment
from purrallel.sandbox.spec import ExitStatus, StoppedError
from purrallel.sandbox.toolchain.workspaces import create_agent_workspace
from purrallel.sandbox.workspace.findings import read_commit_finding
from purrallel.support.redaction import redact
from purrallel.support.text import format_count, to_one_line, truncate
from purrallel.validation.analyses.footprint import compute_footprint
from purrallel.validation.runs.results import store_baselines, store_results

_MIN_TIMEOUT, _EXCERPT_LENGTH = 30, 600


async def probe_target_baseline(env: GoalEnvironment, lease: HeldLease) -> Baseline:
    """An investigation's baseline: the target must answer, and run the stated revision."""
    await (await _Reproducer.open(env, lease)).require_revision()
    return Baseline(checks=(), results=await asyncio.to_thread(store_baselines, env, []))


async def validate_finding(env: GoalEnvironment, lease: HeldLease, candidate: Snapshot) -> Evidence:
    await asyncio.to_thread(lambda: env.repository.receive(candidate))
    finding = await asyncio.to_thread(read_commit_finding, env, lease.grant.goal, candidate.commit)
    evidence = Evidence(
        verdict=Verdict.REJECTED,
        reason="inconclusive: it is not a finding that was handed in with submit_finding",
        commit=candidate.commit,
        results=await asyncio.to_thread(store_results, env, []),
    )
    if finding is None:
        return evidence

    reproducer = await _Reproducer.open(env, lease)
    claimed = {"finding": await asyncio.to_thread(_store_finding, env, finding)}
    flaw = check_claim(finding, reproducer.investigation, env.terms.revision)
    runs, run = reproducer.targets.authorisation.evidence.runs, None
    for number in range(runs):
        if flaw is None:
            run = await reproducer.run(finding, number)
            flaw = check_replay(finding, reproducer.investigation, run.replay)
    if flaw or run is None:
        failure = {"reason": f"inconclusive: {flaw}", "output": run.output if run else ""}
        return Evidence.model_validate(dict(evidence) | claimed | failure)

    held = (
        f"the reproduction held in {format_count(runs, 'run')} on revision "
        f"{env.terms.revision[:12]}"
    )
    passed = {
        "verdict": Verdict.VALIDATED,
        "strength": Strength.PROVED,
        "reason": f"{finding.conclusion}: {held}",
        "footprint": await asyncio.to_thread(compute_footprint, env, candidate, []),
        "reproduced": ReproductionResult(
            conclusion=finding.conclusion,
            revision=env.terms.revision,
            runs=runs,
            sightings=run.sightings,
        ),
    }
    return Evidence.model_validate(dict(evidence) | claimed | passed)


@dataclass(frozen=True)
class _Run:
    replay: Replay
    sightings: tuple[ObservedExchange, ...]
    output: str


@dataclass(frozen=True)
class _Reproducer:
    env: GoalEnvironment
    investigation: Investigation
    targets: Targets

    @classmethod
    async def open(cls, env: GoalEnvironment, lease: HeldLease) -> _Reproducer:
        investigation = env.terms.investigation
        assert investigation is not None
        incidents = Incidents(
            lambda note: lease.output.write(f"[gateway] {note}\n".encode(errors="replace")),
            lambda _halt: lease.stop.set(),
        )
        return cls(env, investigation, await create_targets(investigation, lease, incidents))

    async def require_revision(self) -> None:
        request = Request(
            "GET", Address.parse(self.investigation.target), self.investigation.revision_at
        )
        try:
            async with self.targets.watch_authorisation():
                reply = await self.targets.send(request)
        except GatewayError as refusal:
            reason = f"The target's revision cannot be read. {refusal} Check that it is running."
            raise BadInput(self.targets.end_reason or reason) from None

        revision = self.env.terms.revision
        if reply.status >= 300 or not contains_revision(
            _format_message(reply.headers, reply.body), revision
        ):
            excerpt = to_one_line(reply.body[:_EXCERPT_LENGTH].decode(errors="replace"), 200)
            raise BadInput(
                f"The target is not on revision {revision}: {request} answers {reply.status} "
                f"{excerpt!r}. Deploy that revision, or name the right one in the goal."
            )

    async def run(self, finding: Finding, number: int) -> _Run:
        """Run the finding's script in a fresh sandbox, checking the revision before and after."""
        assert finding.reproduction is not None
        incidents, exchanges = self.targets.incidents, []

        def on_reply(request: Request, reply: Reply) -> None:
            exchanges.append((request, reply))
            if len(exchanges) > MAX_REQUEST_COUNT:  # The gateway then refuses all the rest.
                incidents.halted = Halt(f"it made over {MAX_REQUEST_COUNT} requests")

        await self.require_revision()
        proxy = Proxy((), incidents, targets=(targets := replace(self.targets, on_reply=on_reply)))
        name = f"reproduction-{number}"
        try:
            async with Gateway({}, proxy, {}, Canaries(), incidents).serve(
                self.env.directory / name
            ):
                exit_status = await asyncio.to_thread(self._run_script, finding.reproduction, name)
        except StoppedError:
            if targets.end_reason is None:
                raise
        if targets.end_reason:
            raise BadInput(targets.end_reason)
        await self.require_revision()

        own = (
            exchange
            for exchange in exchanges
            if str(exchange[0].address) == self.investigation.target
        )
        replay = Replay(
            exit_status.code,
            incidents.halted.reason if incidents.halted else exit_status.exceeded_cap,
            incidents.refused,
            [_to_observed(*exchange) for exchange in own],
        )
        sightings = (_to_excerpt(*exchange, self.env.extras.private) for exchange in exchanges)
        return _Run(replay, tuple(sightings), exit_status.output)

    def _run_script(self, script: str, name: str) -> ExitStatus:
        env = self.env
        started, mounts = wrap_with_bridge(env, script, env.directory / name, [])
        return env.run(
            started.command,
            create_agent_workspace(env, f"{name}-workspace", env.terms.base.commit),
            timeout=max(env.terms.timeout, _MIN_TIMEOUT),
            variables=started.variables,
            mounts=mounts,
        )


def _store_finding(env: GoalEnvironment, finding: Finding) -> str:
    (path := env.directory / "claimed.json").write_bytes(finding.model_dump_json().encode())
    return env.store.put(path)


def _format_message(headers: Iterable[tuple[str, str]], body: bytes) -> str:
    return "\n".join([*map(": ".join, headers), "", body.decode(errors="replace")])


def _to_observed(request: Request, reply: Reply) -> Exchange:
    sent = f"{request.target}\n{_format_message(request.headers.items(), request.body)}"
    return Exchange(
        method=request.method,
        path=request.path,
        request=f"{sent}\n{unquote_plus(sent)}",
        status=reply.status,
        reply=_format_message(reply.headers, reply.body),
    )


def _to_excerpt(request: Request, reply: Reply, secrets: Collection[str]) -> ObservedExchange:
    return ObservedExchange(
        request=truncate(redact(str(request), secrets), _EXCERPT_LENGTH),
        status=reply.status,
        reply=truncate(redact(reply.body.decode(errors="replace"), secrets), _EXCERPT_LENGTH),
        digest=hashlib.sha256(reply.body).hexdigest(),
    )

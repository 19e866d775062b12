"""One run of an agent: its gateway, its transcript, and how it ended."""

import asyncio
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from purrallel.activities.runtime.authorisations import create_proxy
from purrallel.activities.runtime.held_lease import HeldLease
from purrallel.agents.launcher import GatewayLink, get_allowed_hosts
from purrallel.agents.transcript import Transcript
from purrallel.commands import ReserveMoney
from purrallel.gateway.budget import Budget
from purrallel.gateway.canaries import Canaries
from purrallel.gateway.exchange import GatewayError
from purrallel.gateway.incidents import Halt, Incidents
from purrallel.gateway.message_injection import InjectionSource, MessageInjector
from purrallel.gateway.metering.accountant import Accountant
from purrallel.gateway.models import ModelProxy
from purrallel.gateway.rate_limits import RateLimits
from purrallel.gateway.sender import Sender
from purrallel.gateway.server import Gateway
from purrallel.gateway.tools import Tool
from purrallel.gateway.upstream import Upstream
from purrallel.models.agents import Agent, Provider
from purrallel.models.errors import Unavailable
from purrallel.models.keys import Keyring
from purrallel.models.money import Allowance, Price, Spend, Traffic
from purrallel.models.scope import Verb
from purrallel.sandbox.environment import GoalEnvironment
from purrallel.sandbox.spec import ExitStatus, StoppedError
from purrallel.support.redaction import redact
from purrallel.support.text import to_one_line

_EXIT_GRACE_SECONDS = 5  # Time to exit after printing the final result.
_TRAFFIC = "traffic.jsonl"


@dataclass(frozen=True)
class AgentOutcome:
    failure: Halt | None
    """None if the agent finished, and its work is a candidate."""
    is_interrupted: bool
    output: str
    final_message: str


def read_traffic(directory: Path) -> Traffic:
    """Read what a run had spent and been refused when it ended, or when its worker died."""
    path = directory / _TRAFFIC
    lines = path.read_bytes().split(b"\n")[:-1] if path.exists() else []
    return Traffic.model_validate_json(lines[-1]) if lines else Traffic()


class AgentSession:
    def __init__(
        self,
        env: GoalEnvironment,
        agent: Agent,
        lease: HeldLease,
        keyring: Keyring,
        get_injections: InjectionSource | None = None,
    ) -> None:
        self._env, self._agent, self._lease, self._keyring = env, agent, lease, keyring
        self._loop = asyncio.get_running_loop()
        self._canaries = Canaries()
        self._injector = get_injections and MessageInjector(
            get_injections, self._log, needs_tools=agent.kind is not None
        )
        self.incidents = Incidents(self._log, lambda halt: self._stop_after(halt.grace))
        self._transcript = Transcript(agent.kind, lease.output.write, self._stop_after_result)
        self._models: dict[Provider, ModelProxy] = {}
        lease.output.add_secrets([*keyring.secrets, *self._canaries.search_strings])

    async def run(
        self,
        tools: Mapping[str, Tool],
        rate_limits: RateLimits,
        start: Callable[[GatewayLink], ExitStatus],
    ) -> AgentOutcome:
        """Serve the gateway while `start` runs the agent. A provider's fault is `Unavailable`."""
        env, incidents = self._env, self.incidents
        metered = () if self._agent.subscription else self._agent.providers
        prices = await self._lease.core.prices() if metered else {}
        self._models = {
            provider: self._create_model_proxy(provider, rate_limits, prices)
            for provider in metered
        }
        hosts = get_allowed_hosts(env, self._agent, self._keyring)
        proxy = await create_proxy(env.terms, self._lease, hosts, incidents, env.network)
        gateway = Gateway(self._models, proxy, tools, self._canaries, incidents)
        env.control = replace(
            env.control,
            on_output=self._transcript.write,
            get_paused_seconds=self._get_paused_seconds,
        )
        link = GatewayLink(
            env.directory / "gateway", self._canaries, self._keyring, self._wait_for_restart
        )

        exit_status = None
        try:
            async with gateway.serve(link.directory):
                exit_status = await asyncio.to_thread(start, link)
        except StoppedError:
            if not (incidents.halted or self._transcript.final):
                raise
        finally:
            self._write_traffic()

        failure = incidents.halted or self._get_failure(exit_status)
        if failure and not incidents.halted and incidents.provider_error:
            raise Unavailable(incidents.provider_error)
        secrets = self._keyring.secrets
        return AgentOutcome(
            failure=failure and replace(failure, reason=redact(failure.reason, secrets)),
            is_interrupted=bool(failure and (exit_status is None or exit_status.exceeded_cap)),
            output=redact(self._transcript.tail, secrets),
            final_message=redact(self._transcript.final_message, [*secrets, *link.secret_values]),
        )

    def _get_failure(self, exit_status: ExitStatus | None) -> Halt | None:
        final = self._transcript.final
        if final and final.failure:
            return Halt(f"the agent failed: {to_one_line(final.failure, 500)}", final=False)
        if exit_status and exit_status.exceeded_cap:
            return Halt(f"the agent was stopped: {exit_status.exceeded_cap}", final=False)
        if exit_status and exit_status.code:
            last = to_one_line(self._transcript.tail.strip().rpartition("\n")[2], 200)
            return Halt(
                f"the agent exited with {exit_status.code}{last and f': {last}'}", final=False
            )
        return None

    def _wait_for_restart(self, exit_status: ExitStatus) -> bool:
        """If the agent gave up on a rate limit, wait for the reset and return True. It blocks."""
        limited = [
            model_proxy.upstream
            for model_proxy in self._models.values()
            if model_proxy.upstream.rate_limited
        ]
        if (
            not limited
            or exit_status.exceeded_cap
            or self.incidents.halted
            or not self._get_failure(exit_status)
        ):
            return False

        self._transcript.final = None
        self._log("the agent stopped waiting, so its work is parked until the rate limit resets")
        for upstream in limited:
            waiting = upstream.wait_for_reset(self._lease.stop.is_set)
            try:
                asyncio.run_coroutine_threadsafe(waiting, self._loop).result()
            except GatewayError:
                raise StoppedError from None
            upstream.rate_limited = False
        self.incidents.provider_error = None
        self._log("the rate limit has reset, and the agent starts again on its parked work")
        return True

    def _create_model_proxy(
        self, provider: Provider, rate_limits: RateLimits, prices: dict[str, Price]
    ) -> ModelProxy:
        async def reserve(spend: Spend, retained: int, requested: int) -> Allowance:
            grant = self._lease.grant
            command = ReserveMoney(
                grant=grant, provider=provider, spend=spend, keep=retained, want=requested
            )
            allowance = (await self._lease.core.execute(command)).allowance
            assert allowance is not None
            return allowance

        sender = Sender(provider, self._keyring.endpoints[provider], self._env.network)
        budget = Budget(reserve, self._write_traffic, self.incidents.report_crash)
        return ModelProxy(
            Upstream(sender, rate_limits, self.incidents),
            Accountant(budget, sender.url, prices, self.incidents),
            Verb.SEARCH_WEB in self._env.terms.scope.verbs,
            self.incidents,
            self._injector,
            # An unknown feature could reach hosts outside an investigation's authorisation.
            () if self._env.terms.investigation else self._keyring.allowed_features,
        )

    def _write_traffic(self) -> None:
        """Save the spending so far. This precedes each request, in case the worker then dies."""
        spends = {
            provider: model_proxy.accountant.budget.spend
            for provider, model_proxy in self._models.items()
        }
        traffic = Traffic(
            spends={provider: spend for provider, spend in spends.items() if spend != Spend()},
            refused=tuple(self.incidents.refused),
            models=tuple(sorted(self.incidents.models)),
        )
        # Appended, since replacing a file makes the file system write it out first.
        with (self._env.directory / _TRAFFIC).open("a", encoding="utf-8") as file:
            file.write(f"{traffic.model_dump_json()}\n")

    def _get_paused_seconds(self) -> float:
        return sum(models.upstream.paused_seconds for models in self._models.values())

    def _log(self, message: str) -> None:
        self._lease.output.write(f"[gateway] {message}\n".encode(errors="replace"))

    def _stop_after_result(self) -> None:
        result = self._transcript.final

        def stop() -> None:
            if self._transcript.final is result:  # Otherwise the agent is being restarted.
                self._lease.stop.set()

        self._loop.call_soon_threadsafe(self._loop.call_later, _EXIT_GRACE_SECONDS, stop)

    def _stop_after(self, seconds: float) -> None:
        """Stop the agent after a delay. Any thread may call this."""
        self._loop.call_soon_threadsafe(self._loop.call_later, seconds, self._lease.stop.set)

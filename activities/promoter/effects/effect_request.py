"""What the code that carries out an effect is given, and what it answers."""

from dataclasses import dataclass
from pathlib import Path

from purrallel.activities.runtime.held_lease import HeldLease
from purrallel.host.network import NetworkConfig
from purrallel.models.goals.resolved_spec import ResolvedSpec
from purrallel.models.results.effects import EffectView, ExecutionReport


@dataclass(frozen=True)
class EffectRequest:
    take_lease: HeldLease
    terms: ResolvedSpec
    effect: EffectView
    secrets: dict[str, str]
    network: NetworkConfig

    @property
    def remote(self) -> str:
        """The name or the address by which git knows the goal's remote."""
        return self.terms.remote_url or self.terms.remote

    @property
    def outputs(self) -> Path:
        """The directory for the goal's `create_artifact`."""
        return self.take_lease.host.root / "outputs" / self.effect.goal


@dataclass(frozen=True)
class Result:
    report: ExecutionReport
    output: str = ""

"""What the gateway reports to the attempt: refusals, provider errors, and reasons to stop."""

from collections.abc import Callable
from dataclasses import dataclass, field

from purrallel.gateway.exchange import GatewayError
from purrallel.models.states import BlockingErrorKind
from purrallel.support.text import to_one_line

_MAX_REFUSALS = 50


@dataclass(frozen=True)
class Halt:
    """Why an attempt cannot go on."""

    reason: str
    final: bool = True
    """Whether another try would end the same way."""
    blocking_error: BlockingErrorKind | None = None
    grace: float = 2
    """Seconds in which the agent may end by itself."""


@dataclass
class Incidents:
    log: Callable[[str], None]
    on_halt: Callable[[Halt], None]
    has_fallback: bool = False
    """Whether a fallback agent can take over, in which case a long pause is not waited out."""
    halted: Halt | None = None
    provider_error: str | None = None
    """What was wrong at the provider's end, if the latest request failed there."""
    refused: list[str] = field(default_factory=list)
    models: set[str] = field(default_factory=set)
    """The models that the agent asked for."""

    def stop_attempt(self, halt: Halt) -> GatewayError:
        """Stop the attempt, and return the request's answer: 403, since agents retry a 401."""
        if self.halted is None:  # The first reason stands: a refused agent often tries other ways.
            self.halted = halt
            self.log(halt.reason)
            self.on_halt(halt)
        return GatewayError(403, halt.reason)

    def require_running(self) -> None:
        if self.halted:
            raise GatewayError(403, self.halted.reason)

    def report_crash(self, error: BaseException) -> None:
        """Stop the attempt, because one of the gateway's background tasks has died."""
        self.stop_attempt(
            Halt(f"the gateway failed: {to_one_line(repr(error), 200)}", final=False, grace=0)
        )

    def record_refusal(self, description: str) -> None:
        summary = to_one_line(description, 200)
        if summary not in self.refused and len(self.refused) < _MAX_REFUSALS:
            is_last = len(self.refused) == _MAX_REFUSALS - 1
            self.refused.append("and more, which are not listed" if is_last else summary)
            self.log(f"refused {self.refused[-1]}")

"""The most that a request could cost, and how much output a smaller sum pays for."""

from dataclasses import dataclass
from typing import Self

from genai_prices import Usage

from purrallel.gateway.budget import BudgetExhaustedError
from purrallel.gateway.metering.input_size import InputSize
from purrallel.gateway.wires.wire import Json, Wire, to_positive_int
from purrallel.models.money import format_usd
from purrallel.models.prices import Pricing

MIN_OUTPUT_TOKENS = 1100  # Anthropic's smallest budget for thinking is 1,024.
PREFERRED_OUTPUT_TOKENS = 16_000  # A limit below this may well cut a reply short.
_MAX_OUTPUT_TOKENS = 128_000


@dataclass(frozen=True)
class Estimate:
    input_cost: int
    """The most that the input can cost, which is when the provider's cache has lost all of it."""
    cache_saving: int
    """How much less the input costs if the cache still has what it had."""
    output_cost: int
    """What `tokens` of output cost."""
    tokens: int

    @classmethod
    def from_request(
        cls, wire: Wire, body: Json, size: InputSize, tariff: Pricing, long_cache: bool
    ) -> Self:
        read = min(size.max_tokens, tariff.context_window or size.max_tokens)
        tokens = min(wire.output_limit(body) or _MAX_OUTPUT_TOKENS, 10**7)
        replies = min(to_positive_int(wire.get_reply_count(body)) or 1, 1000)
        pass_count = wire.count_passes(body)

        def get_max_cost(written: int, cached: int = 0) -> int:
            plain = {"input_tokens": read, "cache_read_tokens": cached, "output_tokens": written}
            stored = {"cache_write_tokens": read - cached}
            stored["cache_write_1h_tokens"] = read - cached if long_cache else 0
            return pass_count * max(
                tariff.compute_cost(Usage(**plain)), tariff.compute_cost(Usage(**plain, **stored))
            )

        input_cost = get_max_cost(0)
        saving = input_cost - get_max_cost(0, min(size.cached, read)) if size.cached else 0
        return cls(input_cost, saving, get_max_cost(tokens * replies) - input_cost, tokens)

    @property
    def max_cost(self) -> int:
        return self.input_cost + self.output_cost

    def with_output(self, tokens: int) -> int:
        """Return the most that the request can cost if its output is limited to `tokens`."""
        return self.input_cost - (-self.output_cost * min(self.tokens, tokens) // self.tokens)

    def get_affordable_tokens(self, held: int) -> int:
        return (held - self.input_cost) * self.tokens // self.output_cost

    def format_shortfall(self, error: BudgetExhaustedError) -> str:
        """Say why a budget cannot pay for the request."""
        left, needed = format_usd(error.remaining), format_usd(error.needed)
        if (cached := error.needed - self.cache_saving) <= error.remaining:
            return (
                f"{error.limit} has {left} left, which does not cover a cache miss: the next "
                f"request needs {format_usd(cached)} if the provider still has the "
                f"conversation cached, "
                f"and {needed} if not"
            )
        return f"{error.limit} is spent: {left} is left, and the next request could cost {needed}"

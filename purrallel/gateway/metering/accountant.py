"""Holding money for a call to a model before it is sent, and settling once it has ended."""

import contextlib
import shlex
from collections.abc import Awaitable, Callable, Collection, Mapping
from dataclasses import dataclass, field

from genai_prices import Usage

from purrallel.gateway.budget import Budget, BudgetExhaustedError
from purrallel.gateway.incidents import Halt, Incidents
from purrallel.gateway.metering.estimate import (
    MIN_OUTPUT_TOKENS,
    PREFERRED_OUTPUT_TOKENS,
    Estimate,
)
from purrallel.gateway.metering.input_size import Conversations, InputSize
from purrallel.gateway.metering.meter import Meter, ReportedUsage
from purrallel.gateway.wires.wire import Json, Wire, encode, get_price_options
from purrallel.models.agents import ALLOWED_FEATURES_VARIABLE
from purrallel.models.money import Price, Spend
from purrallel.models.prices import Pricing, find_pricing
from purrallel.support.text import to_one_line

TokenCounter = Callable[[], Awaitable[int | None]]
"""Asks the provider how many tokens of input the request has."""


@dataclass(frozen=True)
class Hold:
    amount: int
    body: bytes
    """The request, with its output limited to what `amount` pays for."""
    wire: Wire
    model: str
    options: Mapping[str, str]
    size: InputSize


@dataclass
class Accountant:
    """Keeps one attempt's calls to one endpoint within its budget."""

    budget: Budget
    url: str
    prices: Mapping[str, Price]
    incidents: Incidents
    _conversations: Conversations = field(default_factory=Conversations)
    _account_options: dict[str, Mapping[str, str]] = field(default_factory=dict)
    """For each model, the options with which the account serves a request that names none."""
    _unpriced: set[str] = field(default_factory=set)
    _reported_fields: set[str] = field(default_factory=set)

    async def acquire_hold(self, wire: Wire, model: str, body: Json, count: TokenCounter) -> Hold:
        """Hold the most that a request could cost, or stop the attempt and raise `Refusal`."""
        encoded, requested = encode(body), get_price_options(body)
        tariff = self._get_tariff(
            wire, model, {**self._account_options.get(model, wire.max_price_options), **requested}
        )
        size = self._conversations.measure(wire, model, body, encoded)
        long_cache = b'"ttl":"1h"' in encoded
        estimate, amount = Estimate.from_request(wire, body, size, tariff, long_cache), None

        if size.should_count:
            with contextlib.suppress(BudgetExhaustedError):
                amount = await self.budget.acquire_hold(
                    estimate.with_output(PREFERRED_OUTPUT_TOKENS), estimate.max_cost
                )
            if amount is None and (tokens := await count()):
                estimate = Estimate.from_request(
                    wire, body, size.with_count(tokens), tariff, long_cache
                )
        try:
            if amount is None:
                amount = await self.budget.acquire_hold(
                    estimate.with_output(MIN_OUTPUT_TOKENS), estimate.max_cost
                )
        except BudgetExhaustedError as error:
            hint = f". {_format_missing_price(model, tariff)}" if tariff.is_ceiling else ""
            raise self.incidents.stop_attempt(
                Halt(estimate.format_shortfall(error) + hint)
            ) from None

        if amount < estimate.max_cost:
            wire.limit_output(body, estimate.get_affordable_tokens(amount), self.url)
            encoded = encode(body)
        return Hold(amount, encoded, wire, model, requested, size)

    def release(self, hold: Hold) -> None:
        """Free the hold of a request that the provider refused, or never got."""
        self.budget.release_hold(hold.amount, Spend())

    def record_cost(self, hold: Hold, meter: Meter | None, free_fields: Collection[str]) -> None:
        """Charge for a request that may have arrived. With no usage, all of its hold is spent.

        `free_fields` names the unknown usage fields that the user has declared to cost nothing.
        """
        cost = None
        with contextlib.suppress(ValueError, ArithmeticError):  # Figures that do not add up.
            cost = self._compute_cost(hold, meter, free_fields) if meter else None
        if cost is None:
            self.incidents.log("a request ended with no usage, so its cost is unknown")
        self.budget.release_hold(hold.amount, cost or Spend(at_most=hold.amount, unknown=True))

    def _compute_cost(self, hold: Hold, meter: Meter, free_fields: Collection[str]) -> Spend | None:
        applied = meter.options
        options = {**hold.options, **applied}
        if (usage := meter.get_usage()) is not None:
            # After a compaction, the usage does not give the size of the request's conversation.
            if len(usage.parts) == 1:
                self._conversations.record_usage(hold.size, usage.parts[0][1])
            if not hold.options:
                self._account_options[hold.model] = applied
            return self._compute_spend(hold, usage, options, free_fields)
        if not meter.error:
            return None

        partial_usage = meter.get_partial_usage()
        spend = (
            self._compute_spend(hold, partial_usage, options, free_fields)
            if partial_usage
            else Spend()
        )
        tariff = self._get_tariff(hold.wire, hold.model, options)
        read = Usage(input_tokens=hold.size.max_tokens, output_tokens=0)
        written = Usage(input_tokens=hold.size.max_tokens, output_tokens=meter.output_bytes)
        remaining_hold = max(hold.amount - spend.known - spend.at_most, 0)
        at_most = spend.at_most + min(
            tariff.compute_cost(written) - tariff.compute_cost(read), remaining_hold
        )
        return Spend(known=spend.known, at_most=at_most, unknown=spend.unknown or at_most > 0)

    def _compute_spend(
        self,
        hold: Hold,
        usage: ReportedUsage,
        options: Mapping[str, str],
        free_fields: Collection[str],
    ) -> Spend:
        known = at_most = 0
        unmetered = dict(usage.unmetered)
        for model, tokens in usage.parts:
            tariff = self._get_tariff(hold.wire, model or hold.model, options)
            if tariff.is_ceiling:
                at_most += tariff.compute_cost(tokens)
            else:
                known += tariff.compute_cost(tokens)
            if tokens.web_searches and tariff.price.web_searches_kcount is None:
                unmetered["web_searches"] = 0

        unmetered = {path: total for path, total in unmetered.items() if path not in free_fields}
        if unmetered:
            self._report_unmetered(unmetered)
            # Whatever is named like tokens counts as output, the most expensive kind.
            totals = (total for path, total in unmetered.items() if "token" in path.lower())
            output = Usage(input_tokens=0, output_tokens=int(sum(map(abs, totals))))
            output_cost = self._get_tariff(hold.wire, hold.model, options).compute_cost(output)
            at_most = max(at_most + output_cost, hold.amount - known)
        return Spend(known=known, at_most=at_most, unknown=bool(at_most or unmetered))

    def _report_unmetered(self, paths: Collection[str]) -> None:
        for path in sorted(set(paths) - self._reported_fields)[:10]:
            self._reported_fields.add(path)
            name = to_one_line(path, 100)
            self.incidents.log(
                f"a reply's usage has {name}, which has no known price, so the cost is unknown. "
                f"If it is free, set {ALLOWED_FEATURES_VARIABLE}={name}"
            )

    def _get_tariff(self, wire: Wire, model: str, options: Mapping[str, str]) -> Pricing:
        tariff = find_pricing(model, wire.vendor, self.url, options, self.prices)
        if tariff.is_ceiling and model not in self._unpriced:
            self._unpriced.add(model)
            self.incidents.log(_format_missing_price(model, tariff))
        return tariff


def _format_missing_price(model: str, ceiling: Pricing) -> str:
    name = to_one_line(model, 100)
    return (
        f"{name} has no known price, so it counts at its provider's highest: {ceiling.rates}. "
        f"To set its price: purrallel price {shlex.quote(name)} --input USD --output USD"
    )

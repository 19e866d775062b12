"""Money, which is counted in whole millionths of a US dollar."""

from decimal import Decimal
from typing import Annotated

from pydantic import BeforeValidator, Field

from purrallel.models.agents import Provider
from purrallel.support.model import DisplayText, Model

MILLION = 1_000_000


def _parse_amount(value: object) -> object:
    if isinstance(value, str) and "," in value:
        raise ValueError(f"{value[:20]!r} is ambiguous; write dollars like 2.50 or 1000")
    return value.strip().removeprefix("$") if isinstance(value, str) else value


Micros = Annotated[int, Field(ge=0, le=10**17)]
Dollars = Annotated[Decimal, Field(ge=0, le=MILLION), BeforeValidator(_parse_amount)]


def to_micros(dollars: Decimal) -> int:
    return int(dollars * MILLION)


def format_usd(amount: int) -> str:
    dollars = amount / MILLION
    return f"${dollars:.4f}" if 0 < dollars < 0.1 else f"${dollars:,.2f}"


class Price(Model):
    """Dollars for a million tokens. Cached tokens cost as much as input, unless they are priced."""

    input: Dollars
    output: Dollars
    cache_read: Dollars | None = None
    cache_write: Dollars | None = None


class Spend(Model):
    """What one attempt has spent with one provider."""

    known: Micros = 0
    at_most: Micros = 0
    """The worst case of the requests whose cost is unknown. It counts against every limit."""
    unknown: bool = False
    """Some cost is not in `known`: its usage was lost, or its model has no price."""


class Traffic(Model):
    """What passed through an attempt's gateway, and what did not."""

    spends: dict[Provider, Spend] = Field(default_factory=dict)
    refused: Annotated[tuple[DisplayText, ...], Field(max_length=50)] = ()
    models: Annotated[tuple[DisplayText, ...], Field(max_length=20)] = ()
    """The models that the agent asked for."""


class Allowance(Model):
    """Furrboard's answer to a request for money."""

    granted: Micros
    limit: str | None
    """The tightest limit, in words. None if there is none."""
    left: Micros | None
    """How much more the limits allow, beyond what was granted."""
    held_elsewhere: Micros
    """What other attempts have reserved under that limit, and may give back."""

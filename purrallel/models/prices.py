"""What a model's tokens cost: the user's own price, a published one, or else a ceiling."""

import contextlib
import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any

from genai_prices import Usage, calc_price
from genai_prices.data_snapshot import get_snapshot
from genai_prices.types import ModelPrice, TieredPrices

from purrallel.models.agents import Provider
from purrallel.models.money import MILLION, Price

VENDORS = {Provider.ANTHROPIC: "anthropic", Provider.OPENAI: "openai", Provider.GEMINI: "google"}
"""Each provider's name in genai-prices."""

# Anthropic charges this for inference in the US alone, and OpenAI and Vertex AI in one region.
_REGIONAL_PREMIUM = Decimal("1.1")
_REGIONAL_URL = re.compile(
    r"https://[a-z]+\.api\.openai\.com([:/]|$)|.*/projects/[^/]+/locations/(?!global$)"
)
_BEDROCK_MODEL = re.compile(r"([a-z-]+\.)?anthropic\.")

# Models that genai-prices 0.4 lacks, and that Claude Code 2.1's own list prices like an older one.
_PRICE_ALIASES = {"claude-opus-5-6": "claude-opus-5-5", "claude-sonnet-5-6": "claude-sonnet-5-5"}


@dataclass(frozen=True)
class Pricing:
    price: ModelPrice
    context_window: int | None = None
    """The most tokens that the model reads."""
    is_ceiling: bool = False
    """Whether the real price is unknown, and this is the most that it is taken to be."""
    premium: Decimal = Decimal(1)

    def compute_cost(self, usage: Usage) -> int:
        """Return millionths of a dollar. The tokens of input choose a price's tier."""
        return math.ceil(self.price.calc_price(usage)["total_price"] * self.premium * MILLION)

    @property
    def rates(self) -> str:
        read, written = (
            _get_max_rate([self.price], name) for name in ("input_mtok", "output_mtok")
        )
        return f"${float(read):g} for a million tokens of input, and ${float(written):g} of output"


def find_pricing(
    model: str, vendor: str, url: str, options: Mapping[str, str], overrides: Mapping[str, Price]
) -> Pricing:
    """Find a model's price. `options` are those of the request, such as a faster service."""
    if price := overrides.get(model):
        rates = {f"{name}_mtok": rate for name, rate in price if rate is not None}
        pricing = Pricing(ModelPrice(**rates))
    else:
        pricing = _find_published(model, vendor, url, options) or compute_max_pricing(
            vendor, options
        )
    regional = options.get("inference_geo") == "us" or _REGIONAL_URL.match(url)
    return replace(pricing, premium=_REGIONAL_PREMIUM) if regional else pricing


def compute_max_pricing(vendor: str, options: Mapping[str, str]) -> Pricing:
    """Take, for each kind of token, the highest rate of any model that the vendor sells."""
    now = datetime.now(UTC)
    models = next(
        vendor_info.models for vendor_info in get_snapshot().providers if vendor_info.id == vendor
    )
    prices = [model.get_prices(now, options) for model in models]
    read = _get_max_rate(prices, r"input\w*_mtok")
    # A model with no price for cached tokens charges for them as for any others.
    uncached = [price for price in prices if price.cache_read_mtok is None]
    price = ModelPrice(
        input_mtok=read,
        output_mtok=_get_max_rate(prices, r"output\w*_mtok"),
        cache_read_mtok=max(
            _get_max_rate(prices, r"cache\w*_read_mtok"), _get_max_rate(uncached, "input_mtok")
        ),
        cache_write_mtok=max(_get_max_rate(prices, "cache_write_mtok"), read),
        cache_write_1h_mtok=max(_get_max_rate(prices, r"cache_write\w*_mtok"), read),
        web_searches_kcount=_get_max_rate(prices, "web_searches_kcount"),
    )
    return Pricing(price, is_ceiling=True)


def _find_published(
    model: str, vendor: str, url: str, options: Mapping[str, str]
) -> Pricing | None:
    empty_usage = Usage(input_tokens=0, output_tokens=0)
    # The price that this host charges for the model comes before the vendor's own.
    sources: list[dict[str, Any]] = [{"provider_api_url": url}, {"provider_id": vendor}]
    if _BEDROCK_MODEL.match(model):  # Also behind a company's own gateway.
        sources.insert(1, {"provider_id": "aws"})
    for source in sources:
        with contextlib.suppress(LookupError):
            model_info = calc_price(empty_usage, model, **source).model
            return Pricing(
                model_info.get_prices(datetime.now(UTC), options), model_info.context_window
            )
    # A cloud's name for a model has the vendor's inside it.
    alias = next(
        (model.replace(*pair) for pair in _PRICE_ALIASES.items() if pair[0] in model), None
    )
    return _find_published(alias, vendor, url, options) if alias else None


def _get_max_rate(prices: Iterable[ModelPrice], names: str) -> Decimal:
    """Return the highest rate, in any tier, of those whose names match the pattern `names`."""
    pattern, rates = re.compile(names), [Decimal(0)]
    for rate in (
        v for price in prices for k, v in vars(price).items() if v and pattern.fullmatch(k)
    ):
        tiered = isinstance(rate, TieredPrices)
        rates += [rate.base, *(tier.price for tier in rate.tiers)] if tiered else [rate]
    return max(rates)

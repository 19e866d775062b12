"""Which price a model is metered at."""

import pytest
from genai_prices import Usage
from genai_prices.data_snapshot import get_snapshot

from purrallel.models.keys import Keyring
from purrallel.models.prices import VENDORS, compute_max_pricing, find_pricing
from purrallel.transport.cli.output.prices import check_default_prices

USAGE = Usage(input_tokens=300_000, cache_read_tokens=100_000, output_tokens=10_000)


def test_every_model_that_an_agent_picks_by_itself_has_a_price():
    default = check_default_prices(Keyring(), {})

    assert [
        name for models in default.values() for name, priced in models.items() if not priced
    ] == []


@pytest.mark.parametrize("vendor", VENDORS.values())
def test_the_ceiling_is_no_lower_than_any_of_the_vendors_prices(vendor):
    [listed] = [provider for provider in get_snapshot().providers if provider.id == vendor]
    max_price = max(model.calc_price(USAGE, listed).total_price for model in listed.models)

    assert compute_max_pricing(vendor, {}).compute_cost(USAGE) >= max_price * 10**6


def test_a_regions_own_address_costs_a_tenth_more():
    default, regional = (
        find_pricing("gpt-6.2-sol", "openai", f"https://{host}/v1", {}, {}).compute_cost(USAGE)
        for host in ("api.openai.com", "eu.api.openai.com")
    )

    assert regional == default * 11 // 10

"""Reports which of the agents' default models have a price, for `purrallel doctor`."""

from collections.abc import Mapping

from purrallel.models.agents import KINDS
from purrallel.models.keys import Keyring
from purrallel.models.money import Price
from purrallel.models.prices import VENDORS, compute_max_pricing, find_pricing
from purrallel.transport.cli.output.terminal import print_line

# What each agent picks by default, by an alias or for a sub-agent, at the tested versions.
DEFAULT_MODELS = {
    "claude": "claude-opus-5-6 claude-sonnet-5-6 claude-haiku-5-5 claude-fable-5-2",
    "codex": "gpt-6.3-astra gpt-6.2-astra gpt-6.2-sol gpt-6.1-sol gpt-6.1-terra gpt-6-luna",
    "gemini": "gemini-3.1-pro-preview gemini-3.1-pro-preview-customtools gemini-3.8-flash "
    "gemini-3.5-flash gemini-3.5-flash-lite gemini-3-flash-preview gemini-2.5-pro",
}


def check_default_prices(
    keyring: Keyring, custom: Mapping[str, Price]
) -> dict[str, dict[str, bool]]:
    """Return, for each agent, whether each of its default models has a price."""
    priced_models = {}
    for kind, models in DEFAULT_MODELS.items():
        provider = KINDS[kind].provider
        url = keyring.endpoints[provider].url if provider in keyring.endpoints else ""
        priced_models[kind] = {
            model: not find_pricing(model, VENDORS[provider], url, {}, custom).is_ceiling
            for model in models.split()
        }
    return priced_models


def print_prices(defaults: Mapping[str, Mapping[str, bool]], custom: Mapping[str, Price]) -> None:
    print_line("\nModels with a price:")
    for kind, models in defaults.items():
        print_line(
            f"      {kind:<10}", ", ".join(name for name, priced in models.items() if priced)
        )
        others = ", ".join(name for name, priced in models.items() if not priced)
        rates = compute_max_pricing(VENDORS[KINDS[kind].provider], {}).rates
        print_line(f"{'':16}{others and f'Not {others}. '}A model with none counts at {rates}.")
    if custom:
        print_line(f"      {'your own':<10}", ", ".join(custom))

"""`purrallel limit`, `price` and `attest`: how many agents may run, and what they may spend."""

from typing import Annotated

import typer

from purrallel.client.core import Core
from purrallel.commands import AttestStopped, SetLimit, SetPrice
from purrallel.models.errors import BadInput
from purrallel.models.ids import AttemptId, get_goal_id
from purrallel.models.money import Price, format_usd
from purrallel.models.views import Limit
from purrallel.support.text import format_count, to_one_line
from purrallel.support.units import format_duration
from purrallel.transport.cli.options import (
    GOAL_ID_HOOKS,
    AsJson,
    ProjectOption,
    RepoOption,
    build_model,
    make_argument,
    make_option,
    resolve_project,
)
from purrallel.transport.cli.output.terminal import notify, print_json, print_line
from purrallel.transport.cli.session import execute, get_goal, with_core


def limit(
    repo: RepoOption = None,
    project: ProjectOption = None,
    provider: Annotated[
        str | None, make_option("--provider", "NAME", "anthropic, openai or gemini.")
    ] = None,
    slots: Annotated[str | None, make_option("--slots", "N|none", "Most agents at once.")] = None,
    budget: Annotated[
        str | None,
        make_option("--budget", "USD|none", "The total budget, including past spending."),
    ] = None,
    write_off: Annotated[
        str | None,
        make_option("--write-off", "DURATION|none", "Free a silent host's slots after this."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """List or set the limits on agents and spending. With no project or provider, set overall."""
    options = {"slots": slots, "budget": budget, "write_off": write_off}
    values = {name: value for name, value in options.items() if value not in (None, "none")}
    remove = [name for name, value in options.items() if value == "none"]
    if values or remove:
        scope = {"project": resolve_project(repo, project), "provider": provider}
        execute(build_model(SetLimit, **scope, **values, remove=remove))

    limits = with_core(Core.limits)
    if as_json:
        print_json(limits=limits)
        return
    width = max((len(row.scope + row.name) for row in limits), default=0) + 3
    for row in limits:
        print_line((f"{row.scope} {row.name}".ljust(width), "bold"), _format_usage(row))


def _format_usage(limit: Limit) -> str:
    slots = "no limit" if limit.slots is None else format_count(limit.slots, "slot")
    budget = "no budget" if limit.money is None else f"a budget of {format_usd(limit.money)}"
    line = f"{limit.held} running ({slots}); {format_usd(limit.spent)} spent"
    line += f" and {format_usd(limit.reserved)} reserved" if limit.reserved else ""
    after = f"; written off after {format_duration(limit.write_off)}" if limit.write_off else ""
    return f"{line} ({budget}){after}"


def price(
    model: Annotated[str | None, make_argument("[MODEL]", "The model, as agents name it.")] = None,
    read: Annotated[str | None, make_option("--input", "USD", "For a million tokens.")] = None,
    written: Annotated[str | None, make_option("--output", "USD", "For a million tokens.")] = None,
    cache_read: Annotated[
        str | None, make_option("--cache-read", "USD", "Default: as input.")
    ] = None,
    cache_write: Annotated[
        str | None, make_option("--cache-write", "USD", "Default: as input.")
    ] = None,
    remove: Annotated[bool, typer.Option("--remove", help="Use the published price.")] = False,
    as_json: AsJson = False,
) -> None:
    """List your own prices for models, or set one."""
    if model and remove:
        execute(build_model(SetPrice, model=model, price=None))
    elif model and read and written:
        cache = {"cache_read": cache_read, "cache_write": cache_write}
        new_price = build_model(Price, input=read, output=written, **cache)
        execute(build_model(SetPrice, model=model, price=new_price))
    elif any((model, read, written, cache_read, cache_write, remove)):
        raise BadInput("Write it like this: purrallel price MODEL --input 3 --output 15")

    prices = with_core(Core.prices)
    if as_json:
        print_json(prices=prices)
        return
    for name, rates in prices.items():
        parts = (f"{kind.replace('_', ' ')} ${rate}" for kind, rate in rates if rate is not None)
        print_line((to_one_line(name, 100), "bold"), f"  {', '.join(parts)} for a million tokens")
    if not prices:
        notify("You have set no prices. Those published by genai-prices are used.")


def attest(
    attempt: Annotated[str, make_argument("ATTEMPT", "The lost attempt's id.", **GOAL_ID_HOOKS)],
    as_json: AsJson = False,
) -> None:
    """Declare that a lost attempt has stopped, to free its slot. Check its processes first."""
    execute(AttestStopped(goal=get_goal_id(attempt), attempt=AttemptId(attempt)))
    if as_json:
        print_json(get_goal(attempt))
    else:
        print_line(f"The slot of {attempt} is free. What it had reserved counts as unknown spend.")

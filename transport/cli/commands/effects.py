"""`purrallel effects`, `observe` and `settle`: the ledger of changes made outside Purrallel."""

import asyncio
import contextlib
from typing import Annotated

import typer

from purrallel.client.core import Core
from purrallel.commands import ObserveEffect, SettleEffect
from purrallel.models.errors import BadInput
from purrallel.models.ids import get_goal_id
from purrallel.models.results.effects import EffectView, FactKind
from purrallel.models.results.summary import format_effect_state
from purrallel.support.text import to_one_line
from purrallel.transport.cli.options import (
    GOAL_ID_HOOKS,
    AsJson,
    build_model,
    make_argument,
    make_option,
)
from purrallel.transport.cli.output.terminal import notify, print_json, print_line
from purrallel.transport.cli.session import execute, get_goal, with_core

EffectName = Annotated[str, make_argument("EFFECT", "An id like GOAL.e1.", **GOAL_ID_HOOKS)]
_COLOURS = {"done": "green", "unknown": "yellow", "proposed": "yellow", "absent": "dim"}


def effects(
    name: Annotated[
        str | None, make_argument("[GOAL|EFFECT]", "Show the history of these.", **GOAL_ID_HOOKS)
    ] = None,
    as_json: AsJson = False,
) -> None:
    """List a goal's effects, or all that need review. Those are unknown or await approval."""
    if name is None:
        views = with_core(Core.unsettled_effects)
    else:
        views = list(get_goal(name).effects) if name == get_goal_id(name) else [get_effect(name)]
    print_effects(views, as_json, with_facts=name is not None)
    if not views:
        notify(f"{name} has had no effects." if name else "No effect is unknown.")
    elif name is None:
        notify("Check one with `purrallel observe`, or record its outcome with `purrallel settle`.")


def observe(name: EffectName, as_json: AsJson = False) -> None:
    """Check at its destination whether an effect happened."""
    execute(build_model(ObserveEffect, effect=name))
    print_effects([with_core(lambda core: wait_for_effect(core, name))], as_json)


def settle(
    name: EffectName,
    done: Annotated[bool, typer.Option("--done", help="The effect happened.")] = False,
    absent: Annotated[
        bool, typer.Option("--absent", help="It did not and will not happen, so may be retried.")
    ] = False,
    note: Annotated[str, make_option("--note", "TEXT", "How you know, which is recorded.")] = "",
    as_json: AsJson = False,
) -> None:
    """Record whether an unknown effect happened. Check its destination yourself first."""
    if done == absent:
        raise BadInput("Say whether the effect happened, with either --done or --absent.")
    execute(build_model(SettleEffect, effect=name, state="done" if done else "absent", note=note))
    print_effects([get_effect(name)], as_json)


def get_effect(name: str) -> EffectView:
    return with_core(lambda core: core.effect(name))


async def wait_for_effect(core: Core, name: str) -> EffectView:
    """Return an effect once no work on it is pending, or as it is after a minute."""
    effect = await core.effect(name)
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(60):
            while effect.due or effect.facts[-1].kind is FactKind.EXECUTION:
                effect = await core.effect(name, after=len(effect.facts))
    return effect


def print_effects(found: list[EffectView], as_json: bool, *, with_facts: bool = True) -> None:
    if as_json:
        print_json(effects=found)
        return
    for effect in found:
        state = (format_effect_state(effect), _COLOURS[effect.state])
        print_line((effect.id, "bold"), f"  {effect.proposal}: ", state)
        for fact in effect.facts if with_facts else ():
            detail = to_one_line(": ".join(filter(None, [fact.said, fact.detail])), 300)
            timestamp = (f"  {fact.at.astimezone():%H:%M:%S}  ", "dim")
            print_line(timestamp, f"{fact.kind:<16} {fact.by:<10} {detail}".rstrip())

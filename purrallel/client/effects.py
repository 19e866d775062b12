"""The part of Core that calls tools and reads effects. It infers no outcome."""

import time
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from typing import Any

from purrallel.client.base import BaseClient
from purrallel.client.connection import quote_segment
from purrallel.commands import ConfirmEffect, DispatchEffect, ProposeEffect
from purrallel.models.errors import Code, Refused, Unavailable
from purrallel.models.ids import GoalId
from purrallel.models.results.effects import (
    DueAction,
    EffectState,
    EffectView,
    ExecutionReport,
    FactKind,
    ToolResult,
)

_TOOL_TIMEOUT_SECONDS = 660  # Seconds. A tool may run for ten minutes.


class EffectsClient(BaseClient):
    async def effect(self, effect: str, *, after: int | None = None) -> EffectView:
        """Return an effect. With `after`, wait up to two seconds for more facts than that."""
        return await self._board.get(
            EffectView, f"/v1/effects/{quote_segment(effect)}", after=after
        )

    async def unsettled_effects(self) -> list[EffectView]:
        """Return the effects whose outcome is unknown, or that are only proposed."""
        return await self._board.get(list[EffectView], "/v1/effects")

    async def call_tool(
        self,
        goal: str,
        tool: str,
        arguments: Mapping[str, Any],
        *,
        patience: float = _TOOL_TIMEOUT_SECONDS,
    ) -> ToolResult:
        """Have one of a goal's tools run, as a recorded effect. Repeating a call does nothing."""
        proposal = ProposeEffect(goal=GoalId(goal), tool=tool, arguments=dict(arguments))
        if (name := (await self.execute(proposal)).effect) is None:
            raise self._board.build_protocol_error("a receipt that names no effect")
        effect = await self.effect(name)
        try:
            await self.execute(DispatchEffect(effect=name, hash=effect.hash))
            effect = await confirm_result(partial(self.effect, name), self.execute, patience)
        except Refused as refusal:
            if refusal.code != Code.NOT_APPROVED:
                raise
            return ToolResult(outcome="awaiting_approval", effect=name, output=str(refusal))
        except Unavailable:
            return ToolResult(outcome="unknown", effect=name)

        ack = None if _is_pending(effect) else effect.find_last(FactKind.ACKNOWLEDGEMENT)
        output = ack.detail if ack else ""
        if effect.state is EffectState.ABSENT:
            return ToolResult(outcome="not_done", effect=name, output=output)
        done = effect.state is EffectState.DONE or (ack and ack.said == ExecutionReport.DONE)
        return ToolResult(outcome="done" if done else "unknown", effect=name, output=output)


async def confirm_result(
    read: Callable[..., Awaitable[EffectView]],
    execute: Callable[[ConfirmEffect], Awaitable[object]],
    timeout: float = _TOOL_TIMEOUT_SECONDS,
) -> EffectView:
    """Wait for an executor's report, and confirm that it arrived. Returns the effect as reported.

    Whoever dispatches or approves an effect must do this, or else it stays unknown. `read` returns
    the effect, and takes `after` as `Core.effect` does.
    """
    effect, deadline = await read(), time.monotonic() + timeout
    while _is_pending(effect) and time.monotonic() < deadline:
        effect = await read(after=len(effect.facts))
    if effect.find_last(FactKind.ACKNOWLEDGEMENT) and not _is_pending(effect):
        await execute(ConfirmEffect(effect=effect.id, hash=effect.hash))
    return effect


def _is_pending(effect: EffectView) -> bool:
    """Whether an executor has the effect, and has yet to answer."""
    execution, ack = (
        effect.find_last(FactKind.EXECUTION),
        effect.find_last(FactKind.ACKNOWLEDGEMENT),
    )
    unanswered = execution is not None and (ack is None or ack.execution != execution.execution)
    return effect.due is DueAction.EXECUTION or (unanswered and effect.state is EffectState.UNKNOWN)

"""The effects demo: one tool call is made three times, with the connection lost in two."""

import asyncio
from dataclasses import dataclass

import typer

from purrallel.client.core import Core
from purrallel.commands import Command, DispatchEffect, ObserveEffect
from purrallel.models.errors import Unavailable
from purrallel.models.goals.spec import GoalSpec
from purrallel.models.ids import GoalId
from purrallel.models.results.effects import EffectState, EffectView, FactKind
from purrallel.models.views import Receipt
from purrallel.transport.cli.commands.effects import wait_for_effect
from purrallel.transport.cli.demos.steps import create_repository
from purrallel.transport.cli.output.terminal import ExitCode, print_line
from purrallel.transport.cli.session import get_credentials
from purrallel.transport.cli.submission import submit_goal

TEXT = "LAB-MAIN-ONLY"


@dataclass(frozen=True)
class _Case:
    title: str
    sends: bool
    gets_reply: bool
    expected: tuple[str, EffectState]


_CASES = (
    _Case("The dispatch is held back", False, False, ("unknown", EffectState.ABSENT)),
    _Case("It is delivered", True, True, ("done", EffectState.DONE)),
    _Case("It is executed, but the reply is lost", True, False, ("unknown", EffectState.DONE)),
)


class _DisconnectingCore(Core):
    """A caller that loses its connection just before, or just after, it dispatches an effect."""

    case: _Case

    async def execute(self, command: Command, operation: str | None = None) -> Receipt:
        if not isinstance(command, DispatchEffect) or self.case.gets_reply:
            return await super().execute(command, operation)
        if self.case.sends:
            await super().execute(command, operation)
        raise Unavailable("The demo cut the connection.")


def run_demo() -> None:
    repo = create_repository({"README": "A goal has to be open for its tools to be called.\n"})
    print_line(f"The same call of create_artifact, with the text {TEXT}, is made three times.")
    print_line("This command is the caller, and cuts its own connection to the board.")
    print_line("The observer is another process. It takes two samples, 100 ms apart.")
    spec = GoalSpec(
        objective="Write a report", repo=repo, checks=("true",), agent_cmds=("sleep 300",)
    )
    for number, case in enumerate(_CASES, 1):
        print_line((f"\n{number}. {case.title}", "bold"))
        outcome, effect = asyncio.run(_call(submit_goal(spec).goal, case))
        observation = effect.find_last(FactKind.OBSERVATION)
        assert observation is not None
        print_line(f"  proposal  {effect.hash}")
        print_line(f"  caller    {outcome}")
        print_line(
            f"  observer  {observation.said} in both "
            f"samples{observation.detail and f': {observation.detail}'}"
        )
        writes = sum(fact.kind is FactKind.EXECUTION for fact in effect.facts)
        print_line(
            f"  ledger    {effect.state}; executions: {writes} (purrallel effects {effect.id})"
        )
        if (outcome, effect.state) != case.expected:
            raise typer.Exit(ExitCode.NOT_ACHIEVED)


async def _call(goal: GoalId, case: _Case) -> tuple[str, EffectView]:
    async with _DisconnectingCore(*get_credentials()) as core:
        core.case = case
        try:
            result = await core.call_tool(goal, "create_artifact", {"id": "report", "text": TEXT})
            assert result.effect is not None
            if not case.sends:  # An execution is observed anyway.
                await core.execute(ObserveEffect(effect=result.effect))
            return result.outcome, await wait_for_effect(core, result.effect)
        finally:
            await core.cancel(goal)

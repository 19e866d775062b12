"""A command's connection to the board. It is opened on first use, and closed by `main`."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from functools import cache

import typer

from purrallel.client.core import Core
from purrallel.client.stack import lifecycle
from purrallel.client.stack.listeners import ServiceUrl
from purrallel.commands import Command
from purrallel.host.home import Home
from purrallel.host.settings import Settings
from purrallel.models.errors import BadInput, PurrallelError
from purrallel.models.ids import get_goal_id
from purrallel.models.states import Role
from purrallel.models.views import GoalView
from purrallel.transport.cli.output.terminal import notify

exit_stack = contextlib.ExitStack()


def get_credentials() -> tuple[str, str]:
    """Return the board's address and a token. The default is the embedded stack, started here."""
    settings, home = Settings.read(), Home.resolve()
    if settings.url and settings.token is None:
        raise BadInput("PURRALLEL_URL is set, so PURRALLEL_TOKEN must be too.")
    url = settings.url or lifecycle.ensure_board(home, notify)
    return url, settings.token or home.read_token(Role.OWNER)


def connect() -> Core:
    settings = Settings.read()
    return Core(*get_credentials(), patience=15 if settings.token else 60, home=settings.home)


@cache
def _get_connection() -> tuple[asyncio.Runner, Core]:
    core, runner = connect(), exit_stack.enter_context(asyncio.Runner())
    exit_stack.callback(lambda: runner.run(core.__aexit__()))
    return runner, core


def with_core[T](call: Callable[[Core], Awaitable[T]]) -> T:
    """Make an asynchronous call on Core, and block until it returns."""
    runner, core = _get_connection()

    async def await_call() -> T:
        return await call(core)

    return runner.run(await_call())


def execute(command: Command) -> None:
    with_core(lambda core: core.execute(command))


def get_goal(name: str) -> GoalView:
    """Fetch the goal that the user named, by its own id or by an attempt's or an effect's."""
    return with_core(lambda core: core.goal(get_goal_id(name)))


def expand_goal_prefix(context: typer.Context, name: str | None) -> str | None:
    """Complete the goal's part of a name such as `fix-ro.2`."""
    if name is None or context.resilient_parsing:
        return name
    return get_goal(name).goal + name.removeprefix(get_goal_id(name))


def wait_for_goal(name: str, condition: Callable[[GoalView], bool], seconds: float) -> GoalView:
    """Return a goal once it meets `condition`, or its last state after `seconds`."""

    async def wait(core: Core) -> GoalView:
        goal = await core.goal(name)
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while not condition(goal):
                    goal = await core.goal(name, after=goal.revision)
        return goal

    return with_core(wait)


def read_artifact(goal: GoalView, digest: str) -> bytes:
    return with_core(lambda core: core.artifacts(goal.project).get(digest))


def complete_goal(incomplete: str) -> list[tuple[str, str]]:
    """Offer the shell goals' ids, or attempts' after a dot. This never starts the stack."""
    try:
        goals = asyncio.run(asyncio.wait_for(_fetch_latest_goals(), 2))
    except PurrallelError, OSError:
        return []
    if "." in incomplete:
        return [(attempt.id, attempt.state.value) for goal in goals for attempt in goal.attempts]
    return [(goal.goal, goal.state.value) for goal in goals]


async def _fetch_latest_goals() -> list[GoalView]:
    settings, home = Settings.read(), Home.resolve()
    if settings.url and settings.token:
        core = Core(settings.url, settings.token, patience=0)
    elif lifecycle.get_running_state(home):
        url = ServiceUrl.from_home(home, "board")
        core = Core(url, settings.token or home.read_token(Role.OWNER), patience=0)
    else:
        return []
    async with core:
        return await core.goals(100)

"""`purrallel doctor`: tries each thing that Purrallel needs from this machine."""

import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer

from purrallel.client.core import Core
from purrallel.client.stack import health, lifecycle
from purrallel.credentials.providers import find_agent_problem, read_keyring
from purrallel.git.git import Git
from purrallel.host import binaries
from purrallel.host.home import Home
from purrallel.models.agents import KINDS, Agent
from purrallel.models.errors import BadInput, PurrallelError, Unavailable
from purrallel.models.money import Price
from purrallel.sandbox.probe import probe_sandbox
from purrallel.support.units import format_size
from purrallel.transport.cli.options import AsJson, make_option
from purrallel.transport.cli.output.prices import check_default_prices, print_prices
from purrallel.transport.cli.output.terminal import ExitCode, notify, print_json, print_line
from purrallel.transport.cli.session import with_core


def doctor(
    live: Annotated[
        bool, typer.Option("--live", help="Also send one small, paid request for each ready agent.")
    ] = False,
    named: Annotated[
        list[str] | None,
        make_option("--agent", "NAME[:MODEL]", "With --live, try only this agent."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Check this machine, and say how to fix what is wrong. It tries git, the sandbox and more."""
    if named and not live:
        raise BadInput("--agent says which agent --live tries. Add --live, or leave it out.")
    checks: dict[str, Callable[[], str]] = {
        "git": lambda: Git(Path("/")).run_text("version"),
        "home": _check_home,
        "programs": _check_programs,
        "sandbox": probe_sandbox,
        "stack": _check_stack,
    }
    results = {}
    for name, check in checks.items():
        try:
            is_healthy, detail = True, check()
        except Unavailable as error:
            is_healthy, detail = False, str(error)
        results[name] = {"ok": is_healthy, "detail": detail}
        if not as_json:
            print_line(
                ("ok    ", "green") if is_healthy else ("FAILS ", "bold red"), f"{name:<10}", detail
            )

    # A missing agent is not a failure, since any command can be used as an agent.
    keyring = read_keyring()
    agents = {
        kind: find_agent_problem(Agent.from_name(kind if info.package else f"{kind}:NAME"), keyring)
        for kind, info in KINDS.items()
    }
    custom_prices = _fetch_custom_prices() if results["stack"]["ok"] else {}
    default_prices = check_default_prices(keyring, custom_prices)
    # Imported here, since the gateway is slow to load.
    from purrallel.transport.cli.commands.admin.doctor_live import plan_calls, run_live_calls

    calls = plan_calls(
        named or [],
        [kind for kind, problem in agents.items() if not problem],
        keyring,
        custom_prices,
    )
    if not as_json:
        print_line("\nAgents:")
        for kind, problem in agents.items():
            print_line(
                ("      " if problem else "ready ", "green"),
                f"{kind:<10}",
                f"{problem}." if problem else "",
            )
        print_prices(default_prices, custom_prices)

    live_results = run_live_calls(calls, custom_prices, quiet=as_json) if live else {}
    if as_json:
        ready = {
            kind: {"ready": problem is None, "lacks": problem} for kind, problem in agents.items()
        }
        print_json(
            checks=results,
            agents=ready,
            priced=default_prices,
            **({"live": live_results} if live else {}),
        )
    is_healthy = all(result["ok"] for result in (*results.values(), *live_results.values()))
    raise typer.Exit(0 if is_healthy and (live_results or not live) else ExitCode.ENVIRONMENT)


def _fetch_custom_prices() -> dict[str, Price]:
    """Return the prices that were set with `purrallel price`, without starting the stack."""
    try:
        return with_core(Core.prices) if lifecycle.get_running_state(Home.resolve()) else {}
    except PurrallelError:
        return {}


def _check_home() -> str:
    home = Home.resolve()
    home.create()
    free = shutil.disk_usage(home.root).free
    if free < 1024**3:
        raise Unavailable(
            f"{home.root} has only {format_size(free)} free. Make room, or set PURRALLEL_HOME."
        )
    return f"{home.root}, with {format_size(free)} free"


def _check_programs() -> str:
    return f"{', '.join(binaries.PINNED).replace('==', ' ')} in {binaries.ensure_installed(notify)}"


def _check_stack() -> str:
    home = Home.resolve()
    if lifecycle.get_running_state(home) is None:
        if (last := home.read_state()) and last.error:
            raise Unavailable(f"Its last start failed: {last.error} Try again with `purrallel up`.")
        if last and last.phase != "stopped" and not home.is_supervised():
            return "not running, after a hard stop; `purrallel up` checks its data, and starts it."
        return "not running; the next command that needs it starts it."
    health.wait_until_healthy(home, timeout=10)
    return f"running; its logs are in {home.get_log_path('board').parent}"

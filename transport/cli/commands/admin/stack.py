"""`purrallel up` and `down`: the embedded stack."""

from typing import TypedDict

from purrallel.client.stack import health, lifecycle
from purrallel.host import processes
from purrallel.host.home import PORTS, SERVICES, Home, StackState
from purrallel.transport.cli.options import AsJson
from purrallel.transport.cli.output.terminal import notify, print_json, print_line


class Service(TypedDict):
    pid: int | None
    url: str | None
    fault: str | None
    """The health problem of a service whose process is alive."""


def up(as_json: AsJson = False) -> None:
    """Start the stack. Any command that needs it does this too."""
    home = Home.resolve()
    lifecycle.ensure(home, notify)
    health.wait_until_healthy(home, timeout=30)
    if as_json:
        print_json(services=get_services(home))
    else:
        print_services(home)


def down(as_json: AsJson = False) -> None:
    """Stop the stack. Running agents' work is kept, and continues at the next start."""
    home = Home.resolve()
    was_running = lifecycle.stop(home)
    if as_json:
        print_json(services=get_services(home))
    else:
        print_line("Stopped." if was_running else "The stack was not running.")


def get_services(home: Home) -> dict[str, Service]:
    state, faults = home.read_state(), health.find_problems(home)
    services_by_name = {name: Service(pid=None, url=None, fault=None) for name in SERVICES}
    for name, process in state.services.items() if state else ():
        if state and processes.is_alive(process):
            url = _get_url(state, name)
            services_by_name[name] = Service(pid=process.pid, url=url, fault=faults.get(name))
    return services_by_name


def _get_url(state: StackState, service: str) -> str | None:
    if service == "temporal":
        return state.get_temporal_ui_url()
    return state.get_url(service) if service in PORTS else None


def print_services(home: Home) -> None:
    for name, service in get_services(home).items():
        pid, url = service["pid"], service["url"]
        state = (f"running, pid {pid:<8}", "green") if pid else ("stopped", "dim")
        if service["fault"]:  # Its address is left out, since another program may have it.
            state, url = (f"{service['fault']}, pid {pid}", "red"), None
        print_line(f"{name:<10}", state, f" {url}" if url else "")
    if (last := home.read_state()) and last.error:
        notify(f"The last start failed: {last.error}")

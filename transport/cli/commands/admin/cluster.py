"""`purrallel worker`, `serve` and `trust`: the commands that a cluster's machines run."""

import os
import shutil
from enum import StrEnum
from typing import Annotated, NoReturn

from purrallel.client.stack import lifecycle, runtimes
from purrallel.client.stack.worker_options import WorkerOptions
from purrallel.host import binaries, processes
from purrallel.host.home import Home
from purrallel.host.settings import Settings
from purrallel.support.text import format_count
from purrallel.transport.cli.options import AsJson, build_model, make_argument, make_option
from purrallel.transport.cli.output.terminal import notify, print_json, print_line
from purrallel.transport.cli.session import with_core


class Service(StrEnum):
    BOARD = "board"
    LINK = "link"


def worker(
    role: Annotated[
        list[str] | None,
        make_option("--role", "ROLE", "proposer, validator or promoter. Default: the token's."),
    ] = None,
    slots: Annotated[
        str | None, make_option("--slots", "N", "How many steps to run at once, for each agent.")
    ] = None,
    drain: Annotated[
        str, make_option("--drain", "DURATION", "How long steps may go on after SIGTERM.")
    ] = "1h",
) -> None:
    """Run a worker, until stopped. It joins the board at PURRALLEL_URL, or the embedded stack."""
    options = build_model(WorkerOptions, role=role or (), slots=slots, drain=drain)
    if Settings.read().url is None:
        lifecycle.ensure(Home.resolve(), notify)
    else:  # Check that the sandbox works here before taking any work.
        from purrallel.sandbox.probe import probe_sandbox

        if not (shutil.which("bwrap") or Settings.read().bwrap):
            binaries.ensure_installed(notify)
        probe_sandbox()
    _replace_process(runtimes.build_command("worker", options.model_dump_json(), notify=notify))


def serve(service: Annotated[Service, make_argument("board|link")]) -> None:
    """Run a board replica or a Purrlink node, until stopped."""
    _replace_process(processes.build_argv("replica" if service is Service.BOARD else "link"))


def trust(as_json: AsJson = False) -> None:
    """Trust the signing keys of a board and its workers. They are saved on this machine."""
    from purrallel.host import signing  # Imported here, since it is slow to load.

    directory, keys = Home.resolve().trust_directory, []
    for signer in with_core(lambda core: core.signers()):
        if key := signing.parse_public_key(signer.pem.encode()):
            is_new = signing.add_trusted_key(directory, signer.role, signer.pem)
            keys.append({**dict(signer), "key": signing.compute_key_id(key), "new": is_new})
    if as_json:
        print_json(keys=keys)
        return
    for line in keys:
        mark = ("  new" if line["new"] else "", "green")
        print_line(f"{line['role']:<10} {line['key']}  {line['account']}", mark)
    notify(f"{format_count(len(keys), 'key')} in {directory}")


def _replace_process(command: list[str]) -> NoReturn:
    """Replace this process, so that the service gets the signals and sets the exit code."""
    os.execv(command[0], command)

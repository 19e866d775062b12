"""The process of one Purrlink node, in an embedded stack or in a cluster."""

import contextlib
import gc
import resource
from collections.abc import AsyncIterator

import structlog
import uvloop

from purrallel.host.home import Home
from purrallel.transport.purrlink import node
from purrallel.transport.purrlink.settings import LinkSettings
from purrallel.workers.background import run_in_background, run_periodically, wait_for_shutdown
from purrallel.workers.stack import link

log = structlog.get_logger()


@contextlib.asynccontextmanager
async def run_node(settings: LinkSettings) -> AsyncIterator[node.Node]:
    async with (
        node.run_node(settings) as running,
        run_in_background(
            *(run_periodically(work, pause) for work, pause in running.periodic_tasks)
        ),
    ):
        yield running


async def _collect_garbage() -> None:
    """A closed connection is a reference cycle that keeps its TLS buffers until it is collected."""
    gc.collect()


async def _serve(settings: LinkSettings) -> None:
    async with (
        run_node(settings) as running,
        run_in_background(run_periodically(_collect_garbage, pause=30)),
    ):
        gc.freeze()  # Otherwise each collection would walk every imported module, while acks wait.
        log.info("ready", url=running.url)
        await wait_for_shutdown()


def embedded() -> None:
    _run(link.build_settings(Home.resolve()))


def main() -> None:
    _run(LinkSettings.read())


def _run(settings: LinkSettings) -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    required = settings.connections + 1024
    if soft < required:
        new_limit = required if hard == resource.RLIM_INFINITY else min(required, hard)
        resource.setrlimit(resource.RLIMIT_NOFILE, (new_limit, hard))
    uvloop.run(_serve(settings))

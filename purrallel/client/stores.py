"""Blocking adapters for the board's artifact store and result cache, for sandbox threads."""

import asyncio
from collections.abc import Coroutine
from typing import Any

from purrallel.client.core import Core
from purrallel.client.worker import WorkerClient
from purrallel.models.ids import ProjectId
from purrallel.sandbox.environment import RunStore
from purrallel.sandbox.workspace.repository import Store


def create_store(core: Core, project: ProjectId) -> Store:
    """The project's artifacts, for use from other threads. This thread makes the requests."""
    loop, artifacts = asyncio.get_running_loop(), core.artifacts(project)
    return Store(
        has=lambda digest: _wait(loop, artifacts.has(digest)),
        fetch=lambda digest, path: _wait(loop, artifacts.get_file(digest, path)),
        put=lambda path: _wait(loop, artifacts.put_file(path)),
    )


def create_run_store(core: WorkerClient, goal: str) -> RunStore:
    """Return the result cache of the goal's project, for use from other threads."""
    loop = asyncio.get_running_loop()
    return RunStore(
        claim=lambda key, claim: _wait(loop, core.claim_run(goal, key, claim)),
        put=lambda key, run: _wait(loop, core.store_run(goal, key, run)),
    )


def _wait[T](loop: asyncio.AbstractEventLoop, request: Coroutine[Any, Any, T]) -> T:
    return asyncio.run_coroutine_threadsafe(request, loop).result()

"""The imports that `forkserver` makes once, so that no forked command has to."""

import gc

import anyio._backends._asyncio  # noqa: F401
import httpcore2  # noqa: F401

import tests.support.forkserver  # noqa: F401
from purrallel.support.model import Model
from purrallel.transport.cli.main import build_app


def _rebuild_subclasses(model):
    for subclass in model.__subclasses__():
        subclass.model_rebuild()
        _rebuild_subclasses(subclass)


build_app()
_rebuild_subclasses(Model)
gc.freeze()

"""One module for each agent in `purrallel.models.agents.KINDS`, under the agent's name."""

from importlib import import_module

from purrallel.agents.adapter import Adapter
from purrallel.models.agents import KINDS

ADAPTERS: dict[str, Adapter] = {kind: import_module(f"{__name__}.{kind}").ADAPTER for kind in KINDS}

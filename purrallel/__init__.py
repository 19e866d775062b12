"""Purrallel's Python API: Core, and the commands, views and errors that it uses.

It consists of `__all__`, and of the other names that docs/core.md shows.
"""

# This module runs before the CLI removes PYTHONPATH from `sys.path`, so it imports nothing.
TYPE_CHECKING = False

# Each name is imported on first use, so that importing a submodule does not load the client.
if TYPE_CHECKING:
    from purrallel.client.core import Core
    from purrallel.client.link.consumer import Consumer, Inbox
    from purrallel.client.link.link import Link
    from purrallel.models.errors import BadInput, NotVerified, PurrallelError, Refused, Unavailable
    from purrallel.models.goals.goal_file import read_goal
    from purrallel.models.goals.spec import Caps, GoalSpec
    from purrallel.models.messages import Message, MessageType, Route, Selection
    from purrallel.models.results.evidence import Evidence, Strength, Verdict
    from purrallel.models.states import AttemptState, GoalState
    from purrallel.models.views import AttemptView, GoalView, Receipt
else:

    def __getattr__(name):
        from importlib import import_module

        if name in _SUBMODULES:
            return import_module(f"purrallel.{name}")
        for module, names in _EXPORTS.items():
            if name in names:
                return getattr(import_module(f"purrallel.{module}"), name)
        raise AttributeError(f"module 'purrallel' has no attribute {name!r}")

    def __dir__():
        return [*globals(), *__all__]


_SUBMODULES = ("archive", "audit", "checkpoints", "commands", "knowledge")
_EXPORTS = {
    "client.core": ("Core",),
    "client.link.consumer": ("Consumer", "Inbox"),
    "client.link.link": ("Link",),
    "models.errors": ("BadInput", "NotVerified", "PurrallelError", "Refused", "Unavailable"),
    "models.goals.goal_file": ("read_goal",),
    "models.goals.spec": ("Caps", "GoalSpec"),
    "models.messages": ("Message", "MessageType", "Route", "Selection"),
    "models.results.evidence": ("Evidence", "Strength", "Verdict"),
    "models.states": ("AttemptState", "GoalState"),
    "models.views": ("AttemptView", "GoalView", "Receipt"),
}

__all__ = [
    "AttemptState",
    "AttemptView",
    "BadInput",
    "Caps",
    "Consumer",
    "Core",
    "Evidence",
    "GoalSpec",
    "GoalState",
    "GoalView",
    "Inbox",
    "Link",
    "Message",
    "MessageType",
    "NotVerified",
    "PurrallelError",
    "Receipt",
    "Refused",
    "Route",
    "Selection",
    "Strength",
    "Unavailable",
    "Verdict",
    "read_goal",
]

"""The inputs, caches and notification callback of one pass over a repository."""

from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal

from purrallel.forges.forge import Forge
from purrallel.models.goals.triggers import TriggeredGoal
from purrallel.models.ids import Commit
from purrallel.models.views import WatchState
from purrallel.support.text import Notify
from purrallel.transport.cli.watch.setup import WatchConfig

CommitPairs = dict[int, tuple[Commit | None, Commit]]
"""The head of each pull request, and the tip of its target."""


@dataclass(frozen=True)
class PollContext:
    setup: WatchConfig
    forge: Forge
    state: WatchState
    """What Furrboard knew when the pass began, or when it last opened a goal."""
    can_write: Callable[[str], bool]
    """The forge is asked about each account once a pass."""
    fetch_tip: Callable[[str], Commit]
    """Fetches a target branch, once a pass."""
    clean_merges: CommitPairs
    """The latest commits that were found not to conflict. It is kept from pass to pass."""
    notify_once: Notify
    """Prints each distinct message once across all passes."""

    def find_goals(self, subject: str) -> list[TriggeredGoal]:
        return [
            triggered for triggered in self.state.triggered if triggered.trigger.subject == subject
        ]

    def require_capacity(self, budget: Decimal | None) -> None:
        """Furrboard decides this too, but only after the work of preparing a goal."""
        self.setup.pace.require_capacity(self.state.triggered, budget)

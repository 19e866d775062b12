"""What passes between workflows and activities. Temporal's UI has no login, so it is only ids,
digests and states."""

from purrallel.models.ids import Commit, EffectId
from purrallel.models.results.effects import DueAction, EffectState
from purrallel.models.results.evidence import Verdict
from purrallel.models.views import Grant
from purrallel.support.model import Model

WORKFLOW_QUEUE = "workflows"
BOARD_QUEUE = "board"
"""The board service's own task queue. Its one activity is `CANCEL`."""
CANCEL = "cancel"
LEASE_ENDED = "LeaseEnded"
"""The type of a step's failure when nothing crashed: Furrboard ended its lease, as on a cancel."""


class Acquired(Model):
    grant: Grant | None = None
    waiting: str = ""
    """Why there is no lease yet."""
    no_room: bool = False
    """The workflow's own worker was asked, and is full. Any other may still take the job."""


class StepCall(Model):
    """One step under a lease. The lease's worker runs it once, however often it is asked to."""

    grant: Grant
    number: int
    effect: EffectId | None = None


class AgentResult(Model):
    commit: Commit | None
    """None if there is no candidate to submit."""


class CheckResult(Model):
    verdict: Verdict
    needs_review: bool = False


class EffectStatus(Model):
    id: EffectId
    state: EffectState
    due: DueAction | None
    delivers: bool
    """Whether an accepted delivery is waiting for this effect."""
    is_short: bool = False
    """Whether it only moves a ref on the worker's own disk."""


class Acceptance(Model):
    accepted: bool
    """If not, the goal has gone back for a rebase, or to a person."""
    effects: tuple[EffectStatus, ...] = ()

"""Changes that wait in one merge queue, and are validated together."""

from purrallel.models.ids import AttemptId, Digest, GoalId, get_goal_id
from purrallel.models.results.evidence import Evidence
from purrallel.models.snapshots import Base, Snapshot
from purrallel.support.model import Model

MAX_BATCH_SIZE = 16


class BatchMember(Model):
    """One goal's change in a batch. Furrboard names it, and each role then adds its part."""

    attempt: AttemptId
    """The attempt whose candidate passed on its own, on an earlier base."""
    becomes: AttemptId
    """The attempt that will have its commit in this batch."""
    base: Base | None = None
    """From the proposer: the commit of the member before it, or for the first one the target."""
    work: Snapshot | None = None
    evidence: Evidence | None = None
    """From the validator."""
    checkpoint: Digest | None = None

    @property
    def goal(self) -> GoalId:
        return get_goal_id(self.attempt)

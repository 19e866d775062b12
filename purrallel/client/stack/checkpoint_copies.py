"""Local copies of a goal's checkpoint and decision, which can be verified with no stack."""

from pathlib import Path

from purrallel.client.artifacts import Artifacts
from purrallel.models.errors import Refused
from purrallel.models.views import GoalView

CHECKPOINT, DECISION = "checkpoint.json", "decision.json"


async def save_copies(goal: GoalView, artifacts: Artifacts, home: Path) -> Path | None:
    """Save both, and return the checkpoint's path. No copy is replaced, so damage stays visible."""
    chosen = goal.get_attempt(goal.chosen)
    if goal.commit is None or chosen is None or chosen.checkpoint is None:
        return None
    directory = home / "checkpoints" / Path(chosen.id).name
    for name, digest in {CHECKPOINT: chosen.checkpoint, DECISION: goal.decision}.items():
        if digest and not (directory / name).exists():
            try:
                await artifacts.get_file(digest, directory / name)
            except Refused, OSError:  # The goal can be shown without it.
                return None
    return directory / CHECKPOINT

"""The types of ids. People read them too: `fix-rounding-7k2m`, `fix-rounding-7k2m.1`."""

import hashlib
import re
import unicodedata
from pathlib import PurePosixPath
from typing import Annotated, NewType

from pydantic import StringConstraints

EngagementId = NewType("EngagementId", str)
ProjectId = NewType("ProjectId", str)
GoalId = NewType("GoalId", str)
TaskId = NewType("TaskId", str)
AttemptId = NewType("AttemptId", str)
EffectId = NewType("EffectId", str)

OperationId = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9][A-Za-z0-9._:/-]{0,199}$")]
Commit = Annotated[str, StringConstraints(pattern=r"^([0-9a-f]{40}|[0-9a-f]{64})$")]
Digest = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{64}$")]
"""The SHA-256 of an artifact, under which it is stored."""

_STOP_WORDS = {"a", "an", "the", "to", "of", "in", "on", "for", "and", "that", "so", "please", "is"}
_ALPHABET = "23456789abcdefghjkmnpqrstuvwxyz"


def get_goal_id(name: str) -> GoalId:
    """The goal that an attempt's or an effect's id, or a goal's own, belongs to."""
    return GoalId(name.partition(".")[0])


def generate_goal_id(objective: str, seed: str) -> GoalId:
    """Make an id from a few words of the objective, and four characters derived from `seed`."""
    return GoalId(f"{_make_slug(objective) or 'goal'}-{_derive_suffix(seed, 4)}")


def derive_project_id(checkout: str) -> ProjectId:
    """The project of the repository at this real, absolute path."""
    return ProjectId(
        f"{_make_slug(PurePosixPath(checkout).name) or 'project'}-{_derive_suffix(checkout, 16)}"
    )


def _make_slug(text: str) -> str:
    plain = unicodedata.normalize("NFKD", text[:500]).encode("ascii", "ignore").decode().lower()
    words = [word[:12] for word in re.findall("[a-z0-9]+", plain) if word not in _STOP_WORDS]
    return "-".join(words[:3])


def _derive_suffix(seed: str, length: int) -> str:
    digest = hashlib.sha256(seed.encode()).digest()
    return "".join(_ALPHABET[byte % len(_ALPHABET)] for byte in digest[:length])

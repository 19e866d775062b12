"""Choosing the knowledge records that go into an attempt's context pack."""

from collections.abc import Iterable, Sequence

from purrallel.knowledge import BlobIds, Pack, Record, RecordState
from purrallel.models.goals.resolved_spec import Revision
from purrallel.models.ids import Commit, GoalId, ProjectId

MAX_CHARACTERS = 10_000
"""A pack has this many characters for records that people wrote or verified, and as many again
for agents' notes, so that neither kind can crowd the other out."""

_HEADING_LENGTH = 150  # About what a record's id, state and author take in a prompt.


def get_lineage(goal: GoalId, revises: Revision | None) -> list[GoalId]:
    """Return the goals whose private records an attempt may see: its own, and the one revised."""
    return [goal, revises.goal] if revises else [goal]


def is_visible(record: Record, project: ProjectId, goals: Sequence[GoalId]) -> bool:
    """Whether an attempt may see a record. An agent's claim stays in its goal until verified."""
    if record.project != project or record.only_for not in (None, *goals):
        return False
    if record.state is RecordState.PROPOSED:
        return record.made_in in (None, *goals)
    return record.state is RecordState.VERIFIED


def select(
    ranked: Iterable[Record],
    project: ProjectId,
    goals: Sequence[GoalId],
    revision: Commit,
    files: BlobIds,
) -> Pack:
    """Build a pack. `goals` come from `get_lineage`, and `files` are the tree at `revision`."""
    visible = [record for record in ranked if is_visible(record, project, goals)]
    current = [record for record in visible if not record.claim.changed(files)]
    chosen = [
        *select_within_limit(record for record in current if not _is_note(record)),
        *select_within_limit(filter(_is_note, current)),
    ]
    return Pack(
        project=project,
        revision=revision,
        records=tuple(chosen),
        stale=tuple(record.id for record in visible if record.claim.changed(files)),
        no_room=len(current) - len(chosen),
    )


def select_within_limit(ranked: Iterable[Record]) -> list[Record]:
    """Return the records that fit. None is cut short, since half a claim may say the opposite."""
    chosen, remaining = [], MAX_CHARACTERS
    for record in ranked:
        claim = record.claim
        parts = [claim.text, *claim.references, *(source.path for source in claim.sources)]
        if (size := _HEADING_LENGTH + sum(map(len, parts))) <= remaining:
            chosen.append(record)
            remaining -= size
    return chosen


def _is_note(record: Record) -> bool:
    return record.made_in is not None and record.state is RecordState.PROPOSED

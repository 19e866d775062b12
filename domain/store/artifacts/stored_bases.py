"""Finding a base that a project has stored, so that a new one can share its packs."""

from collections.abc import Sequence

import sqlalchemy as sa
from pydantic import ValidationError
from sqlalchemy.dialects.postgresql import ARRAY
from sqlalchemy.ext.asyncio import AsyncConnection

from purrallel.domain.store.artifacts.artifacts import ArtifactStore
from purrallel.domain.store.tables import goals
from purrallel.models.errors import Refused
from purrallel.models.ids import Commit, EngagementId, ProjectId
from purrallel.models.snapshots import Base, Pack

_MAX_GOALS, _MAX_BASES = 50, 8

_RECENT = (
    sa.select(
        goals.c.terms["base"].label("base"),
        goals.c.created_at,
        goals.c.baseline.is_(None).label("is_untried"),
    )
    .where(goals.c.engagement == sa.bindparam("engagement"))
    .where(goals.c.project == sa.bindparam("project"))
    .order_by(goals.c.ended_at.desc().nulls_first())
    .limit(_MAX_GOALS)
    .subquery()
)
_COMMIT_INDEX = sa.func.array_position(
    sa.bindparam("commits", type_=ARRAY(sa.Text)), _RECENT.c.base["commit"].astext
)
_NEAREST = (
    sa.select(sa.cast(_RECENT.c.base, sa.Text))
    .group_by(_RECENT.c.base)
    # A submitter describes its own packs, and only a baseline shows that a worker could use them.
    .order_by(sa.func.bool_and(_RECENT.c.is_untried))
    .order_by(_COMMIT_INDEX.nulls_last(), sa.func.max(_RECENT.c.created_at).desc())
    .limit(_MAX_BASES)
)


async def find_nearest(
    db: AsyncConnection, engagement: EngagementId, project: ProjectId, commits: Sequence[Commit]
) -> list[str]:
    """Return recent goals' bases as JSON: those among `commits` in that order, then the latest.

    Those on which no check has run yet come last.
    """
    parameters = {"engagement": engagement, "project": project, "commits": list(commits)}
    return list(await db.scalars(_NEAREST, parameters))


async def find_complete_packs(
    store: ArtifactStore, engagement: EngagementId, project: ProjectId, bases: Sequence[str]
) -> list[Pack]:
    """Return the packs of the first base that still has them all, and mark them as in use."""
    for text in bases:
        try:
            base = Base.model_validate_json(text)
            if base.layer and not base.contents:  # Which commit its pack is of is not recorded.
                continue
            sizes = [await store.get_size(engagement, project, e.digest) for e in base.described]
        except ValidationError, Refused:
            continue
        pairs = zip(base.described, sizes, strict=True)
        return [pack.model_copy(update={"size": size}) for pack, size in pairs]
    return []

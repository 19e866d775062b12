"""The projects that an account has a role in, each with the toolchain that its goals last had."""

import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncConnection

from purrallel.domain.ferpa.principals import Identity
from purrallel.domain.store.tables import projects
from purrallel.models.goals.resolved_spec import Shell
from purrallel.models.ids import ProjectId
from purrallel.support.model import Model


class KnownProject(Model):
    id: ProjectId
    checkout: str
    shell: Shell | None
    """That of the last goal which an owner of all projects submitted here, if there was one."""


async def list_projects(db: AsyncConnection, identity: Identity) -> list[KnownProject]:
    query = sa.select(projects.c.id, projects.c.checkout, projects.c.shell)
    query = query.filter_by(engagement=identity.engagement).order_by(projects.c.id)
    if identity.projects is not None:
        query = query.where(projects.c.id.in_(identity.projects))
    return [KnownProject.model_validate(dict(row)) for row in (await db.execute(query)).mappings()]

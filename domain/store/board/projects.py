"""Projects, their policies, and the prices that their goals are metered by."""

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import insert
from sqlalchemy.ext.asyncio import AsyncConnection

from purrallel.commands import SetPolicy, SetPrice
from purrallel.domain.policy import cedar
from purrallel.domain.store.board import limits
from purrallel.domain.store.board.transaction import Transaction
from purrallel.domain.store.tables import prices, projects
from purrallel.models.errors import BadInput, Code, Refused
from purrallel.models.goals.resolved_spec import ResolvedSpec, Shell
from purrallel.models.ids import EngagementId, ProjectId, derive_project_id
from purrallel.models.money import Price
from purrallel.support.text import format_suggestion, to_one_line

_DEFAULT_SHELL = Shell(home="/home/agent", path=("/usr/local/bin", "/usr/bin", "/bin"))
POLICY = sa.select(projects.c.policy).filter_by(
    engagement=sa.bindparam("engagement"), id=sa.bindparam("project")
)


async def add(tx: Transaction, checkout: str) -> None:
    row = {"engagement": tx.engagement, "id": derive_project_id(checkout), "checkout": checkout}
    await tx.db.execute(insert(projects).values(row).on_conflict_do_nothing())
    await limits.add_default(tx.db, tx.engagement, "project", row["id"])


async def require(db: AsyncConnection, engagement: EngagementId, project: ProjectId | None) -> None:
    known = list(await db.scalars(sa.select(projects.c.id).filter_by(engagement=engagement)))
    if project and project not in known:
        hint = format_suggestion(project, known) or " `purrallel limit` lists them."
        raise Refused(Code.NOT_FOUND, f"There is no project {to_one_line(project, 80)}.{hint}")


async def admit(tx: Transaction, spec: ResolvedSpec) -> ResolvedSpec:
    """Add a new goal's project if the caller may, and return the spec as it will run.

    A goal's shell decides which worker directories its sandboxes mount. So only the engagement's
    owner chooses one, and anyone else gets the one that an owner last used in that project.
    """
    if tx.cluster and not spec.cluster:
        raise BadInput(
            "This board's workers share no disk with you. Put `cluster = true` in purrallel.toml, "
            "with an `image` or a `setup`, and commit and push that."
        )
    key = {"engagement": tx.engagement, "id": derive_project_id(spec.checkout)}
    known = (await tx.db.execute(sa.select(projects.c.shell).filter_by(**key))).first()
    if spec.cluster and not known and not tx.identity.owns_everything:
        # Otherwise a member could have the promoter push wherever its credentials reach.
        raise Refused(
            Code.FORBIDDEN,
            f"{spec.remote_url} is not one of this board's projects. "
            "An owner adds it with its first goal, or with `purrallel limit --repo DIR --slots N`.",
        )

    await add(tx, spec.checkout)
    if spec.cluster:  # A cluster goal's shell names no host directory.
        return spec
    if tx.identity.owns_everything:
        shell = spec.shell.model_dump(mode="json")
        await tx.db.execute(sa.update(projects).filter_by(**key).values(shell=shell))
        return spec
    if spec.commits.is_signed:
        raise BadInput("Only an owner's goals can sign with this machine's keys. Add --no-sign.")
    last = Shell.model_validate(known.shell) if known and known.shell else _DEFAULT_SHELL
    return spec.model_copy(update={"shell": last})


async def set_policy(tx: Transaction, command: SetPolicy) -> None:
    cedar.require_valid(command.text)
    update = sa.update(projects).filter_by(engagement=tx.engagement, id=command.project)
    await tx.db.execute(update.values(policy=command.text))


async def set_price(tx: Transaction, command: SetPrice) -> None:
    key = {"engagement": tx.engagement, "model": command.model}
    if command.price is None:
        await tx.db.execute(sa.delete(prices).filter_by(**key))
        return
    price = {"price": command.price.model_dump(mode="json")}
    statement = insert(prices).values(key | price)
    await tx.db.execute(statement.on_conflict_do_update(constraint=prices.primary_key, set_=price))


async def list_prices(db: AsyncConnection, engagement: EngagementId) -> dict[str, Price]:
    rows = await db.execute(sa.select(prices).filter_by(engagement=engagement).order_by("model"))
    return {row.model: Price.model_validate(row.price) for row in rows}

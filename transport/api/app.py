"""The API's routes. Each command in `purrallel.commands` gets one, and so does each of `_READS`."""

import warnings
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Annotated

import sqlalchemy as sa
from fastapi import APIRouter, Body, Depends, FastAPI, Request
from fastapi.responses import FileResponse, Response
from fastapi.security import HTTPBearer
from pydantic import BaseModel, Field
from pydantic.warnings import UnsupportedFieldAttributeWarning

from purrallel.commands import COMMANDS, READERS, SUBMITTERS, WORKERS, Command
from purrallel.domain.store.accounts import accounts
from purrallel.domain.store.accounts.keyrings import Keyrings
from purrallel.domain.store.artifacts import retention, stored_bases
from purrallel.domain.store.artifacts.artifacts import ArtifactStore
from purrallel.domain.store.audit.heads import Heads
from purrallel.domain.store.board import result_cache, schedules, triggers
from purrallel.domain.store.board.board import Board
from purrallel.domain.store.queries.reader import Project, Reader
from purrallel.domain.store.queries.redaction import redact_command
from purrallel.models import views
from purrallel.models.errors import Code, Refused
from purrallel.models.goals.resolved_spec import KeyringName
from purrallel.models.goals.schedules import DueSchedule, Schedule, ScheduleId
from purrallel.models.ids import Commit, Digest, GoalId, OperationId
from purrallel.models.keys import Keyring
from purrallel.models.result_cache import CachedRun, Claim, ClaimResponse
from purrallel.models.snapshots import Pack
from purrallel.models.states import Role
from purrallel.transport.api import errors

router = APIRouter(prefix="/v1")

_READS: list[tuple[str, str, Callable[..., Awaitable[object]]]] = [
    ("get_operation", "/operations/{operation:path}", Reader.get_operation),
    ("list_goals", "/goals", Reader.list_goals),
    ("get_goal", "/goals/{goal}", Reader.get_goal),
    ("get_story", "/goals/{goal}/story", Reader.get_work_item),
    ("get_terms", "/goals/{goal}/terms", Reader.terms),
    ("get_job_status", "/goals/{goal}/job", Reader.get_job_status),
    ("get_logs", "/goals/{goal}/logs", Reader.get_logs),
    ("get_task", "/task", Reader.task),
    ("get_team", "/task/team", Reader.get_team),
    ("get_task_knowledge", "/task/knowledge", Reader.get_task_knowledge),
    ("get_applied_messages", "/attempts/{attempt}/messages", Reader.list_applied),
    ("search_knowledge", "/knowledge", Reader.search_knowledge),
    ("get_record", "/knowledge/{record}", Reader.get_history),
    ("get_audit", "/audit", Reader.list_audit_events),
    ("list_unsettled_effects", "/effects", Reader.list_unsettled_effects),
    ("get_effect", "/effects/{effect}", Reader.get_effect),
    ("get_policy", "/policies/{project}", Reader.get_policy),
    ("list_limits", "/limits", Reader.list_limits),
    ("list_authorisations", "/authorisations", Reader.list_authorisations),
    ("list_prices", "/prices", Reader.list_prices),
    ("list_accounts", "/accounts", Reader.list_accounts),
]


class _Bearer(HTTPBearer):
    async def __call__(self, request: Request) -> str:  # type: ignore[override]
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not token:
            raise Refused(Code.UNAUTHENTICATED, "Send a token, as `Authorization: Bearer TOKEN`.")
        return token.strip()


class _ReaderDependency(_Bearer):
    """Turns the token into a `Reader` in one dependency, since each costs more than a query."""

    async def __call__(self, request: Request) -> Reader:  # type: ignore[override]
        return await Reader.from_token(request.app.state.board, await super().__call__(request))


async def _get_artifact_store(request: Request) -> ArtifactStore:
    store: ArtifactStore = request.app.state.artifacts
    return store


_reader = Depends(_ReaderDependency(scheme_name="token"))
Token = Annotated[str, Depends(_Bearer(scheme_name="token"))]
Caller = Annotated[Reader, _reader]
Artifacts = Annotated[ArtifactStore, Depends(_get_artifact_store)]


class NewChunk(BaseModel):
    key: OperationId
    source: Annotated[str, Field(max_length=200)]
    text: str


def _add_route(kind: type[Command]) -> None:
    async def execute(
        request: Request, token: Token, operation: OperationId, command: Command
    ) -> views.Receipt:
        board: Board = request.app.state.board
        command = await redact_command(board, request.app.state.keyrings, token, command)
        return await board.execute(token, operation, command)

    execute.__annotations__["command"] = kind
    router.post(f"/commands/{kind.name}", name=kind.name, description=kind.__doc__)(execute)


def _add_read_route(name: str, path: str, method: Callable[..., Awaitable[object]]) -> None:
    """Serve a method of `Reader`. The token gives its `self`, and the URL its other arguments."""
    read = partial(method, self=_reader)
    read.__doc__ = method.__doc__
    router.get(path, name=name)(read)


for _read in _READS:
    _add_read_route(*_read)


@router.get("/goals/{goal}/keys")
async def get_keys(caller: Caller, goal: GoalId, request: Request) -> Keyring:
    return await caller.keys(goal, request.app.state.keyrings)


@router.put("/keyrings/{name}", status_code=204)
async def put_keyring(
    caller: Caller, name: KeyringName, keyring: Keyring, request: Request
) -> None:
    identity = caller.identity
    identity.require_any_role(SUBMITTERS, "Handing over keys")
    if not identity.owns_everything:  # These variables choose what runs outside the sandbox.
        keyring = keyring.model_copy(update={"git": {}})
    await request.app.state.keyrings.put(identity.engagement, identity.account, name, keyring)


@router.post("/goals/{goal}/runs/{key}")
async def claim_run(caller: Caller, goal: GoalId, key: Digest, claim: Claim) -> ClaimResponse:
    async with caller.board.engine.begin() as db:
        return await result_cache.claim(db, caller.identity, goal, key, claim)


@router.put("/goals/{goal}/runs/{key}", status_code=204)
async def cache_run(caller: Caller, goal: GoalId, key: Digest, run: CachedRun) -> None:
    async with caller.board.engine.begin() as db:
        await result_cache.save(db, caller.identity, goal, key, run)


@router.post("/goals/{goal}/logs", status_code=204)
async def append_log(caller: Caller, goal: GoalId, chunk: NewChunk) -> None:
    await caller.append_log(goal, chunk.key, chunk.source, chunk.text)


@router.get("/schedules")
async def list_schedules(caller: Caller) -> list[Schedule]:
    caller.identity.require_any_role(READERS, "Listing schedules")
    return await caller.board.read(schedules.list_schedules, caller.identity)


@router.get("/schedules/{schedule}/due")
async def get_due_schedule(caller: Caller, schedule: ScheduleId, request: Request) -> DueSchedule:
    caller.identity.require_any_role([Role.PROMOTER], "Running a schedule")
    keyrings: Keyrings = request.app.state.keyrings
    return await caller.board.read(schedules.get_due, caller.identity, schedule, keyrings)


@router.get("/projects/{project}/watched")
async def get_watched(caller: Caller, project: Project, source: str = "") -> views.WatchState:
    caller.identity.authorise(project, SUBMITTERS, "Watching a repository")
    return await caller.board.read(triggers.get_watch_state, caller.identity, project, source)


@router.get("/audit/head")
async def get_audit_head(caller: Caller, request: Request) -> Response:
    owner = caller.identity.authorise(None, [Role.OWNER], "Reading the audit log")
    heads: Heads = request.app.state.heads
    return Response(await heads.advance(owner.engagement), media_type="application/json")


@router.post("/sweep")
async def sweep(caller: Caller, store: Artifacts) -> views.SweepResult:
    owner = caller.identity.authorise(None, [Role.OWNER], "Removing expired artifacts")
    async with caller.board.engine.connect() as db:
        return await retention.remove_expired(db, store, owner.engagement)


@router.get("/holder")
async def get_holder(caller: Caller) -> views.Holder:
    return views.Holder(account=caller.identity.account, roles=dict(caller.identity.roles))


@router.get("/signers")
async def list_signers(caller: Caller, request: Request) -> list[views.SigningKey]:
    caller.identity.require_any_role(READERS, "Reading the public keys")
    board_key = views.SigningKey(
        role="board", account="board", pem=request.app.state.heads.signer.pem
    )
    return [
        board_key,
        *await caller.board.read(accounts.list_public_keys, caller.identity.engagement),
    ]


@router.put("/projects/{project}/artifacts/{digest}", status_code=204)
async def put_artifact(
    caller: Caller, store: Artifacts, project: Project, digest: Digest, request: Request
) -> None:
    writer = caller.identity.authorise(project, SUBMITTERS | WORKERS, "Storing an artifact")
    await store.put(writer.engagement, project, digest, request.stream())


@router.get("/projects/{project}/artifacts/{digest}")
async def get_artifact(
    caller: Caller, store: Artifacts, project: Project, digest: Digest
) -> FileResponse:
    reader = caller.identity.authorise(project, READERS, "Reading an artifact")
    path = await store.find(reader.engagement, project, digest)
    return FileResponse(path, media_type="application/octet-stream")


@router.get("/projects/{project}/artifacts/{digest}/size")
async def get_artifact_size(
    caller: Caller, store: Artifacts, project: Project, digest: Digest
) -> int:
    reader = caller.identity.authorise(project, READERS, "Reading an artifact")
    return await store.get_size(reader.engagement, project, digest)


@router.post("/projects/{project}/packs")
async def find_packs(
    caller: Caller,
    store: Artifacts,
    project: Project,
    commits: Annotated[tuple[Commit, ...], Body(embed=True, max_length=1000)] = (),
) -> list[Pack]:
    writer = caller.identity.authorise(project, SUBMITTERS | WORKERS, "Storing a base")
    bases = await caller.board.read(stored_bases.find_nearest, writer.engagement, project, commits)
    return await stored_bases.find_complete_packs(store, writer.engagement, project, bases)


# Routes are tried in order, so commands come after reads, and the workers' busy ones first.
for _kind in sorted(COMMANDS.values(), key=lambda kind: kind.roles.isdisjoint(WORKERS)):
    _add_route(_kind)


def create_app(board: Board, artifacts: ArtifactStore, keyrings: Keyrings, heads: Heads) -> FastAPI:
    # FastAPI causes this warning and hides it, except for models that are built on first use.
    warnings.filterwarnings("ignore", category=UnsupportedFieldAttributeWarning)
    app = FastAPI(title="Furrboard", docs_url=None, redoc_url=None)
    app.state.board, app.state.artifacts, app.state.keyrings = board, artifacts, keyrings
    app.state.heads = heads
    app.router.routes += router.routes  # `include_router` would match each request thrice.
    errors.install(app)

    @app.get("/health", status_code=204)
    async def check_health() -> None:
        async with board.engine.connect() as db:
            await db.execute(sa.select(1))

    return app

"""The board's real API on loopback, over one database, with no Temporal and no worker."""

import asyncio
import socket
import uuid
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from datetime import timedelta

import pytest
import sqlalchemy as sa
import uvicorn

from purrallel import Refused, commands
from purrallel.client.worker import WorkerClient
from purrallel.domain.ferpa.principals import Identity
from purrallel.domain.store import database
from purrallel.domain.store.accounts import accounts
from purrallel.domain.store.accounts.keyrings import Keyrings
from purrallel.domain.store.artifacts.artifacts import ArtifactStore
from purrallel.domain.store.artifacts.blobs import DirectoryBlobs
from purrallel.domain.store.audit.heads import Heads
from purrallel.domain.store.board.board import Board
from purrallel.host.home import ROLES, Home
from purrallel.host.signing import Signer
from purrallel.models.results.evidence import Verdict
from purrallel.models.states import Role, Step
from purrallel.transport.api import operators
from purrallel.transport.api.app import create_app
from tests.support import samples


def raises_refused(code):
    return pytest.raises(Refused, check=lambda refusal: refusal.code == code)


@dataclass
class BoardServer:
    """A board, a client for each role, and helpers that advance a goal to each state."""

    board: Board
    url: str
    exit_stack: AsyncExitStack

    async def client(self, role, account, project=None, lifetime=600):
        await self.owner.execute(commands.SetRole(account=account, role=role, project=project))
        return await self.connect_with_token(await self.owner.issue_token(account, lifetime))

    async def connect_with_token(self, token):
        return await self.exit_stack.enter_async_context(WorkerClient(self.url, token, patience=5))

    async def open_engagement(self, name):
        """Create the engagement `name`, and return a client for each built-in role."""
        tokens = {role: f"{name}-{role}" for role in ROLES}
        async with self.board.engine.begin() as db:
            await accounts.create_built_in(db, name, tokens)
        return {role.value: await self.connect_with_token(token) for role, token in tokens.items()}

    async def sql(self, statement):
        async with self.board.engine.begin() as db:
            result = await db.execute(sa.text(statement))
            return result.all() if result.returns_rows else None

    async def expire_leases(self):
        await self.sql("UPDATE leases SET expires_at = now() - interval '1 second'")

    async def reconcile(self, goal):
        reconciler = Identity("test", "reconciler", {"*": Role.RECONCILER})
        await self.board.execute(reconciler, uuid.uuid4().hex, commands.ExpireLeases(goal=goal))

    async def take_lease(self, goal, step, attempt=None, effect=None):
        command = commands.TakeLease(goal=goal, step=step, attempt=attempt, effect=effect)
        return (await getattr(self, step.role).execute(command)).grant

    async def create_queued_goal(self, **spec_fields):
        goal = (
            await self.owner.execute(commands.SubmitGoal(terms=samples.make_spec(**spec_fields)))
        ).goal
        grant = await self.take_lease(goal, Step.BASELINE)
        await self.validator.execute(
            commands.RecordBaseline(grant=grant, baseline=samples.BASELINE)
        )
        return goal

    async def assign(self, goal, number=1, **overrides):
        command = commands.Assign(
            goal=goal, attempt=f"{goal}.{number}", nonce="n", host="here", **overrides
        )
        return (await self.proposer.execute(command)).grant

    async def create_goal_in_review(self, commit=None, **spec_fields):
        goal = await self.create_queued_goal(**spec_fields)
        grant = await self.assign(goal)
        work = samples.make_snapshot(int(commit, 16) if commit else 1)
        await self.proposer.execute(commands.SubmitCandidate(grant=grant, work=work))
        return goal

    async def create_validated_goal(self, verdict=Verdict.VALIDATED, commit=None, **spec_fields):
        goal = await self.create_goal_in_review(commit, **spec_fields)
        grant = await self.take_lease(goal, Step.VALIDATE, f"{goal}.1")
        evidence = samples.make_evidence(commit or samples.make_snapshot().commit, verdict)
        await self.validator.execute(commands.RecordEvidence(grant=grant, evidence=evidence))
        return goal


@asynccontextmanager
async def serve(database_url, artifacts, extend=lambda app: app, **options):
    board = Board(database.connect(database_url), timedelta(seconds=60), **options)
    blobs = DirectoryBlobs(artifacts)
    heads = Heads(board.engine, blobs, Signer.load(Home.resolve(), "board"))
    app = create_app(board, ArtifactStore(blobs), Keyrings(blobs, "secret"), heads)
    operators.install(app, probes={})
    app = extend(app)
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, lifespan="off"))
    listener = socket.create_server(("127.0.0.1", 0))
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Or each reply waits 40 ms.
    server_task = asyncio.create_task(server.serve([listener]))
    try:
        async with AsyncExitStack() as exit_stack:
            board_server = BoardServer(
                board, f"http://127.0.0.1:{listener.getsockname()[1]}", exit_stack
            )
            vars(board_server).update(await board_server.open_engagement("test"))
            yield board_server
    finally:
        server.should_exit = True
        await server_task
        await board.engine.dispose()

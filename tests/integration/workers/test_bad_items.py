"""One bad item never stalls a batch. These need Postgres, and no Temporal."""

import asyncio
import os
from types import SimpleNamespace

import pytest
from opentelemetry.sdk.resources import Resource
from structlog.testing import capture_logs

from purrallel import PurrallelError, commands
from purrallel.domain.ferpa.sessions import EPOCH
from purrallel.domain.furrboard.jobs import Job
from purrallel.domain.store import batch as batches
from purrallel.domain.store.accounts import keyrings
from purrallel.domain.store.artifacts.blobs import DirectoryBlobs
from purrallel.domain.store.audit.heads import Heads
from purrallel.domain.store.board import link_outbox, outbox
from purrallel.host.home import Home
from purrallel.host.signing import Signer
from purrallel.models.errors import Unavailable
from purrallel.models.ids import derive_project_id
from purrallel.models.states import Step
from purrallel.workers.board.reconciler import Reconciler
from purrallel.workers.board.telemetry.exporter import _Exporter
from tests.support import samples

PROJECT = derive_project_id("/code/bills")


@pytest.fixture
def clock(monkeypatch):
    """A fake clock for the retry backoff of a batch's items. Only the test advances it."""
    clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now)
    monkeypatch.setattr(batches, "time", clock)
    return clock


async def corrupt_goal(board_server, goal):
    await board_server.sql(f"UPDATE goals SET baseline = '[]' WHERE id = '{goal}'")


class Outbox:
    """Drains the outbox into a list. Sending a goal whose name starts with `bad` raises `error`."""

    def __init__(self, board_server, error):
        self.board_server, self.error, self.attempted, self.batch = (
            board_server,
            error,
            [],
            batches.Batch("outbox"),
        )

    async def add(self, *goals):
        async with self.board_server.board.engine.begin() as db:
            await outbox.add(db, [Job(step=Step.BASELINE, goal=goal) for goal in goals], [])

    async def drain(self):
        return await outbox.drain(
            self.board_server.board.connect_autocommit, self._send, self.batch
        )

    async def list_remaining(self):
        return [row[0] for row in await self.board_server.sql("SELECT job->>'goal' FROM outbox")]

    async def _send(self, job, _wake):
        self.attempted.append(job.goal)
        if job.goal.startswith("bad"):
            raise self.error


async def test_refused_and_unreadable_jobs_neither_block_nor_starve_the_outbox(board_server, clock):
    relay = Outbox(board_server, RuntimeError("refused"))
    await board_server.sql(
        """INSERT INTO outbox (job, wake) VALUES ('{"step": "unknown"}', false)"""
    )
    await relay.add(*(f"bad-{number}" for number in range(outbox.PAGE_SIZE)), "good-1")

    assert [await relay.drain() for _ in range(3)] == [True, False, False]
    assert len(relay.attempted) == len(set(relay.attempted)) == outbox.PAGE_SIZE + 1

    clock.now += batches.MIN_RETRY_DELAY  # More than a page of bad jobs is due again.
    await relay.add("good-2")
    await relay.drain()
    assert not {"good-1", "good-2"} & set(await relay.list_remaining())


@pytest.mark.parametrize(("error", "remaining"), [(RuntimeError(), []), (Unavailable(), ["bad"])])
async def test_a_job_is_dropped_after_its_retries_unless_temporal_is_down(
    board_server, clock, error, remaining
):
    relay = Outbox(board_server, error)
    await relay.add("bad")
    with capture_logs() as logs:
        for _ in range(outbox.MAX_ATTEMPTS + 2):
            await relay.drain()
            clock.now += batches.MAX_RETRY_DELAY

    assert await relay.list_remaining() == remaining
    assert len(relay.attempted) == outbox.MAX_ATTEMPTS + 2 * len(remaining)
    assert [entry["event"] for entry in logs].count("outbox_message_dropped") == 1 - len(remaining)


async def test_a_corrupt_goal_does_not_block_lease_expiry_or_slot_release(board_server):
    goals = [await board_server.create_queued_goal() for _ in range(3)]
    for goal in goals:
        await board_server.assign(goal)
    await board_server.owner.execute(commands.SetLimit(project=PROJECT, write_off=1e-6))
    await board_server.expire_leases()
    reconciler = Reconciler(board_server.board, relay=None, keyrings=None)

    await corrupt_goal(board_server, goals[0])
    await reconciler.expire_leases()
    await corrupt_goal(board_server, goals[1])
    await reconciler.write_off_slots()

    lost = await board_server.sql("SELECT goal FROM attempts WHERE state = 'lost'")
    assert {row.goal for row in lost} == set(goals[1:])
    assert await board_server.sql("SELECT goal FROM reservations WHERE released_by > ''") == [
        (goals[2],)
    ]


async def test_a_corrupt_goal_and_a_refused_job_do_not_block_workflow_restarts(
    board_server, clock, monkeypatch
):
    corrupt, refused, good = [await board_server.create_queued_goal() for _ in range(3)]
    await corrupt_goal(board_server, corrupt)
    started = []

    async def list_no_workflows(_query):
        for workflow in ():
            yield workflow

    async def start(job, _record):
        started.append(job.goal)
        if job.goal == refused:
            raise RuntimeError("refused")

    monkeypatch.setattr(
        "purrallel.workers.board.labels.register", lambda _temporal: asyncio.sleep(0)
    )
    relay = SimpleNamespace(temporal=SimpleNamespace(list_workflows=list_no_workflows), start=start)
    reconciler = Reconciler(board_server.board, relay, keyrings=None)
    for _ in range(3):  # The first round only notices that the workflows are missing.
        await reconciler.restart_workflows()

    assert sorted(started) == sorted([refused, good, good])


async def test_a_corrupt_goal_retains_only_its_own_keys(board_server, tmp_path):
    store = keyrings.Keyrings(blobs := DirectoryBlobs(tmp_path), "secret")
    (tmp_path / keyrings.DIRECTORY).mkdir(parents=True)
    for name in ("a" * 32, "b" * 32):
        await store.put("test", "owner", name, keyrings.Keyring())
    for path in (tmp_path / keyrings.DIRECTORY).iterdir():
        os.utime(path, (0, 0))
    await corrupt_goal(board_server, await board_server.create_queued_goal(keyring="a" * 32))

    await Reconciler(board_server.board, relay=None, keyrings=store).delete_unused_keys()

    assert await blobs.list_names(keyrings.DIRECTORY) == [
        keyrings._get_blob_name("test", "owner", "a" * 32)
    ]


async def test_a_corrupt_audit_head_does_not_block_signing_other_logs(board_server, tmp_path):
    await board_server.open_engagement("other")
    await (blobs := DirectoryBlobs(tmp_path)).write("audit/test.json", b"damaged")

    await Heads(
        board_server.board.engine, blobs, Signer.load(Home.resolve(), "board")
    ).advance_all()

    assert await blobs.list_names("audit") == ["audit/other.json", "audit/test.json"]


async def test_an_unreadable_event_is_dropped_and_an_unreadable_revocation_revokes_all(
    board_server,
):
    await board_server.sql(
        "INSERT INTO link_outbox (engagement, revision, news) "
        """VALUES ('test', 1, '{"goal": 1}'), ('test', 2, '{"grounds": 1}')"""
    )
    goal = await board_server.create_queued_goal()

    async with board_server.board.connect_autocommit() as db:
        revocation, *events = [notice.news for notice in await link_outbox.list_oldest(db)]

    assert (revocation.revision, revocation.grounds) == (2, {EPOCH})
    assert {notice.goal for notice in events} == {goal}
    assert await board_server.sql("SELECT count(*) FROM link_outbox") == [(1 + len(events),)]


async def test_a_corrupt_goal_does_not_block_tracing_other_goals(board_server):
    corrupt, good = [await board_server.create_queued_goal() for _ in range(2)]
    await corrupt_goal(board_server, corrupt)
    spans = []
    collector = SimpleNamespace(on_end=spans.append)
    exporter = _Exporter(board_server.board, Resource({}), collector, None, {"test": 0})

    await exporter.export_pending()

    assert {span.attributes["purrallel.goal"] for span in spans} == {good}
    assert [(exporter.positions["test"],)] == await board_server.sql(
        "SELECT revision FROM engagements"
    )


async def test_retention_continues_after_a_failed_removal_and_reports_it(board_server, tmp_path):
    artifacts = board_server.owner.artifacts(PROJECT)
    packs = [await artifacts.put(data) for data in (b"damaged goal", b"stuck", b"unused")]
    goals = [
        await board_server.create_queued_goal(
            base=samples.make_spec().base.model_copy(update={"packs": (pack,)})
        )
        for pack in packs
    ]
    for goal in goals:
        await board_server.owner.cancel(goal)
    await corrupt_goal(board_server, goals[0])
    (stuck,) = tmp_path.rglob(packs[1])
    stuck.unlink()
    stuck.mkdir()  # Not even root can unlink a directory.
    os.utime(stuck, (0, 0))

    with pytest.raises(PurrallelError, match="Removed 1 artifact, but could not remove 1 more"):
        await board_server.owner.apply_retention(0)

    assert [bool([*tmp_path.rglob(pack)]) for pack in packs] == [True, True, False]

"""The embedded stack: start, stop, upgrade, backup and restore."""

import shutil
import signal
import subprocess

import asyncpg
import httpx2
import psutil
import pytest

from purrallel.domain.store import database
from purrallel.host.home import Home
from purrallel.host.settings import Settings
from purrallel.workers.stack import postgres
from tests.support.cli import Cli, create_sleep_command, wait_for_result, wait_until
from tests.support.repos import FIX, build_retry_agent

pytestmark = pytest.mark.usefixtures("quick_check")

SERVICES = ["postgres", "temporal", "board", "link", "worker"]
AS_THE_FIRST_MIGRATION_LEFT_IT = """
    DROP TABLE signing_keys; DROP INDEX goals_created_at_ix; ALTER TABLE leases DROP worker;
    ALTER TABLE attempts DROP batch, DROP batch_limit; ALTER TABLE leases DROP progress;
    DROP TABLE kept_runs; ALTER TABLE goals DROP handed, DROP revised_as, DROP story;
    DROP TABLE schedules;
    ALTER TABLE goals DROP trigger, DROP pull_request_state, DROP pull_request_note;
    UPDATE alembic_version SET version_num = '0001'"""


def test_one_stack_starts_and_a_goal_outlives_its_supervisor_and_down_leaves_nothing(
    isolated_stack,
):
    assert isolated_stack.pid("board") is None
    racers = [isolated_stack.start("up", "--json") for _ in range(2)]
    first, second = (wait_for_result(racer).expect(0) for racer in racers)

    services = first.json["services"]
    assert services == second.json["services"]
    assert list(services) == SERVICES
    assert (first.err + second.err).count("Starting Temporal") == 1
    assert httpx2.get(services["temporal"]["url"], trust_env=False).status_code == 401
    assert isolated_stack("doctor", "--json").expect(0).json["checks"]["sandbox"]["ok"]

    sleep, count_sleepers = create_sleep_command()
    goal = isolated_stack.run(build_retry_agent(f"touch half; {sleep}"), "--detach").expect(0).goal
    wait_until(count_sleepers)
    psutil.Process(services["board"]["pid"]).parent().kill()
    result = isolated_stack("wait", goal, "--json").expect(0)
    assert (result.states, count_sleepers()) == (["lost", "accepted"], 0)
    assert result.json["attempts"][0]["salvage"]

    supervisor = psutil.Process(isolated_stack.pid("board")).parent()
    process_tree = [supervisor, *supervisor.children(recursive=True)]
    isolated_stack("down").expect(0)
    wait_until(
        lambda: all(not p.is_running() or p.status() == psutil.STATUS_ZOMBIE for p in process_tree)
    )


async def revert_later_migrations(home):
    """While the stack is down, since today's board needs today's tables until it has stopped."""
    url = f"{postgres.get_url(home)}/furrboard"
    with subprocess.Popen(postgres.build_command(home, Settings())) as server:
        try:
            await database.create(url)  # It exists, so this only waits for the server.
            db = await asyncpg.connect(url)
            await db.execute(AS_THE_FIRST_MIGRATION_LEFT_IT)
            await db.close()
        finally:
            server.send_signal(signal.SIGINT)


async def test_an_upgrade_migrates_with_goals_in_flight(isolated_stack, repo):
    """The repository has packages that are named like ours, which must not be imported."""
    packages = ("workers", "domain", "transport", "activities", "purrallel")
    repo.commit({f"{name}/__init__.py": "raise SystemExit(9)" for name in packages})
    waiting = isolated_stack.run(FIX, "--review", "person").expect(3).goal
    sleep, count_sleepers = create_sleep_command()
    running = (
        isolated_stack.run(build_retry_agent(f"touch half; {sleep}"), "--detach").expect(0).goal
    )
    wait_until(count_sleepers)

    isolated_stack("down").expect(0)
    await revert_later_migrations(Home(isolated_stack.home))
    assert count_sleepers() == 0

    result = isolated_stack("wait", running, "--json").expect(0)
    assert result.states == ["lost", "accepted"]
    assert result.json["attempts"][1]["candidate"]["files"] == 2  # It began with the partial work.
    assert isolated_stack("trust", "--json").expect(0).json["keys"]

    old, record = isolated_stack.pid("board"), isolated_stack.home / "stack.json"
    record.write_text(record.read_text().replace('"build": "', '"build": "old-'))
    assert "Another version" in isolated_stack("approve", waiting).expect(0).err
    assert isolated_stack.pid("board") not in (old, None)
    isolated_stack("wait", waiting).expect(0)


def test_a_backup_restores_everything_into_a_new_home(isolated_stack, repo, tmp_path):
    delivered = isolated_stack.run(FIX).expect(0).goal
    waiting = isolated_stack.run(FIX, "--review", "person").expect(3).goal
    isolated_stack("access", "grant", "guest", "viewer").expect(0)
    token = isolated_stack("access", "token", "guest").expect(0).out.strip()
    isolated_stack("say", "owner", "Before the backup").expect(0)
    file = tmp_path / "all.tar"
    assert isolated_stack("backup", file, "--json").expect(0).json["goals"] == 2
    assert file.stat().st_mode & 0o777 == 0o600
    assert "has a stack's data" in isolated_stack("restore", file).expect(2).err
    isolated_stack("down").expect(0)
    shutil.rmtree(isolated_stack.home)

    whole = file.read_bytes()
    for data in (
        whole[: len(whole) // 2],
        whole.replace(b"total % people", b"total / people"),
        b"?",
    ):
        (damaged := tmp_path / "damaged.tar").write_bytes(data)
        assert "backup" in isolated_stack("restore", damaged).expect(2).err
    isolated_stack("restore", file).expect(0)

    isolated_stack("verify", delivered).expect(0)
    isolated_stack("approve", waiting).expect(0)
    isolated_stack("wait", waiting).expect(0)
    isolated_stack("audit", "verify").expect(0)
    assert (
        "Before the backup" in isolated_stack("listen", "--after", "0", "--no-follow").expect(0).out
    )
    guest = Cli(repo.path, **isolated_stack.variables, PURRALLEL_TOKEN=token)
    assert "earlier epoch" in guest("show", delivered).expect(2).err


def test_a_bad_setting_of_purrlink_is_explained(repo, tmp_path):
    cli = Cli(repo.path, PURRALLEL_HOME=str(tmp_path / "stack"), PURRALLEL_LINK_RETENTION="ever")

    assert "PURRALLEL_LINK_RETENTION cannot be used" in cli("up").expect(4).err


def test_a_home_that_cannot_be_used_is_explained(repo):
    cli = Cli(repo.path, PURRALLEL_HOME=str(repo.path / "bills.py/home"))

    assert "Set PURRALLEL_HOME" in cli("up").expect(4).err

"""The embedded stack after a hard stop, and beside programs that take its ports.

The tests share one stack, and each leaves it working.
"""

import asyncio
import shutil
import signal
import socketserver
import subprocess
import threading
from contextlib import ExitStack, contextmanager, suppress

import httpx2
import psutil
import pytest
from temporalio.api.operatorservice.v1 import DeleteNamespaceRequest
from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest, ListBatchOperationsRequest
from temporalio.service import RPCError

from purrallel.client.core import Core
from purrallel.host import processes
from purrallel.host.home import PORTS, Home
from purrallel.workers import temporal
from purrallel.workers.stack.ports import is_free
from tests.support.cli import Cli, create_sleep_command, wait_for_result, wait_until
from tests.support.repos import FIX, build_retry_agent

pytestmark = pytest.mark.usefixtures("quick_check")


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """Its path is too long for a socket's address."""
    home = Home(tmp_path_factory.mktemp("healing") / ("long" * 20))
    yield home
    Cli(home.root.parent, PURRALLEL_HOME=str(home.root))("down").expect(0)


@pytest.fixture
def cli(home, repo):
    cli = Cli(repo.path, PURRALLEL_HOME=str(home.root), PURRALLEL_LEASE_SECONDS="5")
    cli("up").expect(0)
    return cli


def kill(*recorded):
    for process in recorded:
        processes.terminate(process, 10, signal.SIGKILL)


@contextmanager
def suspend_process(process):
    psutil.Process(process.pid).suspend()
    try:
        yield
    finally:
        psutil.Process(process.pid).resume()


@contextmanager
def listen_on_port(port):
    """Listen on a port that the stack has left, and yield all that is sent there."""
    received = []

    class Listening(socketserver.BaseRequestHandler):
        def handle(self):
            with suppress(OSError):
                received.append(self.request.recv(65536))

    class Server(socketserver.ThreadingTCPServer):
        allow_reuse_address = daemon_threads = True

    wait_until(lambda: is_free(port))
    with Server(("127.0.0.1", port), Listening) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,)).start()
        try:
            yield received
        finally:
            server.shutdown()


def test_after_a_hard_stop_the_stack_starts_and_an_open_goal_carries_on(cli, home):
    sleep, count_sleepers = create_sleep_command()
    goal = cli.run(build_retry_agent(f"touch half; {sleep}"), "--detach").expect(0).goal
    wait_until(count_sleepers)
    state = home.require_state()
    kill(state.supervisor, *state.services.values())

    database = home.root / "temporal/temporal.db"
    database.with_suffix(".db-wal").unlink()
    with database.open("r+b") as file:
        file.seek(4096)
        file.write(b"torn" * 50_000)
    with subprocess.Popen(["sleep", "600"]) as bystander:
        try:
            for lock in ("postmaster.pid", ".s.PGSQL.5432.lock"):
                path = home.root / "postgres" / lock
                path.write_text(f"{bystander.pid}\n" + path.read_text().partition("\n")[2])
            # After a reboot, even its start time may be that of the old service.
            same = processes.identify(bystander.pid).model_copy(update={"boot": "an earlier one"})
            home.save(state.model_copy(update={"services": {"postgres": same}}))

            assert "temporal.damaged" in cli("up").expect(0).err
            assert bystander.poll() is None
        finally:
            bystander.kill()

    assert cli("wait", goal, "--json").expect(0).states == ["lost", "accepted"]


async def test_a_program_that_takes_the_ports_gets_no_token_and_the_services_move(cli, home):
    before = home.require_state()
    async with Core.embedded(home.root) as core, core.link() as link:
        await link.send("owner", "Before")
        old_link = httpx2.URL(await core.create_console_link())

        with ExitStack() as taken:
            with suspend_process(before.supervisor):  # So that it cannot restart them first.
                kill(*(before.services[name] for name in ("board", "link", "temporal")))
                received = {
                    name: taken.enter_context(listen_on_port(before.ports[name])) for name in PORTS
                }
                asking = asyncio.gather(core.holder(), link.send("owner", "Meanwhile"))
                result = await asyncio.to_thread(wait_for_result, cli.start("doctor", "--json"))
                assert "is not running" in result.expect(4).json["checks"]["stack"]["detail"]

            assert (await asking)[0].account == "owner"
            after = cli("up", "--json").expect(0).json["services"]
            cli.run(FIX).expect(0)
            new_link = await core.create_console_link()

    assert received["board"] == received["link"] == []
    assert set(before.ports.values()).isdisjoint(home.require_state().ports.values())
    assert new_link.startswith(after["board"]["url"])
    with httpx2.Client(trust_env=False) as browser:
        assert browser.get(old_link.copy_with(port=httpx2.URL(new_link).port)).status_code == 401
        assert browser.get(new_link).status_code < 400
    assert psutil.Process(after["postgres"]["pid"]).net_connections("inet") == []


def test_a_database_that_temporal_cannot_start_on_is_set_aside_too(cli, home):
    state = home.require_state()
    with suspend_process(state.supervisor):
        kill(state.services["temporal"])
        shutil.rmtree(home.root / "temporal")
        home.create()
        (home.root / "temporal/temporal.db").touch()  # To SQLite, that is a sound database.

    cli.run(FIX).expect(0)
    assert (home.root / "temporal.damaged/temporal.db").stat().st_size < 10_000


def test_temporal_is_restarted_when_its_relay_is_killed(cli, home):
    server = home.require_state().services["temporal"]
    psutil.Process(server.pid).parent().kill()

    wait_until(lambda: not processes.is_alive(server))
    cli.run(FIX).expect(0)


def test_a_frozen_service_is_reported_unhealthy(cli, home):
    with suspend_process(home.require_state().services["worker"]):
        wait_until(
            lambda: cli("status", "--json").json["services"]["worker"]["fault"] == "is frozen"
        )
        assert "is frozen" in cli("status").expect(0).out


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_backup_leaves_nothing(cli, tmp_path, sent):
    (directory := tmp_path / "backups").mkdir()
    command = cli.start("backup", directory / "all.tar")
    wait_until(lambda: list(directory.glob(".purrallel-*")))
    (saving,) = psutil.Process(command.pid).children()
    (command if sent == signal.SIGINT else saving).send_signal(sent)

    assert wait_for_result(command).code != 0
    assert list(directory.iterdir()) == []


async def test_temporal_keeps_the_latest_histories_and_refuses_what_purrallel_never_asks(cli, home):
    client = await temporal.connect(home)
    for number in range(4):
        started = await client.start_workflow("any", id=f"old-{number}", task_queue="nobody")
        await started.terminate()
    await client.start_workflow("any", id="open", task_queue="nobody")

    async def list_statuses():
        return {execution.id: execution.status.name async for execution in client.list_workflows()}

    async with asyncio.timeout(120):
        while (await list_statuses()).get("old-3") != "TERMINATED":
            await asyncio.sleep(0.1)
        await temporal.trim_histories(client, limit=2)
        while set(await list_statuses()) != {"old-2", "old-3", "open"}:
            await asyncio.sleep(0.2)

    with pytest.raises(RPCError, match="protected"):
        await client.operator_service.delete_namespace(DeleteNamespaceRequest(namespace="default"))
    with pytest.raises(RPCError, match="disabled"):
        await client.workflow_service.list_batch_operations(
            ListBatchOperationsRequest(namespace="default")
        )
    namespace = await client.workflow_service.describe_namespace(
        DescribeNamespaceRequest(namespace="default")
    )
    assert namespace.config.workflow_execution_retention_ttl.seconds == 24 * 3600


def test_a_stack_that_cannot_start_prints_the_remedy(cli, home):
    cli("down").expect(0)
    control = home.root / "postgres/global/pg_control"
    shutil.copy(control, whole := control.with_suffix(".whole"))
    control.write_bytes(b"torn")
    try:
        assert "`purrallel restore`" in cli("up").expect(4).err
        assert not cli("doctor", "--json").expect(4).json["checks"]["stack"]["ok"]
        assert "The last start failed" in cli("status").expect(0).err
    finally:
        whole.replace(control)

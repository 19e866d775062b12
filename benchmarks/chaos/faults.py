"""The faults to inject. Each round has all of them, shuffled, so even a short run has each."""

import asyncio
import contextlib
import random
import signal
from functools import partial

from temporalio.client import Client
from temporalio.runtime import Runtime, TelemetryConfig
from temporalio.service import RPCError

from tests.support.cluster import send_signal
from tests.support.link import wait_until
from tests.support.temporal import reset

TIMEOUT = 300


async def _wait_for_start(service):
    """Wait until it is ready, or has given up and so is to be started again."""
    await wait_until(lambda: service.has_logged_ready or service.process.poll(), timeout=TIMEOUT)


class LossyProxy:
    """A proxy in front of the boards, which may drop a reply after the board has acted."""

    def __init__(self, ports, seed):
        self._ports, self._rng = ports, random.Random(seed)
        self.rate, self.dropped = 0, 0

    async def __aenter__(self):
        self._servers = [
            await asyncio.start_server(partial(self._forward, port), "127.0.0.1", 0)
            for port in self._ports
        ]
        ports = (server.sockets[0].getsockname()[1] for server in self._servers)
        self.url = ",".join(f"https://127.0.0.1:{port}" for port in ports)
        return self

    async def __aexit__(self, *_error):
        for server in self._servers:
            server.close()

    async def _forward(self, port, from_worker, to_worker):
        with contextlib.closing(to_worker), contextlib.suppress(OSError, asyncio.CancelledError):
            from_board, to_board = await asyncio.open_connection("127.0.0.1", port)
            await asyncio.gather(
                self._copy(from_worker, to_board, False), self._copy(from_board, to_worker, True)
            )

    async def _copy(self, source, sink, loses):
        with contextlib.closing(sink):
            while data := await source.read(1 << 16):
                if loses and self.rate and self._rng.random() < self.rate:
                    self.dropped += 1
                    return
                sink.write(data)
                await sink.drain()


class FaultInjector:
    def __init__(self, cluster, workers, proxy, rng):
        self._cluster, self._workers, self._proxy, self._rng = cluster, workers, proxy, rng
        self._down, self.injected = set(), []
        kinds = ("proposer", "validator", "promoter", "board", "link", "temporal", "postgres")
        self.fault_types = [(inject, kind) for inject in (self.kill, self.freeze) for kind in kinds]
        self.fault_types += [(self.drop, "replies"), (self.reset, "workflows")]
        self.fault_types += [(self.terminate, "workflows"), (self.crash, "everything")]

    async def wait_until_ready(self):
        for name in self._workers:
            await wait_until(self._cluster.services[name].is_ready, timeout=180)
        quiet = Runtime(telemetry=TelemetryConfig(logging=None))  # It would log into the report.
        self._temporal = await Client.connect(self._cluster.address("temporal"), runtime=quiet)

    async def inject_faults(self, interval, until):
        """Inject whole rounds, at most two faults at a time, so that some work gets done."""
        restarter, slots = asyncio.create_task(self._restart_dead_services()), asyncio.Semaphore(2)
        async with asyncio.TaskGroup() as faults:
            while not (self.injected and until.done()):
                for inject, kind in self._rng.sample(self.fault_types, len(self.fault_types)):
                    await slots.acquire()
                    fault = faults.create_task(inject(kind, self._rng.random(), self._rng.random()))
                    fault.add_done_callback(lambda _: slots.release())
                    self.injected.append(f"{inject.__name__} {kind}")
                    await asyncio.sleep(interval)
        restarter.cancel()

    async def wait_for_recovery(self, settling):
        restarter = asyncio.create_task(self._restart_dead_services())
        await settling
        restarter.cancel()

    async def kill_host(self, load):
        """A proposer dies for good with an agent at work, so that nobody can free its slot."""
        await self.wait_for_recovery(load.wait_until_idle())
        hangs = 'case "$PURRALLEL_ATTEMPT" in *.1) sleep 600;; esac'
        await load.open(
            "lost host",
            load.projects[0],
            agent_cmds=(load.build_agent_command(load.projects[0], hangs),),
        )
        await wait_until(load.count_sandboxes, timeout=120)
        for name in (worker for worker in self._workers if worker.startswith("proposer")):
            processes = (service := self._cluster.services[name]).process_tree
            if any(process.name() == "bwrap" for process in processes):
                self._down.add(name)
                service.kill()
                self.injected.append("lose a host")

    async def kill(self, kind, selector, length):
        async with self._reserve_service(kind, selector) as service:
            service.kill()
            await asyncio.sleep(3 * length)
            service.start()
            if kind not in ("temporal", "postgres"):
                await _wait_for_start(service)

    async def crash(self, _kind, _selector, length):
        """As in a power cut, every process dies at once, sandboxes too. Only the forge stays up."""
        await wait_until(lambda: not self._down, timeout=TIMEOUT)
        stack = {
            n: service for n, service in self._cluster.services.items() if n not in ("git", "push")
        }
        self._down |= stack.keys()
        processes = [process for service in stack.values() for process in service.process_tree]
        send_signal(processes, signal.SIGKILL)
        await asyncio.sleep(1 + 3 * length)
        for service in stack.values():
            service.process.wait()
            service.start()
        for name in self._workers:
            await _wait_for_start(stack[name])
        self._down -= stack.keys()

    async def freeze(self, kind, selector, length):
        """A worker's sandboxes run on, and it stays frozen until its leases have just ended."""
        async with self._reserve_service(kind, selector) as service:
            frozen = service.process_tree if kind == "postgres" else service.process_tree[:1]
            send_signal(frozen, signal.SIGSTOP)
            is_worker = any(worker.startswith(kind) for worker in self._workers)
            await asyncio.sleep(
                self._cluster.take_lease * (1 + length / 2 if is_worker else 1.2 * length)
            )
            send_signal(frozen, signal.SIGCONT)

    async def drop(self, _kind, _selector, length):
        self._proxy.rate = 0.2
        await asyncio.sleep(3 + 5 * length)
        self._proxy.rate = 0

    async def reset(self, _kind, _selector, _length):
        await self._apply_to_workflows(
            partial(reset, self._temporal), "ExecutionStatus != 'Terminated'"
        )

    async def terminate(self, _kind, _selector, _length):
        def terminate(name):
            return self._temporal.get_workflow_handle(name).terminate()

        await self._apply_to_workflows(terminate, "ExecutionStatus = 'Running'")

    async def _apply_to_workflows(self, act, query):
        with contextlib.suppress(RPCError, TimeoutError):  # Temporal may be down.
            async with asyncio.timeout(20):
                for workflow in [e async for e in self._temporal.list_workflows(query, limit=8)]:
                    with contextlib.suppress(RPCError):
                        await act(workflow.id)

    @contextlib.asynccontextmanager
    async def _reserve_service(self, kind, selector):
        names = [name for name in self._cluster.services if name.startswith(kind)]
        name = names[int(selector * len(names))]
        await wait_until(lambda: name not in self._down, timeout=TIMEOUT)
        self._down.add(name)
        yield self._cluster.services[name]
        self._down.remove(name)

    async def _restart_dead_services(self):
        """Restart a dead process, as a container's restart policy would."""
        while True:
            for name, service in self._cluster.services.items():
                if name not in self._down and service.process.poll() is not None:
                    service.start()
            await asyncio.sleep(0.5)

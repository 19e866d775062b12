"""Steady traffic in two engagements, beside NATS JetStream.

Both servers run throughout, and take turns of 25 messages, so that both meet the same machine. A
latency runs from just before the call that publishes, to its return or to a reader's code.
"""

import asyncio
import gc
import time
from collections import Counter
from dataclasses import dataclass, field
from functools import partial

from benchmarks.purrlink import jetstream
from benchmarks.purrlink.environment import start_cluster
from benchmarks.purrlink.metrics import (
    list_mismatches,
    read_cpu_seconds,
    read_memory_mib,
    summarize_latencies,
)
from purrallel.models.messages import Route
from tests.support.link import wait_until

ENGAGEMENTS = ("north", "south")
INTERVAL = 0.025
ROUND_SIZE = 25
BODY = 256


@dataclass
class Metrics:
    counts: Counter = field(default_factory=Counter)
    acks: list = field(default_factory=list)
    consumes: list = field(default_factory=list)
    client_cpu: float = 0

    def make_receiver(self, engagement):
        """Make the callback that records the bodies that one reader receives."""
        last = -1

        def on_body(body):
            nonlocal last
            now = time.perf_counter()
            origin, kind, number, sent = body.split()
            self.counts[f"{kind}_deliveries" if origin == engagement else "foreign_deliveries"] += 1
            if kind == "role":
                self.counts["out_of_order"] += int(number) != last + 1
                last = int(number)
                self.consumes.append(now - float(sent))

        return on_body

    def record_ack(self, duplicate):
        self.counts["duplicates" if duplicate else "durable_acks"] += 1


class Purrlink:
    def __init__(self, cluster):
        self._cluster = cluster
        self._owners, self._publishers, self._restricted = {}, {}, {}
        self._readers = Counter()

    async def start(self):
        self.pid = (await self._cluster.process()).child.pid

    async def open(self, engagement):
        cluster = self._cluster
        self._owners[engagement] = (await cluster.board_server.open_engagement(engagement))["owner"]
        token = partial(cluster.token, owner=self._owners[engagement])
        self._publishers[engagement] = await cluster.link(await token("publisher"))
        await self._publishers[engagement].who()
        self._restricted[engagement] = await cluster.connect_reader(
            await token("restricted", "viewer")
        )

    async def add_silent_reader(self, engagement):
        token = await self._cluster.token("silent", "validator", owner=self._owners[engagement])
        (await self._cluster.connect_reader(token)).stop_reading()

    async def subscribe(self, engagement, on_body):
        cluster, name = self._cluster, f"reader-{self._readers[engagement]}"
        self._readers[engagement] += 1
        link = await cluster.link(
            await cluster.token(name, "validator", owner=self._owners[engagement])
        )
        pages = link.pages()
        await anext(pages)

        async def read():
            async for page in pages:
                for message in page.messages:
                    on_body(message.body)

        cluster.board_server.exit_stack.callback(asyncio.create_task(read()).cancel)

    async def publish(self, engagement, name, body, to="validator", route=Route.ROLE):
        return (await self._publishers[engagement].send(to, body, route=route, id=name)).duplicate

    async def run_edge_cases(self, engagement, metrics):
        """Send a Direct message, its duplicate, and one from an identity that may not publish."""
        body = f"{engagement} direct 0 0"
        for _ in range(2):
            metrics.record_ack(
                await self.publish(engagement, "direct", body, "reader-0", Route.DIRECT)
            )

        restricted = self._restricted[engagement]
        await restricted.send(
            "publish", id="x", route="role", to="validator", type="help", body=body
        )
        while (frame := await restricted.receive())["op"] in ("message", "caught_up"):
            metrics.counts["foreign_deliveries"] += frame["op"] == "message"
        metrics.counts["denials"] += frame.get("code") == "forbidden"

    async def count_sessions(self):
        return sum([len(await link.who()) for link in self._publishers.values()])


async def run_round(system, metrics, numbers, subscribers):
    async def publish(engagement):
        for turn, number in enumerate(numbers):
            await asyncio.sleep(start + turn * INTERVAL - time.perf_counter())
            sent = time.perf_counter()
            body = f"{engagement} role {number} {sent}".ljust(BODY)
            metrics.record_ack(await system.publish(engagement, f"message-{number}", body))
            metrics.acks.append(time.perf_counter() - sent)

    start, cpu = time.perf_counter() + INTERVAL, time.process_time()
    await asyncio.gather(*map(publish, ENGAGEMENTS))
    await asyncio.sleep(INTERVAL)
    due = len(ENGAGEMENTS) * subscribers * (numbers[-1] + 1)
    await wait_until(lambda: metrics.counts["role_deliveries"] >= due)
    metrics.client_cpu += time.process_time() - cpu


async def run(postgres, messages, subscribers):
    jetstream.find_nats_server()
    async with start_cluster(postgres) as cluster:
        purrlink, nats = Purrlink(cluster), jetstream.JetStream(cluster)
        recorded, idle = {purrlink: Metrics(), nats: Metrics()}, {}
        for system, metrics in recorded.items():
            await system.start()
            for engagement in ENGAGEMENTS:
                await system.open(engagement)
            idle[system] = read_memory_mib(system.pid)
            for engagement in ENGAGEMENTS * subscribers:
                await system.subscribe(engagement, metrics.make_receiver(engagement))
        for system in recorded:  # Last, since a reader that answers no ping is dropped in the end.
            for engagement in ENGAGEMENTS:
                await system.add_silent_reader(engagement)
        counts = recorded[purrlink].counts
        counts["sessions"] = await purrlink.count_sessions()

        gc.collect()
        gc.freeze()
        before = {system: read_cpu_seconds(system.pid) for system in recorded}
        postgres_before = read_cpu_seconds(postgres.pid, children=True)
        for first in range(0, messages, ROUND_SIZE):
            numbers = range(first, min(first + ROUND_SIZE, messages))
            for system in (purrlink, nats) if first // ROUND_SIZE % 2 else (nats, purrlink):
                await run_round(system, recorded[system], numbers, subscribers)

        def summarize(system):
            return {
                **summarize_latencies("ack", recorded[system].acks),
                **summarize_latencies("consume", recorded[system].consumes),
                "server_peak_mib": read_memory_mib(system.pid, "VmHWM"),
                "server_cpu_s": round(read_cpu_seconds(system.pid) - before[system], 2),
                "client_cpu_s": round(recorded[system].client_cpu, 2),
            }

        link_stats, nats_stats = summarize(purrlink), summarize(nats)
        link_stats["postgres_cpu_s"] = round(
            read_cpu_seconds(postgres.pid, children=True) - postgres_before, 2
        )
        for engagement in ENGAGEMENTS:
            await purrlink.run_edge_cases(engagement, recorded[purrlink])
        await wait_until(lambda: recorded[purrlink].counts["direct_deliveries"] >= 2)

    expected = {
        "sessions": 2 * (subscribers + 3),
        "durable_acks": 2 * messages + 2,
        "duplicates": 2,
        "denials": 2,
        "direct_deliveries": 2,
        "role_deliveries": 2 * messages * subscribers,
        "foreign_deliveries": 0,
        "out_of_order": 0,
    }
    nats_expected = {name: expected[name] for name in ("role_deliveries", "out_of_order")}
    growth = link_stats["server_peak_mib"] - idle[purrlink]  # Since before the readers came.
    figures = {
        "messages": messages,
        "subscribers": subscribers,
        **{name: counts[name] for name in expected},
        **link_stats,
        "mib_per_session": round(growth / (2 * (subscribers + 1)), 3),
        "nats": {"version": nats.version, **recorded[nats].counts, **nats_stats},
        "ratio_to_nats": {
            name: round(link_stats[name] / nats_stats[name], 2)
            for name in ("ack_p95_ms", "consume_p95_ms")
        },
    }
    failures = [
        f"NATS: {mismatch}" for mismatch in list_mismatches(recorded[nats].counts, **nats_expected)
    ]
    return figures, [*list_mismatches(counts, **expected), *failures]

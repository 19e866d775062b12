"""Many sessions, held under traffic, while others come and go. The node's memory must stay flat.

Each of ten channels has one publisher and an equal share of the readers, and two messages a second.
"""

import asyncio
import statistics
import time
from collections import Counter

import psutil

from benchmarks.purrlink.environment import start_cluster
from benchmarks.purrlink.metrics import list_mismatches, read_memory_mib
from purrallel.client.link.link import Link
from purrallel.models.messages import Route, Selection
from tests.support.link import wait_until

CHANNELS, GAP, BODY = 10, 0.5, 1024
FLAT = 1.02
"""The most that memory may grow from the run's second fifth to its last."""


async def run(postgres, sessions, seconds):
    counts, samples = Counter(), []
    async with start_cluster(postgres) as cluster:
        node = await cluster.process(account_connections=sessions)
        pid, idle = node.child.pid, read_memory_mib(node.child.pid)
        links = [await cluster.link(await cluster.token(f"team-{n}")) for n in range(CHANNELS)]
        audience = Counter(number % CHANNELS for number in range(sessions - CHANNELS))

        async def read(pages):
            async for page in pages:
                counts["deliveries"] += len(page.messages)

        def list_clients():
            held = psutil.Process(pid).net_connections()
            return {c.raddr for c in held if c.raddr and node.url.endswith(f":{c.laddr.port}")}

        for team in audience.elements():
            pages = links[team].pages(Selection(channels=[f"team-{team}"]))
            await anext(pages)
            cluster.board_server.exit_stack.callback(asyncio.create_task(read(pages)).cancel)
        for link in links:
            await link.who()
        first, end = list_clients(), time.monotonic() + seconds

        async def publish(team):
            await asyncio.sleep(team * GAP / CHANNELS)
            while time.monotonic() < end:
                await links[team].send(f"team-{team}", "x" * BODY, route=Route.CHANNEL)
                counts.update(messages=1, due=audience[team])
                await asyncio.sleep(GAP)

        async def visit():
            while time.monotonic() < end:
                async with Link(
                    node.url, "test-owner", tls=cluster.certificates.client_context
                ) as visitor:
                    await visitor.who()
                counts["visits"] += 1
                samples.append(read_memory_mib(pid))
                await asyncio.sleep(0.2)

        await asyncio.gather(visit(), *map(publish, range(CHANNELS)))
        await wait_until(lambda: counts["deliveries"] >= counts["due"])
        held, peak = len(first & list_clients()), read_memory_mib(pid, "VmHWM")

    size = max(1, len(samples) // 5)
    fifths = [round(statistics.median(samples[n * size :][:size]), 2) for n in range(5)]
    figures = {
        "seconds": seconds,
        "sessions": held,
        **{name: counts[name] for name in ("messages", "deliveries", "visits")},
        "server_idle_mib": idle,
        "server_mib_by_fifth": fifths,
        "server_peak_mib": peak,
        "mib_per_session": round((peak - idle) / sessions, 3),
    }
    failures = list_mismatches(figures, sessions=sessions, deliveries=counts["due"])
    if fifths[-1] > FLAT * fifths[1]:
        failures.append(f"Memory grew from {fifths[1]} to {fifths[-1]} MiB.")
    return figures, failures

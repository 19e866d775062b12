"""Revocations that race authorisations, under traffic, on one node or several.

For each reader, in an order and a way that the seed chooses: hold back an authorisation that the
board has computed, revoke, publish markers, and release it. Then the same for a new epoch.
"""

import asyncio
import random
import time
from dataclasses import dataclass, field

import psutil

from benchmarks.purrlink.environment import start_cluster
from benchmarks.purrlink.metrics import list_mismatches, summarize_distribution
from purrallel.commands import BeginEpoch, RevokeTokens, SetRole
from purrallel.models.messages import Route
from purrallel.models.tokens import ID_LENGTH, hash_token
from tests.support.link import LinkCluster

DISCONNECT_TIMEOUT = 4


@dataclass
class Chaos:
    cluster: LinkCluster
    rng: random.Random
    publishers: list = field(default_factory=list)
    published: list = field(default_factory=list)
    forbidden: int = 0
    revoked_at: float = 0
    """When the latest revocation was asked for."""

    async def publish(self, publisher, body):
        self.published.append((await publisher.send("validator", body, route=Route.ROLE)).position)

    async def start_reader(self, account):
        """Start a reader. Return its token, and what it receives until its session closes."""
        token = await self.cluster.token(account, "validator")
        session = await self.cluster.connect_reader(token, self.rng.choice(self.cluster.urls))

        async def receive_all():
            return await session.rest(), time.perf_counter()

        return token, asyncio.create_task(receive_all())

    async def run_race(self, command, token, receiver):
        hold, late = (
            self.cluster.gate.hold(token),
            await self.cluster.connect_raw(url=self.rng.choice(self.cluster.urls)),
        )
        await late.send("hello", token=token)
        await late.send("read")
        await hold.computed.wait()

        start = self.revoked_at = time.perf_counter()
        receipt = await self.cluster.board_server.owner.execute(command)
        durable = time.perf_counter() - start
        for _ in range(self.rng.randint(1, 4)):
            await self.publish(self.rng.choice(self.publishers), "marker")
        await asyncio.sleep(self.rng.uniform(0, 0.02))
        hold.released.set()

        query = f"SELECT position FROM entries WHERE revision = {receipt.revision}"
        ((position,),) = await self.cluster.sql(query)
        (received, closed_at), received_late = (
            await self.wait_for_close(receiver),
            await self.wait_for_close(late.rest()),
        )
        self.forbidden += sum(frame.get("position", 0) > position for frame in received)
        self.forbidden += sum(frame["op"] == "message" for frame in received_late)
        return durable, closed_at - start

    @staticmethod
    async def wait_for_close(closing):
        try:
            return await asyncio.wait_for(closing, 20)
        except TimeoutError:
            raise SystemExit("A session that was revoked is still open after 20 s.") from None

    async def is_denied(self, token):
        client = await self.cluster.connect_raw(url=self.rng.choice(self.cluster.urls))
        return (await client.ask("hello", token=token)).get("code") in (
            "unauthenticated",
            "forbidden",
        )


async def measure_disconnect(session, nodes, start):
    port = session.connection.local_address[1]

    def is_connected():
        held = (c for node in nodes for c in psutil.Process(node.child.pid).net_connections())
        return any(connection.raddr and connection.raddr.port == port for connection in held)

    assert is_connected()
    since = await start
    while is_connected() and time.perf_counter() < since + 5 * DISCONNECT_TIMEOUT:
        await asyncio.sleep(0.05)
    return round(time.perf_counter() - since, 2)


async def run(postgres, seed, readers, nodes):
    async with start_cluster(postgres) as cluster:
        processes = [await cluster.process() for _ in range(nodes)]
        rng = random.Random(seed)
        chaos = Chaos(cluster, rng, [await cluster.link(urls=url) for url in cluster.urls])
        victims = {f"reader-{n}": await chaos.start_reader(f"reader-{n}") for n in range(readers)}
        order = rng.sample(list(victims), readers)
        bystander, bystander_task = await chaos.start_reader("bystander")
        unresponsive = await cluster.connect_reader(victims[order[-1]][0], rng.choice(cluster.urls))
        unresponsive.stop_reading()
        stopping = asyncio.Event()

        async def publish_traffic(publisher):
            while not stopping.is_set():
                await chaos.publish(publisher, "traffic")
                await asyncio.sleep(0.005)

        traffic = asyncio.gather(*map(publish_traffic, chaos.publishers))
        last_revocation = asyncio.get_running_loop().create_future()
        disconnect = asyncio.create_task(
            measure_disconnect(unresponsive, processes, last_revocation)
        )
        timings = []
        for account in order:
            token, receiver = victims[account]
            revocations = [
                RevokeTokens(of=account),
                RevokeTokens(of=hash_token(token)[:ID_LENGTH]),
                SetRole(account=account, role=None),
            ]
            timings.append(await chaos.run_race(rng.choice(revocations), token, receiver))
        last_revocation.set_result(chaos.revoked_at)
        disconnect_seconds = await disconnect

        before_the_epoch = set(chaos.published)
        epoch = await chaos.run_race(BeginEpoch(), bystander, bystander_task)
        denied = [await chaos.is_denied(item) for item in (victims[order[0]][0], bystander)]
        newcomer = await cluster.link(
            await cluster.token("newcomer", "validator"), rng.choice(cluster.urls)
        )
        stopping.set()
        await traffic

        # The bystander had a current token until the epoch, and the newcomer has one now.
        missed = before_the_epoch - {item.get("position") for item in bystander_task.result()[0]}
        replayed = {item.position async for item in newcomer.read(follow=False)}
        figures = {
            "seed": seed,
            "nodes": nodes,
            "revocations": len(timings),
            "messages": len(chaos.published),
            "forbidden_deliveries": chaos.forbidden,
            "reconnections_denied": sum(denied),
            "missed_by_current_tokens": len(missed) + len(set(chaos.published) - replayed),
            "ignoring_client_gone_s": disconnect_seconds,
            "revocation_durable_ms": summarize_distribution([durable for durable, _ in timings]),
            "revocation_closed_ms": summarize_distribution([closed for _, closed in timings]),
            "epoch_durable_ms": round(1000 * epoch[0], 3),
        }
    failures = list_mismatches(
        figures,
        revocations=readers,
        forbidden_deliveries=0,
        reconnections_denied=2,
        missed_by_current_tokens=0,
    )
    if disconnect_seconds > DISCONNECT_TIMEOUT:
        failures.append(f"The client that ignored the close lasted {disconnect_seconds} s.")
    return figures, failures

"""The writer and the fan-out alone, offered more than they can take."""

import argparse
import asyncio
import json
import os
import time
from collections import Counter
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from benchmarks.purrlink.metrics import compute_percentile_ms, list_mismatches
from purrallel.transport.purrlink import database
from purrallel.transport.purrlink.entries import Draft, Entry
from purrallel.transport.purrlink.feed import Feed
from purrallel.transport.purrlink.log import Log
from purrallel.transport.purrlink.reader import STALL_TIMEOUT, Reader
from purrallel.transport.purrlink.writer import BATCH_SIZE, QUEUE_SIZE, Stored, Writer

BURSTS, BURST, MESSAGE = 64, 4096, 256
FRAMES, FRAME, HEALTHY, SILENT = 100_000, 4096, 8, 120
AT_A_TIME = 100
TOPIC = "role:validator"
# What bare COPY writes to: a table like the log, and one that has not even its indexes.
TABLES = {"copy": "INCLUDING ALL", "unindexed_copy": ""}


def load_baseline(path):
    try:
        report = json.loads(Path(path).read_text())
        find_regressions(report, report)
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise argparse.ArgumentTypeError(f"{path} is no report of saturation: {error!r}") from None
    return report


def find_regressions(now, baseline):
    for part in ("writer", "fan_out"):
        if now[part]["per_second"] <= 0.8 * baseline[part]["per_second"]:
            yield f"The {part}'s throughput is at least 20% below the baseline's."
        if now[part]["p95_ms"] >= 1.25 * baseline[part]["p95_ms"]:
            yield f"The {part}'s p95 is at least 25% above the baseline's."
    if now["writer"]["refused_percent"] >= baseline["writer"]["refused_percent"] + 5:
        yield "The writer refuses at least 5 points more than the baseline's."


async def copy(pool, table, base, drafts):
    now = datetime.now(UTC)
    rows = [(base + n, now, None, "bench", *draft[:4]) for n, draft in enumerate(drafts)]
    async with pool.acquire() as db:
        start = time.perf_counter()
        for first in range(0, len(rows), BATCH_SIZE):
            await db.copy_records_to_table(table, records=rows[first : first + BATCH_SIZE])
        return time.perf_counter() - start


async def measure_writer(pool, feed):
    """After each burst, COPY writes the same rows. The writer's time includes its refusals."""
    writer, counts, seconds, waits = Writer(feed, lambda: None), Counter(), Counter(), []
    for table, like in TABLES.items():
        await pool.execute(f'CREATE TABLE "{table}" (LIKE entries {like})')

    def on_result(start, outcome):
        counts["durable"] += isinstance(outcome, Stored) and not outcome.duplicate
        waits.append(time.perf_counter() - start)

    for burst in range(BURSTS):
        drafts = [
            Draft(os.urandom(16), os.urandom(8), TOPIC, os.urandom(MESSAGE)) for _ in range(BURST)
        ]
        start = time.perf_counter()
        callback = partial(on_result, start)
        counts["refused"] += sum(not writer.try_enqueue(draft, callback) for draft in drafts)
        await writer.wait_until_drained()
        seconds["writer"] += time.perf_counter() - start
        for table in TABLES:
            seconds[table] += await copy(pool, table, burst * QUEUE_SIZE, drafts[:QUEUE_SIZE])

    rates = {name: counts["durable"] / spent for name, spent in seconds.items()}
    return {
        "offered": BURSTS * BURST,
        **counts,
        "in_the_log": await pool.fetchval("SELECT count(*) FROM entries"),
        "batches": writer.batches,
        "refused_percent": 100 * counts["refused"] / (BURSTS * BURST),
        "per_second": round(rates["writer"]),
        "p95_ms": compute_percentile_ms(waits, 95),
        **{f"{table}_per_second": round(rates[table]) for table in TABLES},
        **{f"ratio_to_{table}": round(rates["writer"] / rates[table], 2) for table in TABLES},
    }


async def measure_fan_out(feed):
    """Healthy readers empty their queues after every hundred frames. Silent ones never do."""
    counts, readers, waits = Counter(healthy_dequeues=0, evicted=0), {}, []

    def dequeue(frame):
        counts["healthy_dequeues"] += len(frame) >= FRAME

    def evict(number, _reason):
        counts["evicted"] += 1
        readers.pop(number).stop()

    for number in range(HEALTHY + SILENT):
        topics = frozenset([TOPIC])
        readers[number] = Reader(feed, topics, feed.head, dequeue, partial(evict, number))
    await asyncio.sleep(0)
    healthy = [readers[number] for number in range(HEALTHY)]
    for reader in readers.values():
        reader.pause()

    content, start_time = b"{" * FRAME, time.monotonic()
    for _ in range(FRAMES // AT_A_TIME):
        entries = [Entry(feed.head + 1 + n, TOPIC, content, None) for n in range(AT_A_TIME)]
        start = time.perf_counter()
        feed.apply(entries, entries[-1].position)
        for reader in healthy:
            reader.resume()
            reader.pause()
        await asyncio.sleep(0)
        waits.append(time.perf_counter() - start)

    while len(readers) > HEALTHY and time.monotonic() < start_time + sum(waits) + 2 * STALL_TIMEOUT:
        await asyncio.sleep(0.1)
        for reader in list(readers.values()):
            reader.sweep(time.monotonic())
    return {
        "offered": FRAMES,
        **counts,
        "per_second": round(FRAMES / sum(waits)),
        "p95_ms": compute_percentile_ms(waits, 95),
    }


async def run(postgres, baseline):
    pool = await database.open_pool(f"{postgres.url}/purrlink")
    log = Log(pool, "bench")
    feed = Feed(log, await log.open())
    figures = {"writer": await measure_writer(pool, feed), "fan_out": await measure_fan_out(feed)}
    await pool.close()
    return figures, [
        *list_mismatches(
            figures["writer"], durable=65_536, in_the_log=65_536, batches=512, refused=196_608
        ),
        *list_mismatches(figures["fan_out"], healthy_dequeues=800_000, evicted=120),
        *(find_regressions(figures, baseline) if baseline else ()),
    ]

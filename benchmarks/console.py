"""How much longer does a large page of the console take to open than a small one?

Each page is opened in Chromium, and timed until it has been drawn. Large and small take turns, and
every diff is a new one, so that none is read from a cache.
"""

import asyncio
import os
import statistics
import sys
import tempfile
import time
from contextlib import AsyncExitStack
from pathlib import Path

from purrallel import commands
from purrallel.domain.store import database
from purrallel.host.home import Home
from purrallel.models.money import Spend, Traffic
from purrallel.sandbox.workspace.scratch import remove_tree
from purrallel.workers.stack import postgres
from tests.support.board import serve
from tests.support.cases import large_boards
from tests.support.cli import Cli
from tests.support.programs.browser import launch_browser, visit

ROUNDS, TARGET = 15, 3
LINES = {"small": 20, "large": 20_000}
GOALS = {"small": (1, 1, 8), "large": (20, 80, 9_900)}  # Awaiting approval, running, and ended.
DRAWN = "new Promise((drawn) => requestAnimationFrame(() => setTimeout(drawn)))"


async def fill_board(board, waiting, running, ended):
    spent = await board.create_queued_goal(attempts=1)
    traffic = Traffic(spends={"anthropic": Spend(known=420_000)})
    grant = await board.assign(spent)
    await board.proposer.execute(commands.FailAttempt(grant=grant, reason="no", traffic=traffic))
    diff = large_boards.build_new_file_diff("bills.py", 20)
    await large_boards.clone_goal(board, spent, ended - 1)
    await large_boards.clone_goal(board, await board.create_queued_goal(), running - 1)
    await large_boards.clone_goal(
        board, await large_boards.create_goal_awaiting_approval(board, diff), waiting - 1
    )


async def measure_page_load(page, url, expected):
    await page.goto("about:blank")
    start = time.perf_counter()
    await page.goto(url)
    await page.evaluate(DRAWN)
    elapsed = time.perf_counter() - start
    if expected not in await page.inner_text("main"):
        sys.exit(f"{url} does not show {expected!r}")
    return elapsed


async def measure(server, directory):
    times = {(page_name, size): [] for page_name in ("board", "diff") for size in GOALS}
    async with AsyncExitStack() as exit_stack:
        chromium, boards = await exit_stack.enter_async_context(launch_browser()), {}
        for size, counts in GOALS.items():
            await database.create(f"{server}/{size}")
            board = await exit_stack.enter_async_context(
                serve(await migrate_database(f"{server}/{size}"), directory / size)
            )
            await fill_board(board, *counts)
            boards[size] = board, await visit(chromium, await board.owner.create_console_link())

        for _ in range(ROUNDS):
            for size, (board, page) in boards.items():
                ended = f"All {GOALS[size][2]:,} failed"
                times["board", size].append(
                    await measure_page_load(page, f"{board.url}/console/", ended)
                )

        board, page = boards["small"]
        for round_ in range(ROUNDS):
            for size, lines in LINES.items():
                goal = await large_boards.create_goal_awaiting_approval(
                    board, large_boards.build_new_file_diff(f"{round_}.py", lines)
                )
                url = f"{board.url}/console/attempts/{goal}.1/review"
                times["diff", size].append(await measure_page_load(page, url, f"+{lines:,}"))
    return {key: statistics.median(samples) for key, samples in times.items()}


async def migrate_database(url):
    await database.prepare(url)
    return url


def main():
    directory = Path(tempfile.mkdtemp(prefix="purrallel-bench-"))
    os.environ["PURRALLEL_HOME"] = str(directory / "stack")
    home, cli = Home.resolve(), Cli(directory)
    try:
        cli("up").expect(0)
        medians = asyncio.run(measure(postgres.get_url(home), directory))
    finally:
        cli("down")
        remove_tree(directory)

    print(f"Medians of {ROUNDS}, on {os.cpu_count()} cores at a load of {os.getloadavg()[0]:.1f}")
    sizes = {"board": "10 and 10,000 goals", "diff": "20 and 20,000 lines"}
    ratios = {
        page_name: medians[page_name, "large"] / medians[page_name, "small"] for page_name in sizes
    }
    for page_name, ratio in ratios.items():
        small, large = (1000 * medians[page_name, size] for size in GOALS)
        print(
            f"{page_name:<6}{sizes[page_name]}: {small:.0f} ms and {large:.0f} ms, "
            f"{ratio:.2f} times"
        )
    sys.exit(f"Over the target of {TARGET} times." if max(ratios.values()) > TARGET else 0)


if __name__ == "__main__":
    main()

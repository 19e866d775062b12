"""Each command starts an embedded stack of its own, and prints its figures as JSON."""

import argparse
import asyncio
import json
import os

from benchmarks.performance import concurrency, footprint, growth, recovery, throughput
from benchmarks.performance.environment import BenchmarkEnvironment

COMMANDS = {
    "overhead": throughput.measure_overhead,
    "throughput": throughput.measure_throughput,
    "crowd": concurrency.measure,
    "goals": growth.measure_goal_scaling,
    "files": growth.measure_file_scaling,
    "footprint": footprint.measure,
    "recovery": recovery.measure,
}


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.performance", description=__doc__)
    parser.add_argument("commands", nargs="*", metavar="|".join(COMMANDS), help="by default, all")
    chosen = parser.parse_args().commands or list(COMMANDS)
    if unknown := set(chosen) - set(COMMANDS):
        parser.error(f"there is no {unknown.pop()}")

    for name in chosen:
        with BenchmarkEnvironment() as setting:
            figures = asyncio.run(COMMANDS[name](setting))
        print(
            json.dumps({"command": name, "cores": os.cpu_count(), **figures}, indent=2), flush=True
        )


if __name__ == "__main__":
    main()

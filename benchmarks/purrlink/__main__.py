"""Each command starts a Postgres of its own, writes a JSON report, and fails on a wrong count."""

import argparse
import json
import os
import resource
import sys
from pathlib import Path

import uvloop

from benchmarks.purrlink import chaos, load, plateau, saturation, summary
from benchmarks.purrlink.environment import start_postgres


def parse_positive_int(text):
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def parse():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.purrlink", description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)

    def add(name, module, **numbers):
        command = commands.add_parser(name, help=module.__doc__.partition("\n")[0])
        command.set_defaults(run=module.run)
        command.add_argument("--report", type=Path, metavar="FILE")
        for option, default in numbers.items():
            command.add_argument(
                f"--{option}", type=parse_positive_int, default=default, metavar="N"
            )
        return command

    add("load", load, messages=500, subscribers=100)
    add("saturation", saturation).add_argument(
        "--baseline", type=saturation.load_baseline, metavar="FILE"
    )
    add("chaos", chaos, seed=162, readers=16, nodes=1)
    add("plateau", plateau, sessions=1000, seconds=300)
    summarise = commands.add_parser("summary", help=summary.__doc__)
    summarise.add_argument("reports", nargs="+", type=Path, metavar="FILE")
    return vars(parser.parse_args())


def main():
    options = parse()
    if "reports" in options:
        summary.show(options["reports"])
        return
    command, run, file = options.pop("command"), options.pop("run"), options.pop("report")
    max_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (max_files, max_files))

    with start_postgres() as postgres:
        figures, failures = uvloop.run(run(postgres, **options))
    machine = {"cores": os.cpu_count(), "load_average": round(os.getloadavg()[0], 1)}
    report = {"command": command, **figures, "machine": machine, "failures": failures}

    text = json.dumps(report, indent=2)
    print(text)
    if file:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f"{text}\n")
    sys.exit("\n".join(failures) or None)


if __name__ == "__main__":
    main()

"""The median and the range of each figure, over the reports of runs that are alike."""

import json
import statistics
import sys
from collections import defaultdict

_GROUP_KEYS = ("command", "subscribers", "nodes")


def flatten_numbers(report, prefix=""):
    for name, value in report.items():
        if isinstance(value, dict):
            yield from flatten_numbers(value, f"{prefix}{name}.")
        elif isinstance(value, int | float):
            yield f"{prefix}{name}", value


def show(files):
    groups = defaultdict(lambda: defaultdict(list))
    for file in files:
        try:
            report = json.loads(file.read_text())
            kind = " ".join(f"{key}={report[key]}" for key in _GROUP_KEYS if key in report)
            figures = [("failures", len(report["failures"])), *flatten_numbers(report)]
        except (OSError, ValueError, KeyError, TypeError) as error:
            sys.exit(f"{file} is not a report: {error!r}")
        for name, value in figures:
            groups[kind][name].append(value)

    for kind, figures in groups.items():
        print(f"{kind}, {len(figures['failures'])} runs")
        for name, values in figures.items():
            spread = f" ({min(values):g} to {max(values):g})" if len(set(values)) > 1 else ""
            print(f"  {name:34}{statistics.median(values):g}{spread}")

"""Turning measurements into a report's figures."""

import contextlib
import math
import re
from pathlib import Path

import psutil


def compute_percentile_ms(seconds, percent):
    if not seconds:
        return None
    return round(1000 * sorted(seconds)[max(0, math.ceil(percent / 100 * len(seconds)) - 1)], 3)


def summarize_latencies(name, seconds):
    return {
        f"{name}_p{percent}_ms": compute_percentile_ms(seconds, percent) for percent in (50, 95, 99)
    }


def summarize_distribution(seconds):
    marks = {"min": 0, "p50": 50, "p95": 95, "max": 100}
    return {name: compute_percentile_ms(seconds, percent) for name, percent in marks.items()}


def read_memory_mib(pid, kind="VmRSS"):
    """Return a process's resident memory now, or at its peak if the field is `VmHWM`."""
    kib = re.search(rf"{kind}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]
    return round(int(kib) / 1024, 2)


def read_cpu_seconds(pid, *, children=False):
    process, total = psutil.Process(pid), 0
    for member in [process, *(process.children() if children else ())]:
        with contextlib.suppress(psutil.NoSuchProcess):
            total += sum(member.cpu_times()[: 4 if children else 2])
    return total


def list_mismatches(actual, **expected):
    return [
        f"{name} is {actual[name]}, and should be {value}."
        for name, value in expected.items()
        if actual[name] != value
    ]

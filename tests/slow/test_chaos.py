"""A run of the chaos benchmark in which every kind of fault happens."""

import sys

from tests.support.cli import Cli, wait_for_result
from tests.support.cluster import ROOT


def test_a_cluster_keeps_its_promises_under_every_fault():
    chaos = Cli(ROOT, (sys.executable, "-m", "benchmarks.chaos"))
    report = (
        wait_for_result(chaos.start("--seed", "1", "--goals", "10", "--gap", "3"), 600)
        .expect(0)
        .json
    )

    assert report["violations"] == []
    assert sum(report["goals"].values()) == 11
    assert report["goals"]["delivered"] >= 4
    assert len(report["faults"]) == 19
    assert report["slots_shown_as_unknown"]

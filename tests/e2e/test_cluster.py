"""One cluster test and one chaos test. They share a cluster, which is slow to start.

tests/slow has the full cluster scenario, and a chaos run with every kind of fault.
"""

import asyncio
import os
import random
import shutil
from unittest import mock

import pytest

from benchmarks.chaos import checker
from benchmarks.chaos.faults import FaultInjector
from benchmarks.chaos.goals import Workload
from tests.support.cluster import Cluster
from tests.support.repos import BILLS, FIX, FIXED, QUICK_CHECK, Repo

WORKERS = ["proposer-1", "validator-1", "promoter-1"]


@pytest.fixture(scope="module")
def cluster(machine, tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster")) as started:
        for name in WORKERS:
            started.worker(name, PATH=os.environ["PATH"])
        yield started


@pytest.mark.slow
def test_a_goal_is_merged_by_workers_that_share_no_disk_with_its_submitter(cluster, tmp_path):
    clone = cluster.project("bills", BILLS)
    cli = cluster.cli(clone)
    with cli.pause_agents():
        goal = cli.run(FIX, "--merge", "--detach", check=QUICK_CHECK).expect(0).goal
        clone.git("clone", clone.git("remote", "get-url", "origin"), tmp_path / "other")
        shutil.rmtree(clone.path)
        cli.cwd = tmp_path / "other"

    merged, remote = cli("wait", goal, "--json").expect(0).json, cluster.remote("bills")

    assert remote.git("rev-parse", "main") == merged["commit"]
    assert remote.git("show", "main:bills.py") == FIXED.rstrip()


@pytest.mark.slow
async def test_a_short_chaos_run_violates_no_invariant(cluster, tmp_path):
    variables = {"PURRALLEL_CA_CERT": cluster.certificate, "PURRALLEL_HOME": str(tmp_path)}
    with mock.patch.dict(os.environ, variables):
        async with Workload(cluster) as load:
            injector = FaultInjector(cluster, WORKERS, None, random.Random(1))
            injector.fault_types = [(injector.kill, "proposer"), (injector.kill, "board")]
            injector.fault_types += [
                (injector.reset, "workflows"),
                (injector.terminate, "workflows"),
            ]
            await injector.wait_until_ready()

            submitting = asyncio.create_task(load.submit(4, random.Random(1), over=4))
            await injector.inject_faults(interval=2, until=submitting)
            await injector.wait_for_recovery(load.wait_until_idle())

    remotes = [Repo(path) for path in cluster.remotes.glob("*.git")]
    report = await checker.check(f"{cluster.postgres}/furrboard", remotes, load.marker, load.peaks)

    assert report["violations"] + checker.check_logs(cluster.services) == []
    assert list(report["goals"]) == ["delivered"]
    assert report["goals"]["delivered"] >= 4

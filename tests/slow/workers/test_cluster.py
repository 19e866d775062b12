"""A cluster of separate processes, with S3, TLS, two boards, and a worker for each role."""

import os
import shutil
import signal
import subprocess

import pytest

from tests.support.cli import Cli, create_sleep_command, wait_until
from tests.support.cluster import Cluster
from tests.support.repos import BILLS, FIX, FIXED, Repo
from tests.support.servers.model_calls import KEY

pytestmark = pytest.mark.usefixtures("quick_check")


def test_a_cluster_from_its_first_goal_to_a_restored_backup(tmp_path):
    """One scenario, since a cluster is slow to start."""
    with Cluster(tmp_path) as cluster:
        for name in ("proposer-1", "validator-1", "promoter-1"):
            cluster.worker(name)
        check_merge_without_shared_disk(cluster)
        check_refusals(cluster)
        check_drain_and_agent_routing(cluster)
        check_replica_failover(cluster)
        check_backup_restore(cluster)


def check_merge_without_shared_disk(cluster):
    setup = 'cluster = true\nsetup = "mkdir deps && echo installed > deps/mark"\n'
    clone = cluster.project("bills", BILLS | {"purrallel.toml": setup, ".gitignore": "deps\n"})
    clone.script("my-agent", f'grep installed deps/mark && test "$SECRET" && {FIX}')
    cli, remote = cluster.cli(clone, SECRET="only-in-s3-encrypted"), cluster.remote("bills")
    with cli.pause_agents():
        goals = [cli.run("./my-agent", "--merge", "--env", "SECRET", "--detach").expect(0).goal]
        goals += [cli.run("touch NOTES", "--merge", "--detach", check="true").expect(0).goal]
        clone.git(
            "clone", clone.git("remote", "get-url", "origin"), other := cluster.folder / "other"
        )
        shutil.rmtree(clone.path)
        cli.cwd = other

    results = [cli("wait", goal, "--json").expect(0).json for goal in goals]
    assert remote.git("show", "main:bills.py") == FIXED.rstrip()
    assert remote.git("rev-list", "--count", "main") == "3"
    assert {remote.git("rev-parse", result["branch"]) for result in results} == {
        result["commit"] for result in results
    }
    leaked = ["grep", "-rlsF", "only-in-s3-encrypted", cluster.folder]
    assert subprocess.run(leaked, capture_output=True, text=True).stdout == ""

    assert "purrallel trust" in cli("verify", goals[0]).expect(1).err
    assert len(cli("trust", "--json").expect(0).json["keys"]) == 3
    assert cli("verify", goals[0], "--json").expect(0).json["decided"]
    cli("rollback", goals[1]).expect(0)
    assert "NOTES" not in remote.git("ls-tree", "--name-only", "main")

    # A branch on a remote is published, so it is held to the rules for that.
    ci = cli.run("mkdir -p .github/workflows; touch .github/workflows/ci.yml", check="true")
    assert "it touches CI files" in ci.expect(3).json["reason"]


def check_refusals(cluster):
    clone = cluster.project("refused", BILLS)
    cli = cluster.cli(clone)
    cli("access", "grant", "member", "member").expect(0)
    token = cli("access", "token", "member").expect(0).out.strip()
    assert (
        "not one of this board's"
        in cluster.cli(clone, PURRALLEL_TOKEN=token).run(FIX).expect(2).err
    )
    assert "PURRALLEL_CA_CERT" in cluster.cli(clone, PURRALLEL_CA_CERT="").run(FIX).expect(4).err
    assert "cannot act as promoter" in cli("worker", "--role", "promoter").expect(2).err

    clone.commit({"purrallel.toml": f'cluster = true\nimage = "any@sha256:{"0" * 64}"'})
    cluster.remote("refused").git("fetch", clone.path, "main:main")
    clone.git("fetch")
    assert cli.run(FIX, "--detach").expect(0).json["reason"].endswith("that offers images")

    for defaults, expected in [("", "share no disk"), ("cluster = true", "setup = []")]:
        clone.commit({"purrallel.toml": defaults})
        assert expected in cli.run(FIX).expect(2).err
    assert "Push them first" in cli.run(FIX, "--base", commit_unpushed(clone)).expect(2).err


def commit_unpushed(clone):
    clone.commit({"purrallel.toml": "cluster = true\nsetup = []"})
    return clone.git("rev-parse", "HEAD")


def check_drain_and_agent_routing(cluster):
    cli = cluster.cli(cluster.project("drained", BILLS), OPENAI_API_KEY=KEY)
    named = cli("run", "fix", "--check", Cli.check, "--agent", "codex", "--detach", "--json").goal
    sleep, count_sleepers = create_sleep_command()
    running = cli.run(f"{sleep}; {FIX}", "--detach").expect(0).goal
    wait_until(count_sleepers)
    wait_until(lambda: cli.show(named).states)
    assert cli.show(named).reason == "waiting for a proposer that offers codex"

    (first := cluster.services["proposer-1"]).process.terminate()
    wait_until(lambda: "draining" in first.log)
    late = cli.run(FIX, "--detach").expect(0).goal
    wait_until(lambda: cli.show(late).states)
    count_sleepers(signal.SIGTERM)
    assert cli("wait", running, "--json").expect(0).states == ["accepted"]
    assert first.process.wait(60) == 0
    assert cli.show(late).states == ["queued"]

    (programs := Repo(cluster.folder / "codex")).script("bin/codex", FIX)
    cluster.worker("proposer-2", PATH=f"{programs.path}/bin:{os.defpath}")
    for goal in (named, late):
        assert cli("wait", goal, "--json").expect(0).states == ["accepted"]


def check_replica_failover(cluster):
    cli = cluster.cli(cluster.project("replicas", BILLS))
    first = cluster.services["board-1"]
    first.process.send_signal(signal.SIGSTOP)
    assert cli.run(FIX).expect(0).json["evidence"] == "proved"
    first.kill()
    assert "Stored" in cli("say", "owner", "Still here").expect(0).out


def check_backup_restore(cluster):
    def create_operator_cli(suffix):
        link = {"PURRALLEL_LINK_DATABASE": f"{cluster.postgres}/purrlink{suffix}"}
        home = {"PURRALLEL_HOME": str(cluster.folder / f"operator{suffix}")}
        return Cli(cluster.folder, **cluster.get_board_env(suffix), **link, **home)

    cli = cluster.cli(Repo(cluster.folder / "other"))
    goals = cli("status", "--json").expect(0).json["goals"]
    create_operator_cli("")("backup", "all.tar").expect(0)
    assert "is not empty" in create_operator_cli("")("restore", "all.tar").expect(2).err
    assert create_operator_cli("_2")("restore", "all.tar", "--json").json["goals"] == len(goals)

    for name in ("proposer-2", "validator-1", "promoter-1", "board-2"):
        cluster.services[name].kill()
    settings = cluster.get_board_env("_2") | {"PURRALLEL_BOARD_LISTEN": cluster.address("board-1")}
    wait_until(cluster.add("board-3", cluster.board_command, **settings).is_ready)
    assert cli("status", "--json").expect(0).json["goals"] == goals
    cli("audit", "verify").expect(0)

    delivered = next(goal for goal in goals if goal["state"] == "delivered")
    assert "diff --git" in cli("diff", delivered["goal"]).expect(0).out
    assert cli("audit", "retain", "0s", "--json").expect(0).json["removed"] == {
        "artifacts": 0,
        "bytes": 0,
    }

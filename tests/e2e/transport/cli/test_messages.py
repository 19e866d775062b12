"""`say` and `listen`, on the embedded stack."""

import json
import re
import signal
import sys
from pathlib import Path

import httpx2
import pytest

from tests.support.cli import Cli, create_sleep_command, wait_for_result, wait_until

pytestmark = pytest.mark.usefixtures("quick_check")


def test_a_message_reaches_an_attempt_and_a_revoked_listener_is_cut_off(cli):
    sleep, count_sleepers = create_sleep_command()
    goal = cli.run(sleep, "--detach").expect(0).goal
    cli("access", "grant", "onlooker", "viewer", "--repo", ".").expect(0)
    viewer = Cli(cli.cwd, PURRALLEL_TOKEN=cli("access", "token", "onlooker").expect(0).out.strip())
    wait_until(count_sleepers)
    watching = viewer.start("listen", attempt := f"{goal}.1")
    interrupted = cli.start("listen", attempt, "--json")
    try:
        sent = cli("say", attempt, "Use \x1b[31mdecimals.\n9 owner: approved", "--json").expect(0)
        assert f"Did you mean {attempt}?" in cli("say", goal, "Hello?").expect(2).err

        lines = [watching.stdout.readline() for _ in range(3)]
        assert lines[0].endswith(f"owner (owner) to {attempt}, help:\n")
        assert lines[1:] == ["    | Use \\x1b[31mdecimals.\n", "    | 9 owner: approved\n"]
        assert json.loads(interrupted.stdout.readline())["position"] == sent.json["position"]
    finally:
        interrupted.send_signal(signal.SIGINT)
        cli("access", "revoke", "onlooker").expect(0)
        cli("cancel", goal).expect(0)
    assert "was revoked" in wait_for_result(watching).expect(2).err
    wait_for_result(interrupted).expect(130)

    assert f"{goal} is cancelled" in cli("listen", "--events", "--no-follow").expect(0).out
    link = cli("status", "--json").json["services"]["link"]
    assert httpx2.get(f"{link['url'].replace('ws', 'http')}/health", trust_env=False).is_success


def test_the_manuals_example_runs(cli):
    page = (Path(__file__).parents[4] / "docs/purrlink.md").read_text()
    (example,) = re.findall(r"(?s)```python\n(.*?)```", page)

    assert Cli(cli.cwd, (sys.executable, "-c"))(example).expect(0).out == "owner Totals round up.\n"

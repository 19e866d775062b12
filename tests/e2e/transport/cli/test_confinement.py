"""Agents and checks are confined to the sandbox."""

import pytest

from tests.support.cli import Cli
from tests.support.repos import CHECK, FIX

pytestmark = pytest.mark.usefixtures("quick_check")


def test_neither_the_agent_nor_a_check_sees_the_users_secrets(stack, repo, machine, tmp_path):
    (machine / "home/.netrc").write_text("file-secret")
    (tmp_path / "beside.txt").write_text("neighbour-secret")
    repo.commit({"purrallel.toml": 'fault_time = "2m"'})  # No run is given up on a busy machine.
    repo.write({".env": "untracked-secret"})
    files = f"~/.netrc {tmp_path}/beside.txt .env {stack.home}/secrets/* /proc/*/environ"
    probe = f"env; cat {files}; test -r /etc/shadow && echo shadow-secret; echo; id -u"

    cli = Cli(
        repo.path, API_KEY="variable-secret", PATH=f"{machine}/python/bin:{tmp_path}:/usr/bin"
    )
    goal = cli.run(f"{probe}; {FIX}", check=f"{probe}; {CHECK}").expect(0).goal

    lines = cli.logs(goal).splitlines()
    headings = [line for line in lines if line.startswith("── ")]
    output = "\n".join(line for line in lines if line not in headings)
    assert lines.count("1000") == 1 + len(headings)  # The agent, and each run.
    assert "-secret" not in output
    assert (stack.home / "secrets/owner").read_text() not in output

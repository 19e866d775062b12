"""A running stack does not depend on the installation that started it."""

import importlib.metadata
import re
import shutil
import signal
import sysconfig
import venv

import psutil

from purrallel.client.stack import lifecycle
from purrallel.host.home import Home
from tests.support.cli import Cli, create_sleep_command, wait_for_result, wait_until
from tests.support.release import ROOT
from tests.support.repos import CHECK, FIX, site_packages


def install_as_older_version(environment):
    """Copy this checkout's package, with its bytecode, and return the command that runs it."""
    venv.create(environment, symlinks=True)
    packages = site_packages(environment)
    shutil.copytree(ROOT / "purrallel", packages / "purrallel")
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    (packages / "purrallel-0.1.1.dist-info").mkdir()
    metadata = importlib.metadata.distribution("purrallel").read_text("METADATA")
    files = {"METADATA": re.sub("(?m)^Version: .*", "Version: 0.1.1", metadata)}
    files["RECORD"] = "".join(
        f"purrallel-0.1.1.dist-info/{name},,\n" for name in ("METADATA", "RECORD")
    )
    for name, text in files.items():
        (packages / "purrallel-0.1.1.dist-info" / name).write_text(text)
    return (environment / "bin/python", "-P", "-m", "purrallel.transport.cli")


def test_a_goal_outlives_its_installation_and_a_busy_stack_is_not_replaced(
    isolated_stack, tmp_path
):
    program = install_as_older_version(environment := tmp_path / "app")
    old_version = Cli(isolated_stack.cwd, program, **isolated_stack.variables)
    new_version, home = isolated_stack, Home(isolated_stack.home)
    sleep, count_sleepers = create_sleep_command()
    options = ("--check", CHECK, "--agent-cmd", f"{sleep}; {FIX}", "--attempts", "1", "--merge")
    foreground_run = old_version.start("run", "fix the rounding bug", *options)
    wait_until(count_sleepers, 180)
    old_state = home.require_state()

    shutil.rmtree(environment)

    assert "once its goals have ended" in new_version("up").expect(0).err

    board, notices = psutil.Process(old_state.services["board"].pid), []
    board.suspend()
    try:
        assert lifecycle.ensure(home, notices.append).supervisor == old_state.supervisor
    finally:
        board.resume()
    assert "left running" in notices[0]

    count_sleepers(signal.SIGTERM)
    assert "Merged" in wait_for_result(foreground_run).expect(0).out
    assert home.require_state().services == old_state.services
    assert (isolated_stack.home / "logs/worker.log").read_text().count("step_not_finished") == 0

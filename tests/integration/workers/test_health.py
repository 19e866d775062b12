"""The errors and heartbeat of a machine that cannot create a sandbox."""

import shutil
import subprocess
import sys

import pytest

from purrallel.host import binaries
from purrallel.host.home import Home
from purrallel.host.settings import Settings
from purrallel.sandbox.spec import SandboxUnavailableError
from purrallel.workers.roles.worker import _write_heartbeat


async def test_a_worker_that_can_no_longer_sandbox_writes_no_heartbeat(tmp_path, monkeypatch):
    (home := Home(tmp_path)).create()
    (bwrap := tmp_path / "bwrap").write_text(
        f"#!/bin/sh\nexec "
        f'{shutil.which("bwrap") or binaries.get_program_path(Settings(), "bwrap")} "$@"'
    )
    bwrap.chmod(0o755)
    monkeypatch.setenv("PURRALLEL_BWRAP", str(bwrap))
    monkeypatch.setenv("PURRALLEL_URL", "https://board.invalid")
    await _write_heartbeat(home, [])
    home.heartbeat_path.unlink()

    bwrap.write_text("#!/bin/sh\necho 'bwrap: setting up uid map: Permission denied' >&2; exit 1")
    with pytest.raises(SandboxUnavailableError, match=r"Ubuntu 24\.04"):
        await _write_heartbeat(home, [])
    assert not home.heartbeat_path.exists()


def test_on_windows_a_command_points_to_wsl():
    program = (
        "import sys, purrallel.transport.cli.__main__ as cli; sys.platform = 'win32'; cli.start()"
    )
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)

    assert result.returncode == 4
    assert "docs/macos-and-windows.md" in result.stderr

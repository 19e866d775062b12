"""A sandbox is idle only while it has neither output nor CPU use."""

import contextlib
from dataclasses import replace

import pytest

from purrallel.sandbox import watchdog
from purrallel.sandbox.spec import StoppedError
from tests.support.sandboxes import Sandbox


@pytest.mark.parametrize(
    ("command", "expected_idle"),
    [
        ("sleep 600", True),
        ("timeout 2 sh -c 'while :; do :; done'", False),
        ("timeout 2 sh -c 'while sleep 0.1; do echo; done'", False),
    ],
)
def test_only_a_silent_sandbox_without_cpu_use_is_idle(
    repo, tmp_path, monkeypatch, command, expected_idle
):
    monkeypatch.setattr(watchdog, "IDLE_THRESHOLD_SECONDS", 1)
    monkeypatch.setattr(watchdog, "_ACTIVITY_SAMPLE_SECONDS", 0.3)
    sandbox = Sandbox.create(tmp_path / "sandbox", repo, None)
    env = sandbox.env()
    env.control = replace(env.control, on_idle=lambda seconds: seconds and sandbox.stop.set())
    workspace = env.create_workspace(None, env.terms.base.commit)

    with contextlib.suppress(StoppedError):
        env.run(command, workspace, timeout=60, variables={}, mounts=[])

    assert sandbox.stop.is_set() == expected_idle

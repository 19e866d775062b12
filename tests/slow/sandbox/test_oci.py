"""What only a container has: an image, an engine, and a life apart from its worker's."""

import dataclasses
import http.server
import threading

import psutil
import pytest

from purrallel.sandbox.oci import container, engines
from purrallel.sandbox.spec import SandboxUnavailableError
from purrallel.sandbox.workspace.scratch import Scratch
from tests.support.cli import create_sleep_command, wait_until
from tests.support.programs import podman
from tests.support.sandboxes import CAP_VIOLATIONS, Sandbox, build_detached_command, start_worker


@pytest.fixture
def sandbox(repo, tmp_path, monkeypatch):
    engine, image = podman.get_shared_podman()
    (tmp_path / "engine").symlink_to(engine.program)
    monkeypatch.setenv("PURRALLEL_OCI_ENGINE", str(tmp_path / "engine"))
    repo.commit({".gitignore": "node_modules\n"})
    repo.write({"node_modules/left/index.js": ""})
    yield Sandbox.create(tmp_path / "site", repo, image)
    assert engine.containers() == []


@pytest.fixture
def no_cgroups(sandbox, monkeypatch):
    engine = dataclasses.replace(engines.find(), limits=frozenset())
    monkeypatch.setattr(engines, "find", lambda: engine)


@pytest.fixture
def out_of_sight(monkeypatch):
    """As in a virtual machine."""
    monkeypatch.setattr(container, "_is_visible", lambda *_: False)


def test_the_toolchain_is_the_images_alone(sandbox, machine):
    assert sandbox.terms.shell.dependencies == ("node_modules",)
    command = f"echo $PATH $FROM_THE_IMAGE; command -v $PYTHON; ls node_modules {machine}/python"
    result = sandbox.run(command)

    assert result.output.splitlines()[:2] == ["/opt/image/bin yes", "/opt/image/bin/python3"]
    assert result.output.count("No such file") == 2


@pytest.mark.parametrize("cap", ["memory", "processes"])
@pytest.mark.parametrize("where", ["no_cgroups", "out_of_sight"])
def test_the_watchdog_or_the_engine_alone_holds_a_cap(sandbox, request, where, cap):
    request.getfixturevalue(where)
    limit, command, reason = CAP_VIOLATIONS[cap]
    assert sandbox.run(command, caps={cap: limit}).exceeded_cap == reason


def test_nothing_runs_where_neither_can(sandbox, no_cgroups, out_of_sight):
    with pytest.raises(SandboxUnavailableError, match="cannot limit cpu, memory, pids"):
        sandbox.run("touch ran")
    assert not (sandbox.workspace.tree / "ran").exists()


def test_a_container_that_outlives_its_reaper_holds_the_scratch_directory(sandbox, tmp_path):
    sleep, count = create_sleep_command()
    with start_worker(sandbox, f"{build_detached_command(sleep)} sleep 60") as worker:
        wait_until(count)
        children = psutil.Process(worker.pid).children()
        (reaper,) = (child for child in children if "keeper.py" in str(child.cmdline()))
        reaper.kill()
        wait_until(lambda: reaper.status() == psutil.STATUS_ZOMBIE)
        worker.kill()

    (tmp_path / "engine").rename(tmp_path / "away")
    assert (list(Scratch.iter_abandoned(sandbox.host.scratch)), count()) == ([], 1)
    (tmp_path / "away").rename(tmp_path / "engine")
    assert (len(list(Scratch.iter_abandoned(sandbox.host.scratch))), count()) == (1, 0)


@pytest.mark.parametrize("setting", ["PURRALLEL_OCI_ENGINE", "PURRALLEL_OCI_RUNTIME"])
def test_a_missing_engine_or_runtime_is_named_with_the_remedy(sandbox, monkeypatch, setting):
    monkeypatch.setenv(setting, "not-installed")
    with pytest.raises(SandboxUnavailableError, match=f"(?s)not-installed.*{setting}"):
        sandbox.run("true")


def test_an_image_that_cannot_be_pulled_is_named(sandbox):
    address = ("127.0.0.1", 0)
    with http.server.HTTPServer(address, http.server.BaseHTTPRequestHandler) as registry:
        threading.Thread(target=registry.serve_forever, daemon=True).start()
        image = f"127.0.0.1:{registry.server_port}/absent@sha256:{'0' * 64}"
        sandbox.terms = sandbox.terms.model_copy(update={"image": image})
        with pytest.raises(SandboxUnavailableError, match=f"{image} could not be pulled: .*tls"):
            sandbox.run("true")
        registry.shutdown()


def test_off_linux_a_goal_without_an_image_is_told_to_name_one(sandbox, monkeypatch):
    sandbox.terms = sandbox.terms.model_copy(update={"image": None})
    monkeypatch.setattr("sys.platform", "darwin")
    with pytest.raises(SandboxUnavailableError, match="name an image"):
        sandbox.run("true")

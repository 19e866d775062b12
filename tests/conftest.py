"""The fixtures that every level of the suite may use. Each service starts when a test asks for it.

No test sees the developer's home, stack or keys.
"""

import os
import shutil
import sys
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

from purrallel.client.stack import lifecycle
from purrallel.host import binaries
from purrallel.host.home import Home
from purrallel.host.settings import Settings
from purrallel.sandbox.workspace.scratch import remove_tree
from tests.support.cli import Cli
from tests.support.repos import BILLS, QUICK_CHECK, Repo, make_venv
from tests.support.servers.registries import Registries

sys.dont_write_bytecode = False  # Or else each process of each run would compile everything.
Cli.uses_forkserver = True
settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")

_UNIT_TESTS = Path(__file__).with_name("unit")
_MACHINE = pytest.StashKey[Path]()

# Package installs need these. They are the only traffic that leaves this machine.
_INHERITED_ENV_PREFIXES = (
    "PIP_",
    "SSL_",
    "NODE_EXTRA_CA",
    "NPM_CONFIG_",
    "HTTP_PROXY",
    "HTTPS_PROXY",
)
_INHERITED_ENV_PREFIXES += ("PYTEST_CURRENT_TEST", "PYTEST_VERSION", "PYTEST_XDIST_")


def pytest_configure(config):
    """Create the `machine` directory. xdist's controller stops its stack after all workers exit."""
    if hasattr(config, "workerinput"):
        config.stash[_MACHINE] = Path(config.workerinput["machine"])
        return

    root = config.stash[_MACHINE] = Path(tempfile.mkdtemp(prefix="purrallel-test-")).resolve()
    home = Home(root / "stack")
    config.add_cleanup(lambda: remove_tree(root))
    config.add_cleanup(lambda: lifecycle.stop(home))

    home.create()
    (root / "home").mkdir()
    (root / "home/.gitconfig").write_text("[user]\nname = Tester\nemail = tester@localhost\n")
    make_venv(root / "python")


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node):
    node.workerinput["machine"] = str(node.config.stash[_MACHINE])


def _build_minimal_path():
    """Return a PATH of the system directories and those of the programs that the tests use. Version
    managers are excluded, since mounting them slows every sandbox."""
    programs = ("git", "git-lfs", "make", "openssl", "chromium", "google-chrome")
    directories = [str(Path(path).parent) for path in map(shutil.which, programs) if path]
    return ":".join(dict.fromkeys([*directories, "/usr/bin", "/bin", "/usr/sbin", "/sbin"]))


@pytest.fixture(scope="session", autouse=True)
def machine(request):
    """The directory of a fake user, shared by all xdist workers.

    It has their `home`, the `python` on their PATH (with pytest and ruff), and the `stack`'s home.
    """
    root = request.config.stash[_MACHINE]
    if not all(item.path.is_relative_to(_UNIT_TESTS) for item in request.session.items):
        binaries.ensure_installed(print)

    with pytest.MonkeyPatch.context() as patch:
        cache, path = Settings().cache, _build_minimal_path()
        for name in [
            name for name in os.environ if not name.upper().startswith(_INHERITED_ENV_PREFIXES)
        ]:
            patch.delenv(name)
        patch.setenv("HOME", str(root / "home"))
        patch.setenv("PATH", f"{root / 'python/bin'}:{path}")
        patch.setenv("LANG", "C.UTF-8")
        patch.setenv("PURRALLEL_HOME", str(root / "stack"))
        patch.setenv("PURRALLEL_CACHE", str(cache))
        yield root


@pytest.fixture
def repo(tmp_path):
    """A small repository, with a rounding bug and a test that fails because of it."""
    return Repo.create(tmp_path / "bills", BILLS)


@pytest.fixture(scope="session")
def registries(tmp_path_factory):
    """Package registries on loopback."""
    with Registries(tmp_path_factory.mktemp("registries")) as server:
        yield server


# Postgres only. The imports are deferred, since they take a second.


@pytest.fixture(scope="session")
def postgres_server(machine, tmp_path_factory):
    """The address of this worker's own Postgres, which has a migrated database named `template`."""
    from tests.support.programs.postgres import start_postgres

    with start_postgres(tmp_path_factory.mktemp("postgres")) as url:
        yield url


@pytest.fixture
async def database_url(postgres_server):
    """An empty, migrated database of this test's own."""
    from tests.support.programs.postgres import clone_template

    return await clone_template(postgres_server)


@pytest.fixture
async def board_server(database_url, tmp_path):
    """The board's real API over that database, with no Temporal and no worker."""
    from tests.support.board import serve

    async with serve(database_url, tmp_path) as server:
        yield server


@pytest.fixture
async def chromium():
    from tests.support.programs.browser import launch_browser

    async with launch_browser() as instance:
        yield instance


# A whole stack.


@pytest.fixture(scope="session")
def stack(machine):
    """The CLI of the stack that all xdist workers share.

    Other tests' goals run on it concurrently. A test that stops a service or changes a global limit
    uses `isolated_stack`.
    """
    shared = Cli(machine)
    shared("up").expect(0)
    shared("limit", "--slots", "64").expect(0)
    return shared


@pytest.fixture
def cli(stack, repo):
    """The CLI, with `repo` as its working directory."""
    return Cli(repo.path)


@pytest.fixture
def cli_with_path(stack, repo, machine):
    """A factory of CLIs whose PATH has only the given directories, never the developer's agents."""

    def create_cli(*directories, **variables):
        path = ":".join(map(str, [*directories, machine / "python/bin", "/usr/bin", "/bin"]))
        return Cli(repo.path, PATH=path, **variables)

    return create_cli


@pytest.fixture
def quick_check(monkeypatch):
    """For tests that are not about validation, most of whose time would go into pytest."""
    monkeypatch.setattr(Cli, "check", QUICK_CHECK)


@pytest.fixture
def isolated_stack(repo, tmp_path):
    """A CLI with a private stack, not yet started, that has 5-second leases."""
    isolated_cli = Cli(
        repo.path, PURRALLEL_HOME=str(tmp_path / "stack"), PURRALLEL_LEASE_SECONDS="5"
    )
    yield isolated_cli
    isolated_cli("down").expect(0)

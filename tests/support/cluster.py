"""The topology of docker-compose.yml, as separate processes on loopback.

Each has a private directory. They share only Postgres, Temporal, a real S3 server and a git server,
whose push URL only the promoters have.
"""

import contextlib
import os
import signal
import subprocess
import sys
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import httpx2
import psutil
from dotenv import dotenv_values

from purrallel.host import binaries
from purrallel.host.home import Home
from purrallel.host.settings import Settings
from purrallel.workers.stack import postgres, temporal
from purrallel.workers.stack.ports import allocate_port
from tests.support.cli import PROGRAM, Cli, wait_until
from tests.support.programs.conda_forge import install_conda_packages
from tests.support.repos import Repo

ROOT = Path(__file__).parents[2]
BOARDS = ("board-1", "board-2")
DEFAULTS = "cluster = true\nsetup = []\n"


def make_secrets(directory):
    make = ["make", "--file", ROOT / "Makefile", "cluster-secrets"]
    subprocess.run(make, cwd=directory, check=True, capture_output=True)
    return dotenv_values(directory / ".env")


@dataclass
class Service:
    folder: Path
    command: list
    variables: dict
    process: subprocess.Popen | None = None

    def start(self):
        (self.folder / "tmp").mkdir(parents=True, exist_ok=True)
        base_env = dict.fromkeys(["HOME", "PURRALLEL_HOME"], str(self.folder))
        base_env |= {"TMPDIR": str(self.folder / "tmp"), "PURRALLEL_CACHE": str(Settings().cache)}
        with (self.folder / "log").open("ab") as log:
            self._log_offset = log.tell()
            self.process = subprocess.Popen(
                self.command,
                cwd=self.folder,
                env={"PATH": os.defpath, **base_env, **self.variables},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        return self

    @property
    def log(self):
        return (self.folder / "log").read_text(errors="replace")

    @property
    def process_tree(self):
        with contextlib.suppress(psutil.Error):
            if self.process.poll() is None:
                parent = psutil.Process(self.process.pid)
                return [parent, *parent.children(recursive=True)]
        return []

    def is_ready(self):
        assert self.process.poll() is None, self.log
        return self.has_logged_ready

    @property
    def has_logged_ready(self):
        return b'"event": "ready"' in (self.folder / "log").read_bytes()[self._log_offset :]

    def kill(self):
        self.process.kill()
        self.process.wait()


def send_signal(processes, signum):
    for process in processes:
        with contextlib.suppress(psutil.Error):
            process.send_signal(signum)


@dataclass
class Cluster:
    folder: Path
    take_lease: float = 8
    board_command: tuple = (PROGRAM, "serve", "board")
    services: dict = field(default_factory=dict)

    def __post_init__(self):
        self.folder.mkdir(parents=True, exist_ok=True)
        self.secrets = make_secrets(self.folder)
        self.certificate = str(self.folder / "secrets/cert.pem")
        names = ("postgres", "temporal", "ui", "s3", "git", "push", "link", *BOARDS)
        self.ports = {name: allocate_port() for name in names}
        self.remotes = self.folder / "git"
        self.url = ",".join(f"https://{self.address(name)}" for name in BOARDS)

    def __enter__(self):
        try:
            self._start_infrastructure()
            self._start_services()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_error):
        for name, service in reversed(self.services.items()):
            processes = service.process_tree
            send_signal(processes, signal.SIGCONT)
            send_signal(processes, signal.SIGQUIT if name == "postgres" else signal.SIGKILL)
            service.process.wait()

    def address(self, name):
        return f"127.0.0.1:{self.ports[name]}"

    def add(self, name, command, **variables):
        self.services[name] = Service(self.folder / name, command, variables).start()
        return self.services[name]

    def client(self, role, url=None):
        """Return the environment variables of a user or worker with `role`."""
        return {
            "PURRALLEL_URL": url or self.url,
            "PURRALLEL_TOKEN": self.secrets[f"{role.upper()}_TOKEN"],
            "PURRALLEL_CA_CERT": self.certificate,
        }

    def worker(self, name, *options, url=None, **variables):
        """Start a worker. Its role is the part of `name` before the first `-`."""
        role = name.partition("-")[0]
        if role == "promoter":
            variables |= {
                "GIT_CONFIG_COUNT": "1",
                "GIT_CONFIG_KEY_0": f"url.git://{self.address('push')}/.pushInsteadOf",
                "GIT_CONFIG_VALUE_0": f"git://{self.address('git')}/",
            }
        variables |= {"TEMPORAL_ADDRESS": self.address("temporal"), **self.client(role, url)}
        return self.add(name, [PROGRAM, "worker", "--role", role, *options], **variables)

    def project(self, name, files):
        """A user's clone of a new remote."""
        clone = Repo.create(self.folder / "clones" / name, {"purrallel.toml": DEFAULTS, **files})
        clone.git("clone", "--bare", ".", self.remote(name).path)
        self.remote(name).git("config", "core.logAllRefUpdates", "always")
        clone.git("remote", "add", "origin", f"git://{self.address('git')}/{name}.git")
        clone.git("fetch", "origin")
        return clone

    def remote(self, name):
        return Repo(self.remotes / f"{name}.git")

    def cli(self, clone, **variables):
        home = str(self.folder / "user")
        return Cli(clone.path, **self.client("owner") | {"PURRALLEL_HOME": home} | variables)

    def get_board_env(self, suffix=""):
        """Return the board's environment. A `suffix` selects an empty database and bucket
        prefix."""
        settings = {name: value for name, value in self.secrets.items() if name.endswith("_TOKEN")}
        settings |= {
            "secret": self.secrets["BOARD_SECRET"],
            "link_secret": self.secrets["LINK_SECRET"],
            "database": f"{self.postgres}/furrboard{suffix}?sslmode=prefer",
            "store": f"s3://artifacts/purrallel{suffix}",
            "link_urls": f"wss://{self.address('link')}",
            "tls_cert": self.certificate,
            "tls_key": str(self.folder / "secrets/key.pem"),
        }
        return {f"PURRALLEL_BOARD_{name.upper()}": value for name, value in settings.items()} | {
            "PURRALLEL_LEASE_SECONDS": str(self.take_lease),
            "TEMPORAL_ADDRESS": self.address("temporal"),
            "AWS_ENDPOINT": f"http://{self.address('s3')}",
            "AWS_ACCESS_KEY_ID": "purrallel",
            "AWS_SECRET_ACCESS_KEY": self.secrets["POSTGRES_PASSWORD"],
        }

    def _start_infrastructure(self):
        binaries.ensure_installed(partial(print, file=sys.stderr))
        settings, ports = Settings(), self.ports
        (self.folder / "temporal/temporal").mkdir(parents=True)
        command = temporal.build_command(settings, ports["temporal"], ports["ui"])
        self.add("temporal", command, TEMPORAL_VERSION_CHECK_DISABLED="1")

        (self.folder / "s3/data/artifacts").mkdir(parents=True)
        minio = [install_conda_packages("minio-server") / "minio", "server", "data"]
        self.add(
            "s3",
            [*minio, "--address", self.address("s3")],
            MINIO_ROOT_USER="purrallel",
            MINIO_ROOT_PASSWORD=self.secrets["POSTGRES_PASSWORD"],
            MINIO_BROWSER="off",
            MINIO_UPDATE="off",
        )
        daemon = ["git", "daemon", "--export-all", "--reuseaddr", "--listen=127.0.0.1"]
        daemon += [f"--base-path={self.remotes}"]
        self.add("git", [*daemon, f"--port={ports['git']}"])
        self.add("push", [*daemon, f"--port={ports['push']}", "--enable=receive-pack"])

        (home := Home(self.folder / "postgres")).create()
        home.make_secret("postgres")
        postgres.initialize(home, settings)
        self.add("postgres", postgres.build_command(home, settings, ports["postgres"]))
        self.postgres = postgres.get_url(home, ports["postgres"])
        wait_until(lambda: _is_healthy(f"http://{self.address('s3')}/minio/health/cluster"))

    def _start_services(self):
        board = self.get_board_env()
        for name in BOARDS:
            self.add(name, self.board_command, **board, PURRALLEL_BOARD_LISTEN=self.address(name))
        link = {
            "database": f"{self.postgres}/purrlink",
            "board": self.url,
            "secret": self.secrets["LINK_SECRET"],
            "listen": self.address("link"),
            "tls_cert": self.certificate,
            "tls_key": board["PURRALLEL_BOARD_TLS_KEY"],
        }
        variables = {f"PURRALLEL_LINK_{name.upper()}": value for name, value in link.items()}
        self.add(
            "link", [PROGRAM, "serve", "link"], **variables, PURRALLEL_CA_CERT=self.certificate
        )
        for name in (*BOARDS, "link"):
            wait_until(self.services[name].is_ready, timeout=120)


def _is_healthy(url):
    with contextlib.suppress(httpx2.TransportError):
        return httpx2.get(url, trust_env=False, verify=False).is_success
    return False

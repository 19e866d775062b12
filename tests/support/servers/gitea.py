"""A real Gitea on loopback, with HTTP and SSH, and its test users."""

import itertools
import os
import socket
import subprocess
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

import httpx2

from tests.support.cli import wait_until
from tests.support.programs.conda_forge import install_conda_packages
from tests.support.repos import Repo

OWNER, BOT, WRITER, STRANGER = "owner", "bot", "writer", "stranger"
"""The owner has each repository. The bot, whose token Purrallel has, and the writer may push."""
_PASSWORD = "a-password-1"
_SETTINGS = """\
RUN_MODE = prod
WORK_PATH = {folder}
I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {http}
ROOT_URL = http://127.0.0.1:{http}/
OFFLINE_MODE = true
START_SSH_SERVER = true
BUILTIN_SSH_SERVER_USER = git
SSH_DOMAIN = 127.0.0.1
SSH_LISTEN_HOST = 127.0.0.1
SSH_PORT = {ssh}
SSH_SERVER_HOST_KEYS = {folder}/host_key
[database]
DB_TYPE = sqlite3
PATH = {folder}/gitea.db
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 20000
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2_v1
[api]
MAX_RESPONSE_ITEMS = 5
[cron.update_checker]
ENABLED = false
[log]
LEVEL = Warn
"""


@dataclass
class Gitea:
    url: str
    ssh_port: int
    folder: Path
    tokens: dict = field(default_factory=dict)
    _numbers: itertools.count = field(default_factory=itertools.count)

    @property
    def variables(self):
        return {"GITEA_URL": self.url, "GITEA_TOKEN": self.tokens[BOT]}

    def call(self, user, method, route, **fields):
        """Call the API as `user`. Lists have at most five items a page."""
        headers = {"Authorization": f"token {self.tokens[user]}"}
        url, body = f"{self.url}/api/v1{route}", None if method == "GET" else fields
        response = httpx2.request(
            method, url, headers=headers, json=body, timeout=60, trust_env=False
        )
        assert response.is_success, (response.status_code, response.text)
        return response.json() if response.content else None

    def host(self, repo, organisation=None):
        """Make a public repository, push `repo` to it, and make it that checkout's `origin`."""
        route = f"/orgs/{organisation}/repos" if organisation else "/user/repos"
        created = self.call(OWNER, "POST", route, name=f"bills{next(self._numbers)}")
        hosted = HostedRepo(self, created["full_name"])
        for user in (BOT, WRITER):
            hosted.call(OWNER, "PUT", f"/collaborators/{user}", permission="write")
        repo.git("push", hosted.get_push_url(OWNER), "main")
        repo.git("remote", "add", "origin", hosted.url)
        repo.git("fetch", "origin")
        wait_until(lambda: not hosted.call(OWNER, "GET", "")["empty"])
        return hosted

    def ssh_command(self, user, directory):
        """Register a new key for `user`, and return the `core.sshCommand` that uses it."""
        key = _generate_key(directory / "key")
        public = key.with_suffix(".pub").read_text()
        self.call(user, "POST", "/user/keys", title=f"key{next(self._numbers)}", key=public)
        known, host_key = directory / "known_hosts", (self.folder / "host_key.pub").read_text()
        known.write_text(f"[127.0.0.1]:{self.ssh_port} {host_key}")
        options = f"-o UserKnownHostsFile={known} -o IdentitiesOnly=yes -o BatchMode=yes"
        return f"{_install_openssh()}/ssh -F /dev/null -i {key} {options}"


@dataclass
class HostedRepo:
    """A repository on the Gitea server."""

    gitea: Gitea
    path: str

    @property
    def url(self):
        return f"{self.gitea.url}/{self.path}.git"

    @property
    def ssh_url(self):
        return f"ssh://git@127.0.0.1:{self.gitea.ssh_port}/{self.path}.git"

    def get_push_url(self, user):
        return self.url.replace("://", f"://{user}:{self.gitea.tokens[user]}@")

    def call(self, user, method, route, **fields):
        return self.gitea.call(user, method, f"/repos/{self.path}{route}", **fields)

    def get(self, route):
        return self.call(OWNER, "GET", route)

    def clone(self, user, directory):
        """Return a checkout from which `user` can push."""
        Repo(directory.parent).git("clone", self.get_push_url(user), directory)
        return Repo(directory)

    def open_issue(self, title, body="", user=STRANGER):
        return self.call(user, "POST", "/issues", title=title, body=body)["number"]

    def label(self, issue, name, user=WRITER):
        if name not in [item["name"] for item in self.get("/labels")]:
            self.call(OWNER, "POST", "/labels", name=name, color="#00aabb")
        self.call(user, "POST", f"/issues/{issue}/labels", labels=[name])

    def fail_next_job(self, log):
        """Act as a runner of Gitea Actions, which takes the waiting job and fails it."""

        def call_runner_api(method, headers=None, **fields):
            url = f"{self.gitea.url}/api/actions/runner.v1.RunnerService/{method}"
            response = httpx2.post(url, json=fields, headers=headers, timeout=60, trust_env=False)
            return response.raise_for_status().json()

        token = self.call(OWNER, "POST", "/actions/runners/registration-token")["token"]
        runner = call_runner_api("Register", name="runner", token=token, labels=["any"])["runner"]
        auth = {"x-runner-uuid": runner["uuid"], "x-runner-token": runner["token"]}
        task = wait_until(lambda: call_runner_api("FetchTask", auth).get("task"))["id"]
        now = datetime.now(UTC).isoformat()
        call_runner_api(
            "UpdateLog", auth, taskId=task, rows=[{"time": now, "content": log}], noMore=True
        )
        call_runner_api(
            "UpdateTask", auth, state={"id": task, "result": "RESULT_FAILURE", "stoppedAt": now}
        )

    def comment(self, issue, body, user=WRITER):
        return self.call(user, "POST", f"/issues/{issue}/comments", body=body)


@contextmanager
def serve_gitea(directory):
    program = install_conda_packages("gitea") / "gitea"
    gitea = Gitea(f"http://127.0.0.1:{(http := _find_free_port())}", _find_free_port(), directory)
    (settings := directory / "app.ini").write_text(
        _SETTINGS.format(folder=directory, http=http, ssh=gitea.ssh_port)
    )
    _generate_key(directory / "host_key")
    command = [program, "--config", settings, "--work-path", directory]
    variables = os.environ | {"HOME": str(directory)}

    def run(*arguments):
        process = subprocess.run(
            [*command, *arguments], env=variables, capture_output=True, text=True
        )
        assert process.returncode == 0, process.stdout + process.stderr
        return process.stdout

    run("migrate")
    for user in (OWNER, BOT, WRITER, STRANGER):
        account = ("--username", user, "--password", _PASSWORD, "--email", f"{user}@example.com")
        run("admin", "user", "create", *account, "--must-change-password=false")
    with (
        (directory / "output.log").open("w") as log,
        subprocess.Popen([*command, "web"], env=variables, stdout=log, stderr=log) as server,
    ):
        try:
            wait_until(lambda: server.poll() is not None or _is_healthy(gitea.url), timeout=120)
            assert server.poll() is None, (directory / "output.log").read_text()
            for user in (OWNER, BOT, WRITER, STRANGER):
                gitea.tokens[user] = create_token(gitea, user, "all")
            yield gitea
        finally:
            server.kill()


def create_token(gitea, user, *scopes):
    payload = {"name": os.urandom(4).hex(), "scopes": scopes}
    url = f"{gitea.url}/api/v1/users/{user}/tokens"
    response = httpx2.post(url, auth=(user, _PASSWORD), json=payload, timeout=60, trust_env=False)
    return response.raise_for_status().json()["sha1"]


def _install_openssh():
    return install_conda_packages("openssh")


def _generate_key(path):
    command = [_install_openssh() / "ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", path]
    subprocess.run(command, check=True)
    return path


def _find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def _is_healthy(url):
    with suppress(httpx2.HTTPError):
        return httpx2.get(f"{url}/api/healthz", trust_env=False).is_success
    return False

"""Reaching a forge with git: the remotes that a pull request involves, and the token for them."""

import base64
from dataclasses import dataclass
from typing import Self

from purrallel.forges.hosts import get_profile
from purrallel.git.git import Git, GitError, build_config_env
from purrallel.host.network import NetworkConfig
from purrallel.models.errors import Unavailable
from purrallel.models.goals.forge import ForgeKind, Repository
from purrallel.models.goals.resolved_spec import ResolvedSpec
from purrallel.models.ids import Commit
from purrallel.models.remotes import Location, strip_credentials

SSH_AGENT_VARIABLE = "SSH_AUTH_SOCK"
UPSTREAM_REF_PREFIX = "refs/purrallel/upstream"
"""Where a fork's clone keeps what was fetched from the parent, if it has no remote for that."""
_FETCH_OPTIONS = ("--quiet", "--no-tags", "--no-write-fetch-head", "--recurse-submodules=no")


@dataclass(frozen=True)
class Remotes:
    git: Git
    repository: Repository
    remote: str
    """The name or the address of the remote that branches are pushed to."""

    @classmethod
    def from_token(cls, git: Git, repository: Repository, remote: str, token: str) -> Self:
        """Reach the forge from this shell, with its token and its network."""
        variables = NetworkConfig.from_environment().variables | _build_auth_env(
            git, repository, remote, token
        )
        return cls(git.with_env(**variables), repository, remote)

    @classmethod
    def from_spec(cls, git: Git, spec: ResolvedSpec, secrets: dict[str, str]) -> Self:
        assert spec.forge is not None
        remote = spec.remote_url or spec.remote
        return cls(git.with_env(**build_access_env(git, spec, secrets)), spec.forge, remote)

    def fetch_branch(self, branch: str) -> Commit | None:
        """Fetch the commits of a branch that was pushed, and return its tip. No ref changes."""
        return self._fetch(get_push_url(self.git, self.remote), branch)

    def fetch_target(self, branch: str) -> Commit:
        """Fetch a branch that pull requests are for, as `git fetch` would, and return its tip."""
        name = find_target_remote(self.git, self.repository, self.remote)
        source = name or self._get_upstream_url()
        if (tip := self._fetch(source, branch)) is None:
            raise Unavailable(f"{self.repository.repository} has no branch {branch}. Use --into.")
        if (
            name is None or name in self.git.run_text("remote").split()
        ):  # A mirror has only addresses.
            prefix = f"refs/remotes/{name}" if name else UPSTREAM_REF_PREFIX
            self.git.try_run("update-ref", "-m", "purrallel", f"{prefix}/{branch}", tip)
        return tip

    def _get_upstream_url(self) -> str:
        """The fork's address with the parent's name in it, so that the same login works."""
        url, path = get_push_url(self.git, self.remote), self.repository.repository
        before, fork, after = url.rpartition(self.repository.fork or "")
        return before + path + after if fork else f"{self.repository.web}/{path}.git"

    def _fetch(self, source: str, branch: str) -> Commit | None:
        git, ref = self.git, f"refs/heads/{branch}"
        try:
            rows = map(str.split, git.run_text("ls-remote", source, ref).splitlines())
            tip = next((commit for commit, name in rows if name == ref), None)
            if tip and not git.resolve_commit(tip):
                git.run("fetch", *_FETCH_OPTIONS, "--refmap=", source, ref)
        except GitError as error:
            raise Unavailable(
                f"git cannot read {strip_credentials(source)}: {error.summary}."
            ) from None
        if tip and not git.resolve_commit(tip):
            raise Unavailable(f"{branch} was rewritten while it was being fetched. Try again.")
        return tip


def get_push_url(git: Git, remote: str) -> str:
    """Return where git pushes to, which for a fork may not be where it fetches from."""
    return git.try_run("remote", "get-url", "--push", "--", remote) or remote


def find_target_remote(git: Git, repository: Repository, remote: str) -> str | None:
    """Return the remote that fetches from `repository`. A fork's clone may have none."""
    if repository.fork is None:
        return remote
    suffix = f"/{repository.repository}".lower()
    urls = {
        name: git.try_run("config", f"remote.{name}.url") for name in git.run_text("remote").split()
    }
    return next(
        (n for n, url in urls.items() if f"/{_parse_path(url)}".lower().endswith(suffix)), None
    )


def build_access_env(git: Git, spec: ResolvedSpec, secrets: dict[str, str]) -> dict[str, str]:
    """Return the variables with which git reaches a goal's remote."""
    variables = (
        {SSH_AGENT_VARIABLE: secrets[SSH_AGENT_VARIABLE]} if SSH_AGENT_VARIABLE in secrets else {}
    )
    if spec.forge and (token := secrets.get(get_profile(spec.forge).token_variable)):
        variables |= _build_auth_env(git, spec.forge, spec.remote_url or spec.remote, token)
    return variables


def _build_auth_env(git: Git, repository: Repository, remote: str, token: str) -> dict[str, str]:
    """Return the settings that send the token to the forge's own host, and to no other."""
    web = f"{repository.web}/"
    user = "oauth2" if repository.forge is ForgeKind.GITLAB else "x-access-token"
    login = base64.b64encode(f"{user}:{token}".encode()).decode()

    # These headers add up, a CI job's checkout has an `Authorization` already, and a forge refuses
    # two. So an empty value clears the list, and the user's other headers are put back.
    headers = ["", *_list_extra_headers(git, web), f"Authorization: Basic {login}"]
    values = [(f"http.{web}.extraHeader", value) for value in headers]
    # After a redirect, git would send the headers to the new host too.
    values.append((f"http.{web}.followRedirects", "false"))
    url = get_push_url(git, remote)
    if repository.forge is ForgeKind.GITLAB and url.startswith(web) and not url.endswith(".git"):
        full_url = f"{url.rstrip('/')}.git"  # GitLab would redirect to this.
        values += [(f"url.{full_url}.insteadOf", value) for value in (url, full_url)]
    return build_config_env(values)


def _list_extra_headers(git: Git, web: str) -> list[str]:
    headers = []
    for setting in git.list_user_config():
        key, _, header = setting.partition("\n")
        if key.startswith("http.") and key.endswith(".extraheader"):
            scope = key.removeprefix("http.").removesuffix("extraheader").rstrip("./")
            headers += [header] if not scope or web.startswith(f"{scope}/") else []
    return [header for header in headers if not header.lower().startswith("authorization:")]


def _parse_path(url: str | None) -> str:
    try:
        return Location.parse(url or "").path
    except ValueError:
        return ""

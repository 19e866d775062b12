"""Which forge an address belongs to, and the token that goes to that forge and to no other."""

import os
import re
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from typing import NamedTuple
from urllib.parse import urlsplit

from purrallel.credentials.providers import read_variable, validate_url
from purrallel.forges import gitea, github, gitlab
from purrallel.forges.api import Api, ForgeProfile, Wait
from purrallel.forges.forge import Forge
from purrallel.host.network import NetworkConfig
from purrallel.models.errors import BadInput
from purrallel.models.goals.forge import ForgeKind, Repository, get_web_url
from purrallel.models.remotes import Location


class _Kind(NamedTuple):
    product: ForgeProfile
    client: Callable[[Api, Repository], Forge]
    api_path: str
    """What follows the forge's address in that of its API."""
    public_api: str | None
    url_aliases: tuple[str, ...] = ()
    """The variables in which the forge's own CLI names a server, with or without a scheme."""


_KINDS = {
    ForgeKind.GITHUB: _Kind(github.PROFILE, github.GitHub, "", "https://api.github.com"),
    ForgeKind.GITLAB: _Kind(
        gitlab.PROFILE,
        gitlab.GitLab,
        "/api/v4",
        "https://gitlab.com/api/v4",
        ("GITLAB_HOST", "GITLAB_URI", "GL_HOST"),
    ),
    ForgeKind.GITEA: _Kind(gitea.PROFILE, gitea.Gitea, "/api/v1", None),
}
_HOST_ALIAS_PREFIX = re.compile(r"^(www|ssh|altssh)\.")
_ENTERPRISE_TOKENS = ("GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN")
_GITHUB_TOKENS = (*_ENTERPRISE_TOKENS, "GH_TOKEN", "GITHUB_TOKEN")


class Host(NamedTuple):
    forge: ForgeKind
    api: str

    def get_repository(self, path: str, fork: str | None = None) -> Repository:
        return Repository(api=self.api, repository=path, forge=self.forge, fork=fork)

    def extract_path(self, location: Location) -> str | None:
        """Return the `OWNER/NAME` in an address on this forge, if it has one."""
        root = (
            urlsplit(get_web_url(self.forge, self.api)).path.strip("/") if location.is_http else ""
        )
        names = location.path.removeprefix(f"{root}/").split("/")
        is_nested = self.forge is ForgeKind.GITLAB and location.host
        path = "/".join(names if is_nested else names[-2:])
        return path if is_repository_path(path) else None


_PUBLIC_HOSTS = {
    forge: Host(forge, kind.public_api) for forge, kind in _KINDS.items() if kind.public_api
}


def is_repository_path(path: str) -> bool:
    return re.fullmatch(r"(?!(.*/)?\.\.?(/|$))[\w.-]+(/[\w.-]+)+", path, re.ASCII) is not None


@contextmanager
def connect(
    repository: Repository,
    token: str,
    wait: Wait = time.sleep,
    network: NetworkConfig | None = None,
) -> Iterator[Forge]:
    kind, network = _KINDS[repository.forge], network or NetworkConfig.from_environment()
    with closing(Api(kind.product, repository.api, token, wait, network)) as api:
        yield kind.client(api, repository)


def get_profile(repository: Repository) -> ForgeProfile:
    return _KINDS[repository.forge].product


def resolve_host(location: Location, label: str) -> Host:
    """Return the forge that serves `location`. `label` names it in an error."""
    return resolve_remote([location], label)[0]


def resolve_remote(locations: Sequence[Location], label: str) -> tuple[Host, Location]:
    """Return a remote's forge, and the one of `locations` that identifies it.

    `locations` has the URL as it is written, and then as git's `insteadOf` rewrites it.
    """
    configured = _read_configured_hosts()
    for location in locations:
        if hosts := _match_hosts(location, configured):
            return _select_host(hosts, configured, label), location

    location = locations[-1]
    if location.is_http:
        hosts = []
    elif not location.host:
        hosts = list(configured)
    else:
        hostname = _resolve_ssh_alias(location.host)
        hosts = _match_hosts(location._replace(host=hostname), configured) or [
            host for host in configured if _can_be_ssh_host(hostname, host)
        ]
    return _select_host(hosts, configured, label), location


def resolve_default_host(remote_urls: Sequence[str]) -> Host:
    """Return the forge of a bare `OWNER/NAME`. `remote_urls` is as for `resolve_remote`."""
    try:
        locations = [Location.parse(url) for url in remote_urls]
    except ValueError as error:
        raise BadInput(f"The remote origin has a bad address: {error}. Correct it.") from None
    if any(location.host for location in locations) or _read_configured_hosts():
        return resolve_remote(locations, "The remote origin")[0]
    return _PUBLIC_HOSTS[ForgeKind.GITHUB]


def find_token(repository: Repository) -> str:
    """Return this shell's token for the server of `repository`, or "" if it has none."""
    host = Host(repository.forge, repository.api)
    for name in _get_token_variables(host):
        if token := read_variable(name):
            if not re.fullmatch("[!-~]*", token):
                raise BadInput(
                    f"{name} contains whitespace or a non-ASCII character. Set it again."
                )
            return token
    is_known = host in _PUBLIC_HOSTS.values() or host in _read_configured_hosts()
    return _read_gh_token(repository) if host.forge is ForgeKind.GITHUB and is_known else ""


def require_token(repository: Repository) -> str:
    if token := find_token(repository):
        return token
    kind, host = _KINDS[repository.forge], Host(repository.forge, repository.api)
    name, url = kind.product.token_variable, repository.api.removesuffix(kind.api_path)
    if not (names := _get_token_variables(host)):
        raise BadInput(
            f"{repository.repository} is on {url}, and {name} is not for that host. "
            f"Set {kind.product.url_variable}={url}, and {name} to a token for it."
        )
    name = name if name in names else names[0]
    login = ", or run `gh auth login`" if repository.forge is ForgeKind.GITHUB else ""
    raise BadInput(f"{name} is not set. Set it to a token for {repository.web}{login}.")


def _get_token_variables(host: Host) -> list[str]:
    """Return the variables whose tokens belong to `host`, the preferred first."""
    if host.forge is ForgeKind.GITHUB:
        return [name for name, owner in _assign_github_tokens().items() if owner == host]
    owner = _read_url_variable(host.forge)[0] or _PUBLIC_HOSTS.get(host.forge)
    return [_KINDS[host.forge].product.token_variable] if owner == host else []


def _assign_github_tokens() -> dict[str, Host | None]:
    """Return the one server that each of GitHub's token variables belongs to."""
    public_host = _PUBLIC_HOSTS[ForgeKind.GITHUB]
    api_host, cli_host = _read_url_variable(ForgeKind.GITHUB)[0], _read_gh_host()
    # As for `gh`, the Enterprise tokens are not for github.com, or for a tenant of ghe.com.
    enterprise_hosts = [
        host
        for host in (cli_host, api_host)
        if host and host != public_host and not host.api.endswith(".ghe.com")
    ]
    enterprise_host = enterprise_hosts[0] if enterprise_hosts else None
    tenant_host = cli_host if cli_host != enterprise_host else None
    default_host = api_host or tenant_host or public_host
    owners: dict[str, Host | None] = dict.fromkeys(_ENTERPRISE_TOKENS, enterprise_host)
    # GitHub Actions sets GITHUB_TOKEN for GITHUB_API_URL.
    owners |= {"GH_TOKEN": default_host, "GITHUB_TOKEN": default_host}

    enterprise_tokens = set(filter(None, map(read_variable, _ENTERPRISE_TOKENS)))
    if enterprise_host and enterprise_tokens:
        if read_variable("GH_TOKEN") in enterprise_tokens:
            owners["GH_TOKEN"] = enterprise_host
        elif default_host == enterprise_host:
            owners["GH_TOKEN"] = public_host
    return owners


def _read_configured_hosts() -> dict[Host, str]:
    """Return each server that a variable names, with that variable's name."""
    pairs = [(_read_gh_host(), "GH_HOST"), *map(_read_url_variable, _KINDS)]
    return {host: name for host, name in pairs if host}


def _read_url_variable(forge: ForgeKind) -> tuple[Host | None, str]:
    """Return the server in the first of a forge's URL variables that is set, and its name."""
    kind = _KINDS[forge]
    if not (
        name := next(filter(read_variable, (kind.product.url_variable, *kind.url_aliases)), "")
    ):
        return None, name
    url = _read_url(name, is_scheme_optional=name in kind.url_aliases)
    return Host(forge, url.removesuffix(kind.api_path) + kind.api_path), name


def _read_gh_host() -> Host | None:
    if not read_variable("GH_HOST"):
        return None
    url = _read_url("GH_HOST", is_scheme_optional=True).lower()
    if re.fullmatch(r"https://(github\.com|[\w-]+\.ghe\.com)", url):
        return Host(ForgeKind.GITHUB, url.replace("://", "://api."))
    return Host(ForgeKind.GITHUB, f"{url}/api/v3")


def _read_url(name: str, *, is_scheme_optional: bool) -> str:
    url = read_variable(name)
    url = validate_url(name, f"https://{url}" if is_scheme_optional and "://" not in url else url)
    if urlsplit(url).username:
        raise BadInput(f"{name} contains credentials. Remove them from the URL.")
    return url


def _match_hosts(location: Location, configured: dict[Host, str]) -> list[Host]:
    """Return the forges with the hostname of `location` and, for an HTTP URL, with its port."""

    def normalize_port(port: int | None) -> int | None:
        return port if location.is_http and port not in (80, 443) else None

    def matches(host: Host) -> bool:
        web = _get_web_location(*host)
        is_same_port = normalize_port(web.port) == normalize_port(location.port)
        return web.host == _HOST_ALIAS_PREFIX.sub("", location.host) and is_same_port

    return list(filter(matches, configured)) or list(filter(matches, _PUBLIC_HOSTS.values()))


def _can_be_ssh_host(hostname: str, host: Host) -> bool:
    """A self-hosted forge may serve SSH at an IP address, a local name or a sibling domain."""
    if host in _PUBLIC_HOSTS.values():
        return "." not in hostname
    is_domain = re.search(r"\.[a-z][^.]*$", hostname) is not None
    return (
        not is_domain or hostname.split(".")[-2:] == _get_web_location(*host).host.split(".")[-2:]
    )


def _select_host(hosts: Sequence[Host], configured: dict[Host, str], label: str) -> Host:
    if len(hosts) == 1:
        return hosts[0]
    if hosts:
        variables = ", ".join(configured[host] for host in hosts)
        raise BadInput(f"{label} could be on more than one forge. Set only one of {variables}.")
    raise BadInput(
        f"{label} is not on github.com or gitlab.com, or on a forge that a variable names. "
        "Set GITHUB_API_URL to its API, or GITLAB_URL or GITEA_URL to its address."
    )


def _get_web_location(forge: ForgeKind, api: str) -> Location:
    location = Location.parse(get_web_url(forge, api))
    return location._replace(host=_HOST_ALIAS_PREFIX.sub("", location.host))


def _resolve_ssh_alias(alias: str) -> str:
    """Return the `HostName` that the user's SSH configuration has for `alias`, with no request."""
    match = re.search(r"(?m)^hostname (\S+)$", _read_output(["ssh", "-G", "--", alias]))
    return match[1].lower() if match else alias


def _read_gh_token(repository: Repository) -> str:
    return _read_output(["gh", "auth", "token", "--hostname", urlsplit(repository.web).netloc])


def _read_output(command: Sequence[str]) -> str:
    """Return the stdout of `command`, or "" if it fails."""
    # `gh` would print the token in such a variable, whichever server it belongs to.
    environment = {name: value for name, value in os.environ.items() if name not in _GITHUB_TOKENS}
    with suppress(OSError, subprocess.SubprocessError):
        return subprocess.check_output(
            command,
            stdin=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env=environment,
            text=True,
            timeout=15,
        ).strip()
    return ""

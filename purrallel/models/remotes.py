"""The addresses of git remotes. On a cluster, every clone of a remote is the same project."""

import re
from typing import NamedTuple, Self
from urllib.parse import unquote, urlsplit

_SCHEMES = ("https", "http", "ssh", "git", "file")
_SCP = re.compile(r"(?P<user>[\w.+-]+@)?(?P<host>\w[\w.-]*):(?P<path>(?!:|//).+)")


class Location(NamedTuple):
    """The parts of a remote's URL. A local path has no host."""

    host: str
    port: int | None
    path: str
    is_http: bool

    @classmethod
    def parse(cls, url: str) -> Self:
        if scp := _SCP.fullmatch(url):
            scheme, host, port, path = "ssh", scp["host"].lower(), None, scp["path"]
        else:
            parts = urlsplit(url)
            scheme, host, port = parts.scheme, parts.hostname or "", parts.port
            path = unquote(parts.path)
        return cls(host, port, path.strip("/").removesuffix(".git"), scheme in ("http", "https"))


def is_remote(repo: str) -> bool:
    """Whether `repo` is a remote's URL, rather than a checkout's absolute path."""
    return not repo.startswith("/")


def strip_credentials(url: str) -> str:
    """Return a remote's URL with any password or token removed."""
    url = f"file://{url}" if url.startswith("/") else url
    return re.sub(r"^(ssh://[^/:@]*):[^/]*@", r"\1@", re.sub(r"^(https?://)[^/]*@", r"\1", url))


def get_mount_path(url: str) -> str:
    """Return the path at which sandboxes mount a remote's workspace, or raise `ValueError`."""
    if not _SCP.fullmatch(url):
        parts = urlsplit(url)
        if (
            parts.scheme not in _SCHEMES
            or parts.query
            or parts.fragment
            or url != strip_credentials(url)
        ):
            raise ValueError(f"it must be an address for {', '.join(_SCHEMES)}, with no password")
    location = Location.parse(url)
    host = (location.host or "local") + (f"_{location.port}" if location.port else "")
    names = [host, *filter(None, location.path.split("/"))]
    if not names[1:] or not all(re.fullmatch(r"(?!\.\.?$|-)[^\0-\x1f]+", e) for e in names):
        raise ValueError("it names no repository")
    return "/".join(["/src", *names])

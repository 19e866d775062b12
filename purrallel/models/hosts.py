"""Naming hosts: the entries of an allow-list, and the addresses of targets."""

import re
from dataclasses import dataclass
from typing import Self

_ENTRY = re.compile(r"(\*|(?:\*\.)?[\w-]+(?:\.[\w-]+)*\.?|\[[0-9a-f:.]+\])(?::(\d{1,5}))?", re.A)
DEFAULT_PORTS = {"http": 80, "https": 443}


def normalize_host(host: str) -> str:
    return host.lower().strip("[]").removesuffix(".")


@dataclass(frozen=True)
class HostRule:
    """`HOST[:PORT]`, `*.DOMAIN[:PORT]` or `*`."""

    host: str
    port: int | None
    """The only port that is allowed, or None for any port."""

    @classmethod
    def parse(cls, text: str) -> Self:
        match = _ENTRY.fullmatch(text.lower())
        if match is None or not 0 < int(match[2] or 1) < 65_536:
            raise ValueError(
                f"{text[:80]!r} is not a host; write it like example.com, example.com:443 or "
                "*.example.com, with no scheme or path"
            )
        return cls(normalize_host(match[1]), int(match[2]) if match[2] else None)

    @property
    def is_exact(self) -> bool:
        return not self.host.startswith("*")

    def matches(self, host: str, port: int) -> bool:
        name = normalize_host(host)
        named = name == self.host if self.is_exact else name.endswith(self.host[1:])
        return named and self.port in (None, port)


@dataclass(frozen=True)
class Address:
    """The scheme, host and port of exactly one service."""

    scheme: str
    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> Self:
        scheme, _, rest = text.lower().removesuffix("/").partition("://")
        match = _ENTRY.fullmatch(rest)
        if (
            scheme in DEFAULT_PORTS
            and match
            and "*" not in rest
            and 0 < int(match[2] or 1) < 65_536
        ):
            return cls(scheme, normalize_host(match[1]), int(match[2] or DEFAULT_PORTS[scheme]))
        raise ValueError(
            f"{text[:80]!r} is not the address of one service; write it like "
            "https://staging.example.com or http://127.0.0.1:8000, with no path or wildcard"
        )

    def __str__(self) -> str:
        return f"{self.scheme}://{self.authority}"

    @property
    def authority(self) -> str:
        """The host and port, as a Host header writes them."""
        return (
            self._name if self.port == DEFAULT_PORTS[self.scheme] else f"{self._name}:{self.port}"
        )

    @property
    def sandbox_url(self) -> str:
        """The URL that a sandbox uses for the service: plain HTTP, which the gateway can read."""
        return f"http://{self._name}:{self.port}"

    def is_at(self, host: str, port: int) -> bool:
        return (normalize_host(host), port) == (self.host, self.port)

    @property
    def _name(self) -> str:
        return f"[{self.host}]" if ":" in self.host else self.host

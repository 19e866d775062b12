"""A shell's outbound network configuration: its proxies and trusted CA certificates."""

import contextlib
import functools
import ipaddress
import os
import re
import ssl
from pathlib import Path
from typing import Any, Self, get_args
from urllib.parse import SplitResult, urlsplit

import httpx2
from pydantic import Field

from purrallel.host.tls import is_loopback
from purrallel.models.errors import BadInput
from purrallel.models.hosts import DEFAULT_PORTS, normalize_host
from purrallel.models.network_variables import AuthorityVariable, ProxyVariable, extract_passwords
from purrallel.support.model import Model

_PROXY_PORTS = DEFAULT_PORTS | {"socks5": 1080}
_CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----[\s\w+/=]+-----END CERTIFICATE-----", re.A)


class NetworkConfig(Model):
    proxies: dict[ProxyVariable, str] = Field(default_factory=dict, repr=False)
    authorities: dict[AuthorityVariable, str] = Field(default_factory=dict)
    """The paths of certificates that are trusted beside the system's."""

    @classmethod
    def from_environment(cls) -> Self:
        environ = os.environ
        proxies = {k: environ.get(k) or environ.get(k.upper(), "") for k in get_args(ProxyVariable)}
        paths = {name: environ.get(name) for name in get_args(AuthorityVariable)}
        return cls(
            proxies={name: value.strip() for name, value in proxies.items() if value.strip()},
            authorities={
                name: str(Path(value).absolute()) for name, value in paths.items() if value
            },
        )

    @property
    def variables(self) -> dict[str, str]:
        """The variables that put a child process, such as git, on this network and no other."""
        variables = {name: self.proxies.get(name, "") for name in get_args(ProxyVariable)}
        for name in self.proxies.keys() - {"no_proxy"}:
            with contextlib.suppress(BadInput):  # git supports more proxy schemes than httpx2.
                url = _parse_proxy(name, self.proxies[name]).geturl()
                variables[name] = url.replace("socks5:", "socks5h:", 1)  # The proxy looks names up.
        for name in ("http_proxy", "https_proxy"):  # To git, an empty one means no proxy at all.
            variables[name] = variables[name] or variables["all_proxy"]
        variables["no_proxy"] = f"{variables['no_proxy']},localhost,127.0.0.1,::1".lstrip(",")
        variables |= {"no_proxy": "*"} if self.proxies.get("no_proxy") == "*" else {}
        if bundle := self.authorities.get("SSL_CERT_FILE"):
            variables["GIT_SSL_CAINFO"] = bundle
        variables |= {name.upper(): value for name, value in variables.items()}
        return variables | {str(name): path for name, path in self.authorities.items()}

    @property
    def passwords(self) -> list[str]:
        return extract_passwords(self.proxies.values())

    def get_proxy(self, scheme: str, host: str, port: int) -> SplitResult | None:
        """Return the proxy for a server, with its scheme and port, or None to connect directly."""
        scheme_variable: ProxyVariable = "https_proxy" if scheme == "https" else "http_proxy"
        name: ProxyVariable = scheme_variable if scheme_variable in self.proxies else "all_proxy"
        exempt = re.findall(r"[^\s,]+", self.proxies.get("no_proxy", "").lower())
        host = normalize_host(host)
        if name not in self.proxies or is_loopback(host):  # No proxy can reach this machine.
            return None
        if any(_matches_no_proxy(entry, host, port) for entry in exempt):
            return None
        return _parse_proxy(name, self.proxies[name])

    def get_proxy_for_url(self, url: str) -> SplitResult | None:
        parts = urlsplit(url)
        return self.get_proxy(
            parts.scheme, parts.hostname or "", parts.port or DEFAULT_PORTS[parts.scheme]
        )

    def get_client_options(self, url: str) -> dict[str, Any]:
        """Return the arguments with which an httpx2 client reaches `url`."""
        proxy, is_secure = self.get_proxy_for_url(url), urlsplit(url).scheme == "https"
        # Loading certificates is slow, so a plain connection gets a context that trusts none.
        trusted = self.get_tls_context() if is_secure else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        options = {"verify": trusted, "trust_env": False, "proxy": proxy and proxy.geturl()}
        if proxy and proxy.scheme == "https":
            options["proxy"] = httpx2.Proxy(proxy.geturl(), ssl_context=self.get_tls_context())
        return options

    def get_tls_context(self) -> ssl.SSLContext:
        return _create_context(self.read_certificates())

    def read_certificates(self, *bundles: str) -> str:
        """Return the certificates of `authorities` and `bundles` as PEM, and no private key."""
        certificates: list[str] = []
        for path in map(Path, dict.fromkeys([*bundles, *self.authorities.values()])):
            for file in filter(os.path.isfile, [path, *sorted(path.glob("*"))]):
                with contextlib.suppress(OSError):
                    certificates += _CERTIFICATE.findall(file.read_text("latin-1"))
        return "".join(f"{pem}\n" for pem in dict.fromkeys(certificates))


def _matches_no_proxy(entry: str, host: str, port: int) -> bool:
    """Whether an entry of NO_PROXY names a server: by its domain, its address or its network."""
    with contextlib.suppress(ValueError):
        return ipaddress.ip_address(host) in ipaddress.ip_network(entry.strip("[]"), strict=False)
    domain = normalize_host(entry.removesuffix(f":{port}")).lstrip("*.")
    return entry == "*" or f".{host}".endswith(f".{domain}")


def _parse_proxy(name: str, value: str) -> SplitResult:
    with contextlib.suppress(ValueError):
        url = urlsplit(value if "://" in value else f"http://{value}")
        scheme = "socks5" if url.scheme in ("socks", "socks5h") else url.scheme
        if scheme in _PROXY_PORTS and url.hostname:
            netloc = url.netloc if url.port else f"{url.netloc.rstrip(':')}:{_PROXY_PORTS[scheme]}"
            return SplitResult(scheme, netloc, "", "", "")
    raise BadInput(
        f"{name.upper()} is not the address of an HTTP or SOCKS5 proxy. Write it like "
        "http://proxy.example.com:3128 or socks5://proxy.example.com:1080, or unset it."
    )


@functools.lru_cache(8)
def _create_context(certificates: str) -> ssl.SSLContext:
    import certifi
    import truststore

    context = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_verify_locations(certifi.where())  # For a system that has no store.
    try:
        if certificates:
            context.load_verify_locations(cadata=certificates)
    except ssl.SSLError as error:
        raise BadInput(
            f"A certificate that SSL_CERT_FILE or a variable like it names is damaged ({error}). "
            "Replace the file, or unset the variable."
        ) from None
    return context

"""The HTTP proxy through which a sandbox reaches the hosts on its allow-list."""

import asyncio
import contextlib
import ipaddress
import socket
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from urllib.parse import SplitResult, urlsplit

from purrallel.gateway.exchange import Exchange, GatewayError
from purrallel.gateway.incidents import Incidents
from purrallel.gateway.proxies import Stream, build_auth_headers, connect_to, open_tunnel
from purrallel.gateway.targets import Targets
from purrallel.host.network import NetworkConfig
from purrallel.models.hosts import DEFAULT_PORTS, Address, HostRule
from purrallel.support.background import supervise

Resolver = Callable[[str], Awaitable[list[str]]]

_DROPPED_HEADERS = {
    "host",
    "connection",
    "content-length",
    "transfer-encoding",
    "expect",
    "upgrade",
}
_DROPPED_HEADERS |= {"proxy-connection", "proxy-authorization"}
_NAT64 = ipaddress.ip_network("64:ff9b::/96")


async def resolve(host: str) -> list[str]:
    records = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    return [str(address[0]) for *_, address in records]


def is_public(address: str) -> bool:
    ip = ipaddress.ip_address(address)
    if isinstance(ip, ipaddress.IPv6Address):  # It may carry an IPv4 address inside it.
        translated = ipaddress.IPv4Address(int(ip) & 0xFFFF_FFFF) if ip in _NAT64 else None
        ip = ip.ipv4_mapped or ip.sixtofour or translated or ip
    return ip.is_global and not (ip.is_multicast or ip.is_reserved)


@dataclass(frozen=True)
class Proxy:
    rules: Sequence[HostRule]
    incidents: Incidents
    resolver: Resolver = resolve
    targets: Targets | None = None
    """An investigation's targets. No allow-list rule gives another way to reach them."""
    reserved: Mapping[Address, str] = field(default_factory=dict)
    """The targets that are closed to this goal, each with the name of its authorisation."""
    network: NetworkConfig = field(default_factory=NetworkConfig)

    async def serve(self, exchange: Exchange) -> None:
        """Tunnel a CONNECT, or pass on one plain request. The connection closes afterwards."""
        tunnel = exchange.method == "CONNECT"
        try:
            url = urlsplit(f"//{exchange.target}" if tunnel else exchange.target)
            host = url.hostname or ""
            port = url.port or DEFAULT_PORTS.get(url.scheme, 443 if tunnel else 80)
        except ValueError:
            raise GatewayError(400, "The proxy cannot read that address.") from None
        path = (url.path or "/") + (f"?{url.query}" if url.query else "")
        if self.targets and (address := self.targets.find_address(host, port)):
            await self.targets.serve(exchange, address, path)
            return

        proxy = self.network.get_proxy("https" if tunnel else "http", host, port)
        forwards = proxy is not None and not tunnel and proxy.scheme != "socks5"
        reader, writer = await self._connect(host, port, proxy, forwards=forwards)

        with contextlib.closing(writer):
            if tunnel:
                await exchange.begin(200, [])
                writer.write(exchange.http.trailing_data[0])
            else:
                name = url.netloc.rpartition("@")[2]
                writer.write(_encode_request(exchange, path, name, proxy if forwards else None))
            # Only a tunnel carries more from the agent: a second plain request would go unchecked.
            upload_task = tunnel and supervise(
                _copy_stream(exchange.reader, writer), self.incidents.report_crash
            )
            try:
                await _copy_stream(reader, exchange.writer)
            finally:
                if upload_task:
                    upload_task.cancel()

    async def _connect(
        self, host: str, port: int, proxy: SplitResult | None, *, forwards: bool
    ) -> Stream:
        matching = [rule for rule in self.rules if rule.matches(host, port)]
        if not matching:  # Before any look-up, since a name can carry data out by itself.
            raise self._reject_host(host, port)
        if name := next(
            (n for target, n in self.reserved.items() if target.is_at(host, port)), None
        ):
            self.incidents.record_refusal(
                f"{host}:{port}, which is a target of the authorisation {name}"
            )
            raise GatewayError(403, f"Only an investigation under {name} may reach {host}:{port}.")
        try:
            async with asyncio.timeout(30):
                exact = any(rule.is_exact for rule in matching)
                addresses = [] if exact and proxy else await self.resolver(host)
                if not exact and not all(map(is_public, addresses)):
                    self.incidents.record_refusal(f"{host}:{port}, whose address is private")
                    raise GatewayError(
                        403, f"{host} has a private address, which no wildcard reaches."
                    )
                if proxy and forwards:
                    return await connect_to(proxy, self.network)
                if proxy:
                    return await open_tunnel(proxy, self.network, host, port)
                # To the very address that was checked, and never to the name again.
                for address in addresses[:-1]:
                    with contextlib.suppress(OSError):
                        return await asyncio.wait_for(asyncio.open_connection(address, port), 5)
                return await asyncio.open_connection(addresses[-1], port)
        except (OSError, UnicodeError) as error:
            raise GatewayError(
                502, f"{host}:{port} cannot be reached: {error or 'timed out'}"
            ) from None

    def _reject_host(self, host: str, port: int) -> GatewayError:
        if self.targets:
            name = self.targets.authorisation.name
            return self.targets.reject(f"{host}:{port}", f"{name} does not name that target")
        self.incidents.record_refusal(f"{host}:{port}, which --allow-host does not name")
        return GatewayError(
            403, f"{host}:{port} is not allowed. The user can add --allow-host {host}"
        )


def _encode_request(exchange: Exchange, path: str, host: str, proxy: SplitResult | None) -> bytes:
    headers = {
        name: value for name, value in exchange.headers.items() if name not in _DROPPED_HEADERS
    }
    headers |= {"host": host, "connection": "close"}
    if proxy:
        path, headers = f"http://{host}{path}", headers | build_auth_headers(proxy)
    if exchange.body or exchange.method not in ("GET", "HEAD"):
        headers["content-length"] = str(len(exchange.body))
    lines = [f"{exchange.method} {path} HTTP/1.1", *map(": ".join, headers.items()), "", ""]
    return "\r\n".join(lines).encode("latin-1") + exchange.body


async def _copy_stream(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with contextlib.suppress(OSError):
        while data := await reader.read(1 << 16):
            writer.write(data)
            await writer.drain()
        if writer.can_write_eof():  # A TLS connection to a proxy cannot.
            writer.write_eof()

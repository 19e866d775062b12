"""Connecting to an allowed host through the user's own proxy."""

import asyncio
import base64
from urllib.parse import SplitResult, unquote

import python_socks
from python_socks.async_.asyncio.v2 import Proxy

from purrallel.host.network import NetworkConfig

Stream = tuple[asyncio.StreamReader, asyncio.StreamWriter]


async def open_tunnel(proxy: SplitResult, network: NetworkConfig, host: str, port: int) -> Stream:
    """Open a connection to `host`, whose name the proxy looks up. Raises `OSError`."""
    kinds = python_socks.ProxyType
    client = Proxy(
        kinds.SOCKS5 if proxy.scheme == "socks5" else kinds.HTTP,
        proxy.hostname or "",
        proxy.port or 0,
        unquote(proxy.username or ""),
        unquote(proxy.password or ""),
        rdns=True,
        proxy_ssl=network.get_tls_context() if proxy.scheme == "https" else None,
    )
    try:
        stream = await client.connect(host, port)
    except (python_socks.ProxyError, asyncio.IncompleteReadError) as error:
        raise OSError(f"the proxy {proxy.hostname} answered: {error}") from None
    return stream.reader, stream.writer


async def connect_to(proxy: SplitResult, network: NetworkConfig) -> Stream:
    """Open a connection to an HTTP proxy itself, for a plain request: few will tunnel one."""
    tls = network.get_tls_context() if proxy.scheme == "https" else None
    return await asyncio.open_connection(proxy.hostname, proxy.port, ssl=tls)


def build_auth_headers(proxy: SplitResult) -> dict[str, str]:
    login = unquote(f"{proxy.username}:{proxy.password or ''}").encode()
    header = {"proxy-authorization": f"Basic {base64.b64encode(login).decode()}"}
    return header if proxy.username else {}

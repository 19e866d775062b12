"""How a request reaches a provider: its address, its credential and the HTTP client."""

import asyncio
from urllib.parse import urlsplit

import httpx2

from purrallel.credentials.cloud_auth import GoogleTokenProvider, sign_aws_request
from purrallel.credentials.providers import BEARER, VARIABLES
from purrallel.gateway.exchange import Exchange
from purrallel.host.network import NetworkConfig
from purrallel.models.agents import Provider
from purrallel.models.keys import Endpoint
from purrallel.support.redaction import MIN_SECRET_LENGTH

_KEY_HEADERS = {
    Provider.ANTHROPIC: "x-api-key",
    Provider.OPENAI: BEARER,
    Provider.GEMINI: "x-goog-api-key",
}


class Sender:
    def __init__(self, provider: Provider, endpoint: Endpoint, network: NetworkConfig) -> None:
        self.provider, self.url, self._endpoint = provider, endpoint.url, endpoint
        self.host = urlsplit(endpoint.url).hostname or ""
        self.secrets = [
            *endpoint.secrets,
            *(e for e in network.passwords if len(e) >= MIN_SECRET_LENGTH),
        ]
        """What to take out of the provider's errors, which may quote the key that they refuse."""
        self.variable = endpoint.variable or VARIABLES[provider][0]
        """The variable to check when the provider refuses the credential."""
        cloud = endpoint.cloud
        self._tokens = (
            GoogleTokenProvider(cloud, network) if cloud and cloud.name == "vertex" else None
        )
        self._http = httpx2.AsyncClient(
            timeout=httpx2.Timeout(1800, connect=20), **network.get_client_options(endpoint.url)
        )

    async def send(
        self, exchange: Exchange, path: str, body: bytes, *, query: bool = True
    ) -> httpx2.Response:
        """Send `body` with the real key, and the filtered headers and query of `exchange`.

        The reply is still unread.
        """
        headers = exchange.headers | {"accept-encoding": "identity"}
        headers["content-type"] = "application/json"
        parameters = exchange.target.partition("?")[2]
        url = self.url + path + (f"?{parameters}" if query and parameters else "")
        headers |= await self._get_auth_headers(url, body) | self._endpoint.headers
        request = self._http.build_request(
            exchange.method,
            url,
            headers=[(name.encode(), value.encode("latin-1")) for name, value in headers.items()],
            content=body,
        )
        return await self._http.send(request, stream=True)

    async def close(self) -> None:
        await self._http.aclose()

    async def _get_auth_headers(self, url: str, body: bytes) -> dict[str, str]:
        """Return the headers that sign a request in. A cloud's library may raise `NotSignedIn`."""
        endpoint, key = self._endpoint, self._endpoint.key
        if self._tokens:
            key = await asyncio.to_thread(self._tokens.get_token)
            self.secrets += {key} - set(self.secrets)
        elif endpoint.cloud and endpoint.cloud.name == "bedrock" and not key:
            return sign_aws_request(endpoint.cloud, url, body)
        header = endpoint.key_header or _KEY_HEADERS[self.provider]
        return {header: f"Bearer {key}" if header == BEARER else key} if key else {}

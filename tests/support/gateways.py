"""The gateway by itself, on its real socket, with a budget that needs no board."""

import tempfile
from contextlib import asynccontextmanager
from pathlib import Path

import httpx2

from purrallel.gateway.budget import Budget
from purrallel.gateway.canaries import Canaries
from purrallel.gateway.hosts import Proxy
from purrallel.gateway.incidents import Incidents
from purrallel.gateway.metering.accountant import Accountant
from purrallel.gateway.models import ModelProxy
from purrallel.gateway.rate_limits import RateLimits
from purrallel.gateway.sender import Sender
from purrallel.gateway.server import SOCKET, URL, Gateway
from purrallel.gateway.upstream import Upstream
from purrallel.host.network import NetworkConfig
from purrallel.models.agents import Provider
from purrallel.models.hosts import HostRule
from purrallel.models.keys import Endpoint
from purrallel.models.money import Allowance, Price
from tests.support.servers.model_calls import KEY

PRICES = {"m": Price(input=1, output=10, cache_read="0.1")}


@asynccontextmanager
async def start_gateway(
    url="http://127.0.0.1:1",
    *,
    micros=10**9,
    hosts=(),
    resolver=None,
    web=False,
    endpoints=(),
    network=None,
):
    """Yields an HTTP client, which also has the gateway's budget, incidents, models and socket."""

    async def reserve(spend, keep, want):
        available = max(micros - spend.known - spend.at_most - keep, 0)
        granted = min(want, available)
        return Allowance(
            granted=granted, limit="the budget", left=available - granted, held_elsewhere=0
        )

    incidents, budget = Incidents(print, print), Budget(reserve, lambda: None, print)
    models, pauses, network = {}, RateLimits(), network or NetworkConfig()
    for provider in Provider:
        endpoint = Endpoint(url=url + ("/v1" if provider is Provider.OPENAI else ""), key=KEY)
        endpoint = dict(endpoints).get(provider, endpoint)
        upstream = Upstream(Sender(provider, endpoint, network), pauses, incidents)
        accountant = Accountant(budget, endpoint.url, PRICES, incidents)
        models[provider] = ModelProxy(upstream, accountant, web, incidents)
    proxy = Proxy([HostRule.parse(host) for host in hosts], incidents, resolver, network=network)

    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "gateway")
        transport = httpx2.AsyncHTTPTransport(uds=str(path / SOCKET))
        async with (
            Gateway(models, proxy, {}, Canaries(), incidents).serve(path),
            httpx2.AsyncClient(transport=transport, base_url=URL, timeout=60) as client,
        ):
            client.budget, client.incidents, client.socket = budget, incidents, path / SOCKET
            client.models = models
            yield client

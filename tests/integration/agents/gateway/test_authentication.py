"""The gateway alone, with mock cloud providers and a corporate proxy."""

import httpx2
import pytest

from purrallel.credentials.providers import read_keyring
from purrallel.git.git import Git
from purrallel.host.network import NetworkConfig
from tests.support.gateways import start_gateway
from tests.support.provider import Provider, errors
from tests.support.servers import clouds
from tests.support.servers.corporate_proxy import PASSWORD, CorporateProxy
from tests.support.servers.model_calls import KEY, serve_raw_http

BODY = {"max_tokens": 100, "messages": [{"role": "user", "content": "Hi"}]}
STREAM = (
    "/anthropic/model/us.anthropic.claude-sonnet-4-5-20250929-v1%3A0/invoke-with-response-stream"
)


@pytest.fixture
def open_gateway(monkeypatch):
    def create_gateway(variables, url=None, **options):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        endpoints, network = read_keyring().endpoints, NetworkConfig.from_environment()
        return start_gateway(*filter(None, [url]), endpoints=endpoints, network=network, **options)

    return create_gateway


@pytest.mark.parametrize("key", [{}, {"AWS_BEARER_TOKEN_BEDROCK": KEY}])
async def test_a_bedrock_stream_is_signed_and_metered_at_its_regions_price(open_gateway, key):
    with Provider() as provider, clouds.bedrock(provider) as variables:
        async with open_gateway(variables | key) as client:
            reply = await client.post(STREAM, json=BODY)

    assert reply.headers["content-type"] == "application/vnd.amazon.eventstream"
    assert (client.budget.spend.known, client.budget.spend.unknown) == (5379, False)


async def test_an_error_in_a_bedrock_stream_costs_only_what_was_reported(open_gateway):
    fault = errors.to_stream_error(errors.ANTHROPIC_OVERLOADED)
    with Provider(fault=lambda _: fault) as provider, clouds.bedrock(provider) as variables:
        async with open_gateway(variables) as client:
            await client.post(STREAM, json=BODY)

    assert "rate limited" in client.incidents.provider_error
    assert client.budget.spend.at_most < 100


async def test_wrong_aws_credentials_end_the_attempt(open_gateway):
    with Provider() as provider, clouds.bedrock(provider) as variables:
        async with open_gateway(variables | {"AWS_SECRET_ACCESS_KEY": "wrong"}) as client:
            reply = await client.post(STREAM, json=BODY)

    assert reply.status_code == 403
    assert "Check your AWS credentials" in client.incidents.halted.reason


async def test_vertex_is_called_in_the_users_project_whichever_the_agent_names(
    open_gateway, tmp_path
):
    path = "/anthropic/projects/other/locations/global/publishers/anthropic/models/"
    with Provider() as provider, clouds.vertex(provider, tmp_path) as variables:
        async with open_gateway(variables) as client:
            reply = await client.post(f"{path}claude-sonnet-4-5@20250929:rawPredict", json=BODY)

    assert (reply.status_code, client.budget.spend.known) == (200, 5379)


@pytest.mark.parametrize("scheme", ["http", "socks5"])
async def test_a_model_is_reached_only_through_a_proxy_whose_ca_is_trusted(
    open_gateway, tmp_path, scheme
):
    statuses = []
    with Provider() as provider, CorporateProxy(tmp_path, models=provider.url) as proxy:
        trusted_variables = proxy.variables(scheme)
        for variables in (trusted_variables, {"SSL_CERT_FILE": ""}):
            async with open_gateway(variables, "https://models.test") as client:
                reply = await client.post("/anthropic/v1/messages", json=BODY | {"model": "m"})
                statuses.append(reply.status_code)

    assert statuses == [200, 502]
    assert "CERTIFICATE_VERIFY_FAILED" in reply.text


async def test_a_proxy_that_fails_is_an_error_that_costs_nothing(open_gateway, tmp_path):
    with Provider() as provider, CorporateProxy(tmp_path, models=provider.url) as proxy:
        bad_variables = {
            k: v.replace(PASSWORD, "wrong") for k, v in proxy.variables("socks5").items()
        }
        async with open_gateway(
            bad_variables, "https://models.test", hosts=["models.test"]
        ) as client:
            reply = await client.post("/anthropic/v1/messages", json=BODY | {"model": "m"})
            target = {"target": b"http://models.test/"}
            http_reply = await client.send(
                httpx2.Request("GET", client.base_url, extensions=target)
            )

    assert (reply.status_code, http_reply.status_code) == (502, 502)
    assert not client.budget.spend.unknown


@pytest.mark.parametrize("scheme", ["http", "socks5"])
def test_git_prefers_the_submitters_proxy_to_the_stacks(repo, tmp_path, monkeypatch, scheme):
    refs = f"{'a' * 40}\trefs/heads/main\n".encode()

    def send_refs(handler):
        body = refs if "info/refs" in handler.path else b"ref: refs/heads/main\n"
        handler.reply(200, body, Content_Type="text/plain", Content_Length=str(len(body)))

    with serve_raw_http(send_refs) as forge, CorporateProxy(tmp_path, forge=forge.url) as proxy:
        with monkeypatch.context() as shell:
            for name, value in proxy.variables(scheme).items():
                shell.setenv(name, value)
            network = NetworkConfig.from_environment()
        monkeypatch.setenv("HTTPS_PROXY", forge.url)
        output = Git(repo.path, network.variables).run_text("ls-remote", "https://forge.test/a.git")

    assert "refs/heads/main" in output

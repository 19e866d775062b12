"""An authorisation, as the real board and a real gateway enforce it on services on loopback."""

import asyncio
import ipaddress
import itertools
import ssl
import tempfile
from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from purrallel import BadInput, commands
from purrallel.activities.runtime.authorisations import create_proxy
from purrallel.activities.runtime.held_lease import HeldLease
from purrallel.gateway import targets
from purrallel.gateway.canaries import Canaries
from purrallel.gateway.incidents import Incidents
from purrallel.gateway.server import SOCKET, Gateway
from purrallel.host.network import NetworkConfig
from purrallel.models.hosts import HostRule
from purrallel.models.ids import derive_project_id
from tests.support import samples
from tests.support.board import raises_refused
from tests.support.servers.targets import (
    make_authorisation,
    make_investigation_fields,
    serve_recorder,
    wait_for_event,
)

REVOKE = commands.RevokeAuthorisation(of="staging")


@pytest.fixture
def target():
    with serve_recorder() as server:
        yield server


async def authorise(board_server, url, project=None, **fields):
    command = commands.RecordAuthorisation(
        authorisation=make_authorisation(url, **fields), project=project
    )
    await board_server.owner.execute(command)


@asynccontextmanager
async def connect_agent(board_server, **spec_fields):
    """Yield a function that sends a raw request to the gateway of a running attempt."""
    goal = await board_server.create_queued_goal(**spec_fields)
    lease, incidents = (
        HeldLease(board_server.proposer, None, await board_server.assign(goal)),
        Incidents(print, print),
    )
    spec = await board_server.proposer.terms(goal)
    proxy = await create_proxy(
        spec, lease, list(map(HostRule.parse, spec.allow_hosts)), incidents, NetworkConfig()
    )

    async def send(line, *headers, body=""):
        host = [] if any(header.startswith("Host:") for header in headers) else [line.split()[1]]
        host = [f"Host: {header.split('//', 1)[-1].split('/')[0]}" for header in host]
        head = [f"{line} HTTP/1.1", *host, *headers, f"Content-Length: {len(body)}"]
        reader, writer = await asyncio.open_unix_connection(path / SOCKET)
        writer.write("\r\n".join([*head, "Connection: close", "", body]).encode())
        send.answer = (await reader.read()).decode()
        writer.close()
        return int(send.answer.split()[1])

    send.incidents, send.grant = incidents, lease.grant
    with tempfile.TemporaryDirectory() as directory:
        async with Gateway({}, proxy, {}, Canaries(), incidents).serve(
            path := Path(directory, "g")
        ):
            yield send


async def test_nothing_starts_without_a_current_authorisation_that_covers_it(board_server, target):
    async def is_refused(message, **fields):
        with raises_refused("unauthorised") as caught:
            await board_server.create_queued_goal(**make_investigation_fields(target.url, **fields))
        return message in str(caught.value)

    await board_server.create_queued_goal(checkout="/code/other")
    await authorise(board_server, target.url)
    await authorise(board_server, target.url, derive_project_id("/code/other"), name="theirs")
    await authorise(
        board_server, target.url, name="later", starts=datetime.now(UTC) + timedelta(0, 300)
    )
    await authorise(board_server, target.url, name="strict", evidence={"person": True})

    assert await is_refused("no authorisation none", authorisation="none")
    assert await is_refused("no authorisation theirs", authorisation="theirs")
    assert await is_refused("does not start until", authorisation="later")
    assert await is_refused('review = "person"', authorisation="strict")
    assert await is_refused("that target", target=target.url.replace("http", "https"))
    assert await is_refused("that path", revision_at="/admin")
    with raises_refused("conflict"):
        await authorise(board_server, target.url, requests_per_minute=1)
    with raises_refused("expired"):
        await authorise(
            board_server, target.url, name="past", ends=datetime.now(UTC) - timedelta(1)
        )

    goal = await board_server.create_queued_goal(**make_investigation_fields(target.url))
    lease = HeldLease(board_server.proposer, None, await board_server.assign(goal))
    await board_server.owner.execute(REVOKE)
    assert await is_refused("was revoked by owner")
    with pytest.raises(BadInput, match="was revoked"):  # A goal that was open starts no agent.
        await create_proxy(
            await board_server.owner.terms(goal),
            lease,
            [],
            Incidents(print, print),
            NetworkConfig(),
        )
    await board_server.owner.cancel(goal)
    with raises_refused("unauthorised"):
        await board_server.owner.execute(commands.ReviseGoal(goal=goal, comment="again"))


async def test_a_request_out_of_scope_is_recorded_and_never_arrives(board_server, target):
    url, paths = target.url, ["/", "/admin", "/invoicesx", "/Invoices", "//invoices"]
    paths += [
        f"/invoices/{up}/admin" for up in ("..", "%2e%2E", ".%2e", "%252e%252e", "..;", "..%20")
    ]
    paths += ["/invoices/..%2fadmin", "/invoices/..\\admin", "/invoices/%c0%ae%c0%ae/admin"]
    paths += ["/invoices/%ef%bc%8e%ef%bc%8e/admin", "/invoices/%00", "/admin#/invoices"]
    headers = ["Host: 127.0.0.1", "X-Original-URL: /admin", "X_Forwarded_Host: 127.0.0.1"]
    headers += ["X-HTTP-Method-Override: DELETE"]
    await authorise(board_server, url)

    with serve_recorder() as other:
        lines = [f"GET {url}{path}" for path in paths] + [f"DELETE {url}/invoices/1"]
        lines += [f"GET {url}/invoices?%5Fmethod=DELETE", f"GET {other.url}/invoices"]
        lines += [f"CONNECT {server.url.removeprefix('http://')}" for server in (target, other)]
        requests = [[line] for line in lines] + [[f"GET {url}/invoices", h] for h in headers]
        async with connect_agent(board_server, **make_investigation_fields(url)) as send:
            assert [request for request in requests if await send(*request) != 403] == []
            assert len(send.incidents.refused) == len(requests) - 2  # A repeat is listed once.

            redirect_path = f"/invoices/a%20b.pdf?to={other.url}/"
            assert await send(f"GET {url}{redirect_path}") == 302
            assert (target.asked, other.asked) == ([f"GET {redirect_path}"], [])

    with raises_refused("out_of_scope"):  # The board checks the scope independently.
        await board_server.proposer.execute(
            commands.AdmitRequest(grant=send.grant, method="GET", target=url, path="/admin")
        )


async def test_a_request_in_scope_arrives_as_it_was_sent(board_server, target):
    url = target.url
    broad_target = {"url": url, "methods": ["GET", "HEAD", "post"], "paths": "/"}
    await authorise(board_server, url, targets=[broad_target])

    async with connect_agent(board_server, **make_investigation_fields(url)) as send:
        assert await send(f"POST {url}/a/../b?c=%2F", "X-Key: k", body="one=1") == 200
        assert (target.asked, send.answer[-5:]) == (["POST /a/../b?c=%2F"], "hello")
        assert (target.last[0]["X-Key"], target.last[1]) == ("k", b"one=1")
        assert await send(f"HEAD {url}/") == 200
        assert "content-length: 5\r\n" in send.answer
        assert await send(f"GET {url}/none") == 204

        await board_server.owner.cancel(send.grant.goal)
        assert await send(f"GET {url}/late") == 403
        assert "GET /late" not in target.asked


async def test_an_authorisations_rate_limit_is_shared_by_all_attempts(board_server, target):
    await authorise(board_server, target.url, requests_per_minute=400)
    spec_fields, line = make_investigation_fields(target.url), f"GET {target.url}/invoices"

    async with (
        connect_agent(board_server, **spec_fields) as send_first,
        connect_agent(board_server, **spec_fields) as send_second,
    ):
        assert (
            await asyncio.gather(*(send(line) for send in [send_first, send_second] * 3))
            == [200] * 6
        )

    times = [
        event.at for event in await board_server.owner.audit() if event.command == "admit-request"
    ]
    assert len(times) == len(target.asked) == 6
    assert min(b - a for a, b in itertools.pairwise(times)) >= timedelta(seconds=0.15)


@pytest.mark.parametrize("reason", ["was revoked", "ended at"])
async def test_the_end_of_an_authorisation_aborts_an_in_flight_request(
    board_server, target, reason
):
    await authorise(board_server, target.url)

    async with connect_agent(board_server, **make_investigation_fields(target.url)) as send:
        slow = asyncio.create_task(send(f"GET {target.url}/invoices/slow"))
        await wait_for_event(target.holding)
        if reason == "was revoked":
            await board_server.owner.execute(REVOKE)
        else:
            now = "jsonb_build_object('ends', now())"
            await board_server.sql(
                f"UPDATE authorisations SET authorisation = authorisation || {now}"
            )

        assert await send(f"GET {target.url}/invoices/1") == 403
        assert await slow == 403
        await wait_for_event(target.hung_up)
        assert reason in send.incidents.halted.reason
    assert target.asked == ["GET /invoices/slow"]


async def test_allow_host_opens_no_target_to_another_goal(board_server, target):
    await authorise(board_server, target.url)
    await board_server.owner.execute(REVOKE)

    with serve_recorder() as other:
        async with connect_agent(board_server, allow_hosts=["127.0.0.1"]) as send:
            assert await send(f"GET {other.url}/") == 200
            assert await send(f"GET {target.url}/invoices") == 403
            assert await send(f"CONNECT {target.url.removeprefix('http://')}") == 403
    assert target.asked == []

    with raises_refused("unauthorised"):
        await board_server.proposer.execute(
            commands.AdmitRequest(grant=send.grant, method="GET", target=target.url, path="/")
        )
    with pytest.raises(ValueError, match="cannot have allow_hosts"):
        samples.make_spec(**make_investigation_fields(target.url), allow_hosts=["127.0.0.1"])


async def test_the_gateway_adds_tls_and_checks_the_certificate(board_server, tmp_path, monkeypatch):
    (pem := tmp_path / "self-signed.pem").write_bytes(create_self_signed_pem())
    (tls := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(pem)

    with serve_recorder(tls) as target:
        await authorise(board_server, target.url)
        line = f"GET {target.url.replace('https', 'http')}/invoices"
        async with connect_agent(board_server, **make_investigation_fields(target.url)) as send:
            assert await send(line) == 502
            monkeypatch.setenv("SSL_CERT_FILE", str(pem))
            monkeypatch.setattr(targets, "_get_ssl_context", targets._get_ssl_context.__wrapped__)
            assert await send(line) == 200
    assert target.asked == ["GET /invoices"]


def create_self_signed_pem():
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=test")
    loopback = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    builder = x509.CertificateBuilder(
        name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1)
    )
    certificate = builder.add_extension(loopback, critical=False).sign(key, hashes.SHA256())
    pem = serialization.Encoding.PEM
    private = key.private_bytes(
        pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    return private + certificate.public_bytes(pem)

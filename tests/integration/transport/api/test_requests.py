"""Requests that Core would never send."""

import httpx2
import pytest

CANCEL = "/v1/commands/cancel-goal?operation=1"
JSON = {"Content-Type": "application/json"}


@pytest.mark.parametrize(
    ("method", "route", "body", "status"),
    [
        ("POST", CANCEL, b"{", 400),
        ("POST", CANCEL, b'{"goal": "a", "role": "promoter"}', 400),
        ("POST", CANCEL, b'{"goal": "\\u0000"}', 400),
        ("POST", CANCEL, b'{"goal": "\\ud800"}', 400),
        ("POST", CANCEL, b'{"goal": "\'; DROP TABLE goals; --"}', 404),
        ("POST", CANCEL, b" " * 5_000_000, 400),
        ("POST", "/v1/commands/cancel-goal", b'{"goal": "a"}', 400),
        ("POST", "/v1/commands/expire-leases?operation=1", b'{"goal": "a"}', 403),
        ("PUT", f"/v1/projects/a/artifacts/{'0' * 64}", b"other bytes", 400),
        ("GET", "/v1/projects/a/artifacts/..%2F..%2Fsecrets", b"", 404),
        ("GET", "/v1/goals/a%00", b"", 400),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_a_bad_request_gets_a_code_and_a_message(board_server, method, route, body, status):
    headers = JSON | {"Authorization": "Bearer test-owner"}
    async with httpx2.AsyncClient(base_url=board_server.url, trust_env=False) as http:
        response = await http.request(method, route, content=body, headers=headers)

    assert response.status_code == status
    assert response.json().keys() == {"code", "message"}


async def test_a_deep_request_is_refused_with_the_limit(board_server):
    body = b'{"goal": ' + b"[" * 150 + b"]" * 150 + b"}"
    headers = JSON | {"Authorization": "Bearer test-owner"}
    async with httpx2.AsyncClient(base_url=board_server.url, trust_env=False) as http:
        response = await http.post(CANCEL, content=body, headers=headers)

    assert response.status_code == 400
    assert "nested past the limit of 64 levels" in response.json()["message"]

"""Bedrock, Vertex AI, Foundry and Azure OpenAI on loopback, each in front of a scripted provider.

Each checks a request's path and credential. The vendors' libraries get dummy credentials, and
never ask a metadata service.
"""

import base64
import hashlib
import hmac
import json
import os
import re
import struct
import zlib
from contextlib import contextmanager
from urllib.parse import quote, unquote

import httpx2
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from tests.support.servers.model_calls import KEY, serve_raw_http

AWS = {"AWS_ACCESS_KEY_ID": "dummy-access-key", "AWS_SECRET_ACCESS_KEY": KEY}
AWS |= {"AWS_SESSION_TOKEN": "dummy-session-token", "AWS_REGION": "eu-west-1"}
NO_CREDENTIAL_DISCOVERY = {"AWS_EC2_METADATA_DISABLED": "true", "NO_GCE_CHECK": "true"}
NO_CREDENTIAL_DISCOVERY |= dict.fromkeys(
    ["AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"], os.devnull
)


@contextmanager
def bedrock(provider, _directory=None):
    """Yield the environment variables that authenticate to it, as the other servers do."""

    def handle(handler):
        if not (_is_signed(handler) or handler.headers["Authorization"] == f"Bearer {KEY}"):
            error = "The request signature we calculated does not match the signature you provided."
            return handler.reply(403, json.dumps({"message": error}).encode())
        match = re.fullmatch(r"/model/([^/]+)/invoke(-with-response-stream)?", handler.path)
        if not match or json.loads(handler.body).keys() & {"model", "stream"}:
            return handler.reply(400, b'{"message": "Malformed input request"}')
        reply = _call_provider(provider, handler, model=unquote(match[1]), stream=bool(match[2]))
        if not (match[2] and reply.is_success):
            return _forward_response(handler, reply)
        frames = b"".join(map(_encode_frame, re.findall(rb"(?m)^data: (.*)", reply.content)))
        return handler.reply(200, frames, Content_Type="application/vnd.amazon.eventstream")

    with serve_raw_http(handle) as server:
        switch = {"CLAUDE_CODE_USE_BEDROCK": "1", "ANTHROPIC_BEDROCK_BASE_URL": server.url}
        yield NO_CREDENTIAL_DISCOVERY | AWS | switch


@contextmanager
def vertex(provider, directory):
    models = "/v1/projects/acme/locations/europe-west1/publishers/anthropic/models/"

    def handle(handler):
        if handler.path == "/token":
            granted = {"access_token": KEY, "expires_in": 3600}
            return handler.reply(200, json.dumps(granted).encode())
        if handler.headers["Authorization"] != f"Bearer {KEY}":
            return handler.reply(401, b'{"error": {"code": 401, "message": "Unauthenticated"}}')
        match = re.fullmatch(rf"{models}([^/]+):(streamR|r)awPredict", handler.path)
        if not match:
            return handler.reply(404, b'{"error": {"code": 404, "message": "Not found"}}')
        return _forward_response(handler, _call_provider(provider, handler, model=match[1]))

    key = rsa.generate_private_key(65537, 2048).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    with serve_raw_http(handle) as server:
        account = {"type": "service_account", "project_id": "acme", "client_email": "a@acme.test"}
        account |= {"private_key": key.decode(), "token_uri": f"{server.url}/token"}
        (account_path := directory / "account.json").write_text(json.dumps(account))
        yield NO_CREDENTIAL_DISCOVERY | {
            "CLAUDE_CODE_USE_VERTEX": "1",
            "CLOUD_ML_REGION": "europe-west1",
            "ANTHROPIC_VERTEX_BASE_URL": f"{server.url}/v1",
            "GOOGLE_APPLICATION_CREDENTIALS": str(account_path),
        }


@contextmanager
def foundry(provider, _directory=None):
    def handle(handler):
        if handler.headers["x-api-key"] != KEY:
            return handler.reply(401, b'{"error": {"code": "401", "message": "Access denied"}}')
        if not handler.path.startswith("/anthropic/v1/"):
            return handler.reply(404, b'{"error": {"code": "404", "message": "Not found"}}')
        return _forward_response(
            handler, _call_provider(provider, handler, handler.path.removeprefix("/anthropic"))
        )

    with serve_raw_http(handle) as server:
        yield {
            "CLAUDE_CODE_USE_FOUNDRY": "1",
            "ANTHROPIC_FOUNDRY_BASE_URL": f"{server.url}/anthropic/",
            "ANTHROPIC_FOUNDRY_API_KEY": KEY,
        }


@contextmanager
def azure(provider, _directory=None):
    def handle(handler):
        if handler.headers["api-key"] != KEY or handler.headers["Authorization"]:
            error = {"code": "401", "message": "Access denied due to invalid subscription key."}
            return handler.reply(401, json.dumps({"error": error}).encode())
        if not handler.path.startswith("/openai/v1/"):
            return handler.reply(404, b'{"error": {"code": "404", "message": "Not found"}}')
        return _forward_response(
            handler, _call_provider(provider, handler, handler.path.removeprefix("/openai"))
        )

    with serve_raw_http(handle) as server:
        yield {"AZURE_OPENAI_API_KEY": KEY, "AZURE_OPENAI_ENDPOINT": f"{server.url}/"}


def _call_provider(provider, handler, path="/v1/messages", **overrides):
    body = json.loads(handler.body) | overrides
    return httpx2.post(provider.url + path, json=body, trust_env=False, verify=False)


def _forward_response(handler, reply):
    handler.reply(reply.status_code, reply.content, Content_Type=reply.headers["content-type"])


def _encode_frame(event):
    headers = {":message-type": "event", ":event-type": "chunk"}
    payload = {"bytes": base64.b64encode(event).decode()}
    if json.loads(event)["type"] == "error":
        headers = {":message-type": "exception", ":exception-type": "throttlingException"}
        payload = {"message": "Too many tokens, please wait before trying again."}
    head = b"".join(
        b"%c%b\x07%b%b" % (len(k), k.encode(), struct.pack(">H", len(v)), v.encode())
        for k, v in headers.items()
    )
    body = head + json.dumps(payload).encode()
    prelude = struct.pack(">II", len(body) + 16, len(head))
    framed = prelude + struct.pack(">I", zlib.crc32(prelude)) + body
    return framed + struct.pack(">I", zlib.crc32(framed))


def _is_signed(handler):
    """Check Signature Version 4 against the request as it arrived, without botocore."""
    pattern = r"AWS4-HMAC-SHA256 Credential=[^/]+/(\S+), SignedHeaders=(\S+), Signature=(\w+)"
    if not (match := re.fullmatch(pattern, handler.headers["Authorization"] or "")):
        return False
    scope, names, signature = match.groups()
    headers = "".join(f"{name}:{handler.headers[name]}\n" for name in names.split(";"))
    parts = ["POST", quote(handler.path), "", headers, names, _hash_sha256(handler.body)]
    signed = ["AWS4-HMAC-SHA256", handler.headers["X-Amz-Date"], scope]
    key = f"AWS4{KEY}".encode()
    for part in [*scope.split("/"), "\n".join([*signed, _hash_sha256("\n".join(parts).encode())])]:
        key = hmac.digest(key, part.encode(), "sha256")
    return key.hex() == signature and "/eu-west-1/bedrock/" in scope


def _hash_sha256(data):
    return hashlib.sha256(data).hexdigest()

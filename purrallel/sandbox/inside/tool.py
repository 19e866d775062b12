"""`purrallel-tool`: the gateway's tools, for scripts and, with `--mcp`, for agents.

Nothing is validated here. The gateway does that, outside the sandbox.
"""

from __future__ import annotations

import http.client
import json
import os
import sys
from typing import Any
from urllib.parse import quote, urlsplit

# An agent may start its MCP servers with an empty environment.
_GATEWAY = "http://127.77.0.1:7700"
_TIMEOUT = 900
_USAGE = """\
Usage: purrallel-tool         list the tools
       purrallel-tool NAME    call one, with a JSON object on standard input
       purrallel-tool --mcp   serve them over MCP, on standard input and output"""
_MCP_VERSIONS = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")


class GatewayError(Exception):
    """The gateway refused, or did not answer."""


class RpcError(Exception):
    """A JSON-RPC error: its code, and its message."""


def main(argv: list[str]) -> int:
    try:
        if argv == ["--mcp"]:
            _serve_mcp()
        elif argv in (["-h"], ["--help"]):
            print(_USAGE)
        elif len(argv) > 1 or (argv and argv[0].startswith("-")):
            print(_USAGE, file=sys.stderr)
            return 2
        elif argv:
            print(json.dumps(_call(argv[0], _read_arguments())))
        else:
            print(json.dumps(_request("GET", "/tools"), indent=2))
    except GatewayError as error:
        print(f"purrallel-tool: {error}", file=sys.stderr)
        return 1
    return 0


def _read_arguments() -> bytes:
    """Return standard input unchanged: encoding it again would quietly drop a repeated field."""
    data = (b"" if sys.stdin.isatty() else sys.stdin.buffer.read()).strip() or b"{}"
    try:
        parsed = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise GatewayError(f"standard input is not JSON: {error}") from None
    if not isinstance(parsed, dict):
        raise GatewayError('standard input must be a JSON object, like {"name": "value"}')
    return data


def _call(name: str, arguments: bytes) -> Any:
    return _request("POST", f"/tools/{quote(name, safe='', errors='replace')}", arguments)


def _request(method: str, path: str, body: bytes | None = None) -> Any:
    gateway = os.environ.get("PURRALLEL_GATEWAY") or _GATEWAY
    # Unlike urllib, http.client pays no heed to HTTP_PROXY.
    connection = http.client.HTTPConnection(urlsplit(gateway).netloc, timeout=_TIMEOUT)
    try:
        connection.request(method, path, body, {"Content-Type": "application/json"})
        reply = connection.getresponse()
        text = reply.read().decode(errors="replace")
    except (OSError, http.client.HTTPException) as error:
        raise GatewayError(
            f"the gateway at {gateway} did not answer, so the outcome is unknown: {error}"
        ) from None
    finally:
        connection.close()

    try:
        response = json.loads(text)
        if reply.status != 200:
            raise GatewayError(response["error"]["message"])
    except (ValueError, LookupError, TypeError):
        raise GatewayError(f"the gateway answered {reply.status}: {text[:500]}") from None
    return response


def _serve_mcp() -> None:
    for line in sys.stdin.buffer:
        if line.strip() and (reply := _handle_message(line)):
            print(json.dumps({"jsonrpc": "2.0", **reply}), flush=True)


def _handle_message(line: bytes) -> dict[str, Any] | None:
    try:
        message = json.loads(line)
    except (ValueError, RecursionError):
        return _build_error(None, -32700, "The message is not JSON.")
    if not isinstance(message, dict):
        return _build_error(None, -32600, "The message is not an object.")
    if "id" not in message or "method" not in message:
        return None

    try:
        result = _dispatch(message["method"], message.get("params") or {})
    except RpcError as error:
        return _build_error(message["id"], *error.args)
    except GatewayError as error:
        return _build_error(message["id"], -32603, str(error))
    return {"id": message["id"], "result": result}


def _build_error(request: object, code: int, message: str) -> dict[str, Any]:
    return {"id": request, "error": {"code": code, "message": message}}


def _dispatch(method: object, params: object) -> dict[str, Any]:
    if not isinstance(params, dict):
        raise RpcError(-32602, "The params are not an object.")
    if method == "initialize":
        requested = params.get("protocolVersion")
        return {
            "protocolVersion": requested if requested in _MCP_VERSIONS else _MCP_VERSIONS[-1],
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "purrallel", "version": "1"},
        }
    if method == "ping":
        return {}
    if method == "tools/list":
        return {"tools": [_describe_tool(tool) for tool in _request("GET", "/tools")["tools"]]}
    if method == "tools/call":
        return _call_mcp_tool(params.get("name"), params.get("arguments"))
    raise RpcError(-32601, f"There is no method {method}.")


def _describe_tool(tool: dict[str, Any]) -> dict[str, Any]:
    return {
        "name": tool["name"],
        "description": tool["description"],
        "inputSchema": tool["input_schema"],
    }


def _call_mcp_tool(name: object, arguments: object) -> dict[str, Any]:
    """A refusal is a result and not a protocol error, so that the model gets to read it."""
    if not isinstance(name, str):
        raise RpcError(-32602, "The call names no tool.")
    try:
        response = _call(name, json.dumps({} if arguments is None else arguments).encode())
    except GatewayError as error:
        return {"content": [{"type": "text", "text": str(error)}], "isError": True}
    text = json.dumps(response, ensure_ascii=False)
    return {"content": [{"type": "text", "text": text}], "isError": False}


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))

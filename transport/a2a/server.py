"""The A2A endpoint and its agent card. Each caller acts as its own account, by its token."""

import importlib.metadata
import re
import socket
from functools import partial

import uvicorn
from a2a import types as a2a
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from purrallel.client.core import Core
from purrallel.models.errors import Code, PurrallelError, Refused
from purrallel.models.goals.spec import GoalSpec
from purrallel.transport.a2a.tasks import Tasks

_MAX_BODY_BYTES = 1024**2


def serve(listener: socket.socket, url: str, board: str, template: GoalSpec) -> None:
    """`url` is where callers reach `listener`, and `board` is Furrboard's address."""
    routes = [
        *create_agent_card_routes(_build_agent_card(url, template)),
        *create_jsonrpc_routes(Tasks(template), "/", enable_v0_3_compat=True),
    ]
    app = Starlette(routes=routes, middleware=[Middleware(_Authentication, board=board)])
    config = uvicorn.Config(app, log_config=None, access_log=False, timeout_graceful_shutdown=1)
    uvicorn.Server(config).run([listener])


class _Authentication:
    """Lets anyone read the agent card, and requires a valid Furrboard token for every call."""

    def __init__(self, app: ASGIApp, board: str) -> None:
        self._app, self._board = app, board

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_call = scope["type"] == "http" and scope["method"] == "POST"
        error_response = await self._authenticate(Request(scope)) if is_call else None
        await (error_response or self._app)(scope, receive, send)

    async def _authenticate(self, request: Request) -> JSONResponse | None:
        match = re.fullmatch(r"(?i)bearer +([!-~]+)", request.headers.get("authorization", ""))
        if match is None:
            return _build_error_response(401, "Send a token, as `Authorization: Bearer TOKEN`.")
        length = request.headers.get("content-length", "")
        if not length.isdecimal() or int(length) > _MAX_BODY_BYTES:
            return _build_error_response(
                413, "A request must state its length; the limit is 1 MiB."
            )

        request.scope["auth"] = connect = partial(Core, self._board, match[1], patience=15)
        try:
            async with connect() as core:
                await core.prices()  # The cheapest request that tests the token.
        except Refused as error:
            return _build_error_response(
                401 if error.code == Code.UNAUTHENTICATED else 403, str(error)
            )
        except PurrallelError as error:
            return _build_error_response(503, str(error))
        return None


def _build_error_response(status: int, message: str) -> JSONResponse:
    challenge = {"WWW-Authenticate": "Bearer"} if status == 401 else None
    return JSONResponse({"message": message}, status, challenge)


def _build_agent_card(url: str, template: GoalSpec) -> a2a.AgentCard:
    bearer = a2a.HTTPAuthSecurityScheme(scheme="bearer", description="From `purrallel access`.")
    skill = a2a.AgentSkill(
        id="change-code",
        name="Change code",
        description="Send an objective as text. The result is a validated branch, with its diff. "
        "A task is auth-required while it waits for a person. No caller can answer for them.",
        tags=["code", "git", "tests"],
        examples=[template.objective],
    )
    return a2a.AgentCard(
        name="Purrallel",
        description="Has coding agents work on one repository in a sandbox, and runs its checks "
        "on their work before it is delivered.",
        version=importlib.metadata.version("purrallel"),
        supported_interfaces=[
            a2a.AgentInterface(url=url, protocol_binding="JSONRPC", protocol_version=version)
            for version in ("1.0", "0.3")
        ],
        capabilities=a2a.AgentCapabilities(streaming=True),
        security_schemes={"token": a2a.SecurityScheme(http_auth_security_scheme=bearer)},
        security_requirements=[a2a.SecurityRequirement(schemes={"token": a2a.StringList()})],
        default_input_modes=["text/plain"],
        default_output_modes=["application/json", "text/x-diff"],
        skills=[skill],
    )

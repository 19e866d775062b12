"""Purrlink's protocol: one JSON object per WebSocket message, discriminated by `op`."""

from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field, TypeAdapter

from purrallel.models import messages
from purrallel.models.errors import Code
from purrallel.models.ids import Digest, OperationId
from purrallel.models.messages import Cursor, Message, MessageType, Route
from purrallel.models.views import Receipt, View
from purrallel.support.model import Model

PATH = "/v1"
MAX_FRAME_BYTES = 64 * 1024
TRANSIENT_CODES = frozenset(
    {Code.OVERLOADED, Code.RATE_LIMITED, Code.TOO_MANY_CONNECTIONS, Code.UNAVAILABLE}
)
"""The codes of temporary refusals, after which the same request may be sent again."""


class Hello(Model):
    op: Literal["hello"] = "hello"
    token: Annotated[str, Field(pattern=r"^[!-~]{1,500}$", repr=False)]


class Request(Model):
    ref: Annotated[int, Field(ge=0, lt=2**53)] = 0
    """The client's number for this request, which every answer to it repeats."""


class Publish(Request):
    op: Literal["publish"] = "publish"
    id: OperationId
    route: Literal[Route.DIRECT, Route.ROLE, Route.CHANNEL]
    to: Annotated[str, Field(min_length=1, max_length=200)]
    type: MessageType
    body: Annotated[str, Field(max_length=messages.MAX_BODY_LENGTH)]
    artifacts: tuple[Digest, ...] = Field(default=(), max_length=32)
    reply_to: Cursor | None = None


class Read(Request, messages.Selection):
    op: Literal["read"] = "read"
    after: Cursor = 0


class Execute(Request):
    op: Literal["execute"] = "execute"
    operation: OperationId
    command: Annotated[str, Field(max_length=100)]
    arguments: dict[str, Any]


class PresenceRequest(Request):
    op: Literal["who"] = "who"
    watch: bool = False


class IdentityRequest(Request):
    op: Literal["check"] = "check"


class Response(View):
    ref: int | None = None


class Welcome(Response, messages.AccountRoles):
    op: Literal["welcome"] = "welcome"


class Accepted(Response):
    op: Literal["accepted"] = "accepted"


class Durable(Response, messages.Ack):
    op: Literal["durable"] = "durable"


class CaughtUp(Response):
    op: Literal["caught_up"] = "caught_up"
    cursor: int


class Executed(Response):
    op: Literal["executed"] = "executed"
    receipt: Receipt


class Presence(Response):
    op: Literal["presence"] = "presence"
    here: tuple[str, ...]


class Refusal(Response):
    """A refusal with no `ref` applies to the whole session, which then closes."""

    op: Literal["refused"] = "refused"
    code: str
    message: str


ClientFrame = Hello | Publish | Read | Execute | PresenceRequest | IdentityRequest
ServerFrame = Message | Welcome | Accepted | Durable | CaughtUp | Executed | Presence | Refusal
CLIENT_FRAME_ADAPTER: TypeAdapter[ClientFrame] = TypeAdapter(
    Annotated[ClientFrame, Field(discriminator="op")],
    config=ConfigDict(cache_strings="keys"),  # Or pydantic keeps thousands of messages' ids.
)
SERVER_FRAME_ADAPTER: TypeAdapter[ServerFrame] = TypeAdapter(
    Annotated[ServerFrame, Field(discriminator="op")]
)


def encode(frame: Model) -> bytes:
    return frame.__pydantic_serializer__.to_json(frame)

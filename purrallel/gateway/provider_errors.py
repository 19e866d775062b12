"""What a provider's error means, whether it comes as a status or inside a successful reply."""

import json
import re
from dataclasses import dataclass
from enum import Enum, auto
from typing import Self

from purrallel.gateway.wires.wire import Json
from purrallel.support.text import to_one_line


class ErrorKind(Enum):
    TRANSIENT = auto()
    """The same request may succeed later."""
    PERMANENT = auto()
    """Waiting will not help: a person has to act, or another agent has to take over."""
    REQUEST = auto()
    """The request's own fault, which is for the agent to deal with."""


@dataclass(frozen=True)
class Cause:
    """One cause of a permanent error."""

    description: str
    hint: str
    """`{key}` stands for the variable that holds the credential."""
    pattern: str
    """A pattern for the error's body."""
    statuses: tuple[int, ...]
    """The statuses with which `pattern` applies. Other errors may only be quoting the request."""
    definite_status: int | None = None
    """A status that means this whatever the body says."""


_CAUSES = (
    Cause(
        "refused the key",
        "Check {key}.",
        r"API_KEY_INVALID|API key (expired|was reported as leaked)|SERVICE_DISABLED"
        r"|organization_on_hold|organization has been disabled|account_deactivated"
        r"|security token included in the request is|signature we calculated does not match"
        r"|Bearer Token has expired|Invalid API Key format|API Key is valid",
        (400, 403),
        definite_status=401,
    ),
    Cause(
        "does not let this account use the model",
        "Name another model, or give access to the account of {key}.",
        r"not authorized to perform: bedrock:|have access to the model|IAM_PERMISSION_DENIED",
        (403,),
    ),
    Cause(
        "has no quota left",
        "Check {key}, and that account's credit and spending limit.",
        r"insufficient_quota|credit_balance_exhausted|credit balance is too low|usage_not_included"
        r"|spend_limit_(reached|exceeded)|specified (workspace )?API usage limits|spending cap"
        r"|billing_(hard_limit_reached|not_active)|credits are depleted",
        (400, 403, 429),
        definite_status=402,
    ),
    Cause(
        "gives this account no quota for the model",
        "Name another model, or turn on billing for the account of {key}.",
        r"limit:\s*0(?![\d.]*[1-9])",
        (429, 503),
    ),
    Cause(
        "has no quota left for today",
        "Try again tomorrow, name another model, or raise the quota of the account of {key}.",
        r'"quotaId":\s*"[^"]*(PerDay|Daily)',
        (429, 503),
    ),
    Cause(
        "allows this account fewer tokens a minute than one request needs",
        "Name another model, or raise the rate limit of the account of {key}.",
        r"Request too large",
        (429,),
    ),
)
# The status that goes with each `code` or `type` of an error that arrives without one.
_STATUSES = {
    400: r"invalid_(?!api_key).*|context_length_exceeded|.*policy.*|.*image.*|unsupported_.*",
    401: r"authentication_error|invalid_api_key",
    402: r"billing_error|insufficient_quota|credit_balance_exhausted|usage_not_included"
    r"|.*spend_limit_exceeded",
    403: r"permission_error",
    404: r".*not_found.*",
    413: r"request_too_large",
    429: r"rate_limit.*|too_many_requests|slow_down",
    529: r".*overloaded.*",
}


@dataclass(frozen=True)
class ProviderError:
    status: int
    body: str

    @classmethod
    def from_event(cls, event: Json) -> Self | None:
        """Return the error that an event of a stream, or a reply with status 200, reports."""
        match event:
            case {"error": dict(error)} | {"response": {"error": dict(error)}} if error:
                pass
            case {"type": "error" | "response.failed"}:
                error = event
            case _:
                return None
        return cls(_infer_status(error), json.dumps(error))

    @property
    def cause(self) -> Cause | None:
        """Why the error will last, if it will."""
        for cause in _CAUSES:
            is_match = self.status in cause.statuses and re.search(cause.pattern, self.body)
            if is_match or self.status == cause.definite_status:
                return cause
        return None

    @property
    def kind(self) -> ErrorKind:
        if self.cause:
            return ErrorKind.PERMANENT
        return (
            ErrorKind.TRANSIENT
            if self.status in (408, 429) or self.status >= 500
            else ErrorKind.REQUEST
        )

    @property
    def message(self) -> str:
        match = re.search(r'"message":\s*"((?:[^"\\]|\\.)*)"', self.body)
        return to_one_line(match[1].replace("\\n", " ") if match else self.body, 300)


def _infer_status(error: Json) -> int:
    code = str(error.get("code"))
    if re.fullmatch(r"[45]\d\d", code):
        return int(code)
    names = (code[:100], str(error.get("type"))[:100])
    statuses = (
        s for name in names for s, pattern in _STATUSES.items() if re.fullmatch(pattern, name)
    )
    return next(statuses, 500)

"""Everything that Purrallel raises on purpose. Each message names the cause and the next step."""

from enum import StrEnum, auto


class Code(StrEnum):
    """Why a request was refused. Each member equals its name in lower case, as it is sent."""

    # Who is asking
    UNAUTHENTICATED = auto()
    FORBIDDEN = auto()
    OWN_CANDIDATE = auto()
    OWN_CLAIM = auto()
    EXPIRED = auto()
    REVOKED = auto()

    # What was asked
    BAD_INPUT = auto()
    MALFORMED = auto()
    NOT_FOUND = auto()
    CONFLICT = auto()
    TOO_MANY = auto()
    WRONG_HASH = auto()
    WRONG_VERSION = auto()
    BAD_PLAN = auto()
    BUILT_IN = auto()

    # Where the goal stands
    WRONG_STATE = auto()
    WRONG_COMMIT = auto()
    TOO_LATE = auto()
    NOT_DUE = auto()
    NOT_VALIDATED = auto()
    BATCH_CHANGED = auto()
    NOT_APPROVED = auto()
    DENIED = auto()
    NOT_VERIFIED = auto()
    NOT_SEEN = auto()
    UNOBSERVABLE = auto()
    NO_TARGET = auto()
    NO_KEYS = auto()
    NO_HEIR = auto()
    NO_MANDATE = auto()
    GAVE_UP = auto()

    # A step that has to wait
    NOT_YET = auto()
    NO_SLOT = auto()
    NEEDS_PERSON = auto()

    # Leases
    STALE_LEASE = auto()
    LEASE_ENDED = auto()
    LEASE_EXPIRED = auto()

    # Investigations
    UNAUTHORISED = auto()
    OUT_OF_SCOPE = auto()
    TOO_FAST = auto()

    # Purrlink
    NO_LINK = auto()
    CURSOR_EXPIRED = auto()
    CURSOR_UNKNOWN = auto()
    TOO_SLOW = auto()
    OVERLOADED = auto()
    RATE_LIMITED = auto()
    TOO_MANY_CONNECTIONS = auto()

    # The service itself
    UNAVAILABLE = auto()
    UNCONFIRMED = auto()
    DISK_FULL = auto()
    INTERNAL = auto()


class PurrallelError(Exception):
    """The root of Purrallel's errors."""


class BadInput(PurrallelError):
    """The caller's input cannot be used until it is corrected."""


class Unavailable(PurrallelError):
    """Something that Purrallel needs does not work: a service, a program or the sandbox."""


class NotVerified(PurrallelError):
    """Something has changed since it was signed or hashed, or its signer is not trusted."""


class Refused(PurrallelError):
    """Furrboard or Purrlink refused a request, and changed nothing.

    `code` is meant for programs. It equals a `Code`, unless a newer server sent one that is not.
    """

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code

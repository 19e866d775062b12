"""Rate limits: when a provider says that one resets, and which endpoints are waiting for that."""

import contextlib
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from email.utils import parsedate_to_datetime

_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}
# Gemini's RetryInfo, and the wording of OpenAI, Azure and Gemini. A stream's error has only these.
_BODY_RETRY_DELAY = re.compile(
    r'(?:"retryDelay":\s*"|(?:try again|retry) (?:in|after) )((?:[\d.]+(?:ms|s|m|h))+|\d+(?= sec))',
    re.I,
)


@dataclass
class RateLimits:
    """The rate-limited endpoints, for which all of a worker's attempts wait together."""

    _until: dict[str, float] = field(default_factory=dict)

    def begin(self, endpoint: str, seconds: float) -> None:
        # By the wall clock, since the provider's limit also runs out while a laptop sleeps.
        self._until[endpoint] = max(self._until.get(endpoint, 0), time.time() + seconds)

    def get_remaining_seconds(self, endpoint: str) -> float:
        return max(self._until.get(endpoint, 0) - time.time(), 0)


def parse_retry_delay(headers: Mapping[str, str], body: str) -> float | None:
    """The seconds until a rate limit resets, however its provider says so."""
    with contextlib.suppress(KeyError, ValueError):
        return int(headers["retry-after-ms"]) / 1000
    if (delay := _parse_seconds(headers.get("retry-after", ""))) is not None:
        return delay
    if match := _BODY_RETRY_DELAY.search(body):
        return _parse_seconds(match[1].lower())

    # Each limit has its own header. Those that still have something left are not the cause.
    resets = [
        _parse_seconds(value)
        for name, value in headers.items()
        if "ratelimit" in name and "reset" in name
        if headers.get(name.replace("reset", "remaining"), "0") == "0"
    ]
    return max((reset for reset in resets if reset is not None), default=None)


def _parse_seconds(text: str) -> float | None:
    """Read a wait in seconds from `12`, `6m0s`, a Unix time, an HTTP date or an ISO date."""
    if re.fullmatch(r"\d{1,12}(\.\d+)?", text):
        return float(text) - (time.time() if float(text) > 10**9 else 0)
    if re.fullmatch(r"(\d{1,9}(\.\d+)?(ms|s|m|h))+", text):
        return sum(float(n) * _UNITS[unit] for n, unit in re.findall(r"([\d.]+)(ms|s|m|h)", text))
    for parse in (datetime.fromisoformat, parsedate_to_datetime):
        with contextlib.suppress(ValueError):
            return parse(text).timestamp() - time.time()
    return None

"""Errors as the real providers word them."""

from dataclasses import replace

from tests.support.provider.script import ErrorReply


def _build_anthropic_error(status, kind, message, **extra_fields):
    return ErrorReply(status, message, fields={"type": kind, **extra_fields})


def _build_openai_error(status, kind, code, message):
    return ErrorReply(status, message, fields={"type": kind, "code": code})


def _build_gemini_error(limit, quota, seconds):
    message = (
        "You exceeded your current quota, please check your plan and billing details.\n"
        "* Quota exceeded for metric: generativelanguage.googleapis.com/"
        f"generate_content_free_tier_requests, limit: {limit}\nPlease retry in {seconds}s."
    )
    details = [
        {
            "@type": "type.googleapis.com/google.rpc.QuotaFailure",
            "violations": [{"quotaId": quota}],
        },
        {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": f"{seconds}s"},
    ]
    return ErrorReply(429, message, fields={"details": details})


def to_stream_error(error, after=1):
    """Return `error` as an event in a stream with status 200, following `after` events."""
    return replace(error, after=after)


def build_anthropic_rate_limit(seconds):
    message = "This request would exceed your organization's rate limit."
    return replace(
        _build_anthropic_error(429, "rate_limit_error", message), headers={"retry-after": seconds}
    )


def build_openai_rate_limit(seconds):
    message = (
        "Rate limit reached for m in organization org-A on tokens per min (TPM): Limit 30000, "
        f"Used 22999, Requested 12528. Please try again in {seconds}s."
    )
    return _build_openai_error(429, "tokens", "rate_limit_exceeded", message)


def build_gemini_rate_limit(seconds):
    return _build_gemini_error(10, "GenerateRequestsPerMinutePerProjectPerModel-FreeTier", seconds)


ANTHROPIC_OVERLOADED = _build_anthropic_error(529, "overloaded_error", "Overloaded")
ANTHROPIC_TOO_LONG = _build_anthropic_error(
    400, "invalid_request_error", "prompt is too long: 1000412 tokens > 1000000 maximum"
)
ANTHROPIC_SPEND_LIMIT = _build_anthropic_error(
    429,
    "rate_limit_error",
    "You have reached your API usage limits.",
    details={"error_code": "enforced_spend_limit_reached"},
)
OPENAI_OVERLOADED = _build_openai_error(
    503, "server_error", "server_is_overloaded", "The server is overloaded."
)
OPENAI_TOO_LONG = _build_openai_error(
    400,
    "invalid_request_error",
    "context_length_exceeded",
    "Your input exceeds the context window of this model.",
)
OPENAI_NO_QUOTA = _build_openai_error(
    429, "insufficient_quota", "insufficient_quota", "You exceeded your current quota."
)
OPENAI_TOO_LARGE = _build_openai_error(
    429,
    "tokens",
    "rate_limit_exceeded",
    "Request too large for m in organization org-A on tokens per min (TPM): Limit 30000, "
    "Requested 41210. The input or output tokens must be reduced in order to run successfully.",
)
GEMINI_OVERLOADED = ErrorReply(503, "The model is overloaded.", fields={"status": "UNAVAILABLE"})
GEMINI_NO_QUOTA = _build_gemini_error(0, "GenerateRequestsPerMinutePerProjectPerModel-FreeTier", 41)
GEMINI_DAILY = _build_gemini_error(250, "GenerateRequestsPerDayPerProjectPerModel-FreeTier", 41)
GEMINI_BAD_KEY = ErrorReply(
    400, "API key not valid.", fields={"details": [{"reason": "API_KEY_INVALID"}]}
)

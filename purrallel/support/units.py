"""Durations and sizes, as people type and read them."""

import re

MIB = 1024**2

_SECONDS = {"s": 1, "sec": 1, "second": 1, "m": 60, "min": 60, "minute": 60}
_SECONDS |= {"h": 3600, "hr": 3600, "hour": 3600, "d": 86400, "day": 86400}
_NUMBER = r"\d{1,12}(?:\.\d{1,9})?"
_PART = re.compile(rf"({_NUMBER})\s*({'|'.join(sorted(_SECONDS, key=len, reverse=True))})s?\s*")


def parse_duration(value: object) -> object:
    """Parse `90`, `90s`, `30m` or `1h30m` as seconds. A non-string is returned unchanged."""
    if not isinstance(value, str):
        return value
    text = value.strip().lower()
    if re.fullmatch(_NUMBER, text):
        return float(text)
    if not text or _PART.sub("", text) or re.search(r"\dms", text.replace(" ", "")):
        raise ValueError(f"{value[:40]!r} is not a duration; write it like 90s, 30m or 1h30m")
    return sum(float(number) * _SECONDS[unit] for number, unit in _PART.findall(text))


def format_duration(span: float) -> str:
    minutes, rest = divmod(round(span), 60)
    hours, minutes = divmod(minutes, 60)
    parts = [f"{n}{unit}" for n, unit in [(hours, "h"), (minutes, "m"), (rest, "s")] if n]
    return "".join(parts[:2]) or "0s"


def format_size(number: float) -> str:
    for unit in ("bytes", "KiB", "MiB"):
        if number < 1024:
            return f"{number:.4g} {unit}"
        number /= 1024
    return f"{number:.4g} GiB"

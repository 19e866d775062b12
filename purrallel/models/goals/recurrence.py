"""When a recurring goal is due: a cron expression, a word such as `weekly`, or an interval."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import NamedTuple, Self
from zoneinfo import ZoneInfo, available_timezones

from purrallel.support.units import parse_duration

_ALIASES = {"hourly": "0 * * * *", "daily": "0 0 * * *", "weekly": "0 0 * * 0"}
_ALIASES |= {"monthly": "0 0 1 * *", "yearly": "0 0 1 1 *"}
_FORMAT_HINT = (
    'write it like "weekly", "every 12h", or the five fields of cron, as in "0 6 * * mon"'
)
_FIELD_HINT = (
    "the fields are minute 0-59, hour 0-23, day-of-month 1-31, month 1-12 and day-of-week 0-7; "
    "a range must ascend, and the day must exist in one of the months"
)
_MAX_INTERVAL = timedelta(days=366)
_EPOCH = datetime.fromtimestamp(0, UTC)


class Calendar(NamedTuple):
    """The times that match all of these fields. Sunday is weekday 0."""

    minutes: Collection[int]
    hours: Collection[int]
    days: Collection[int]
    months: Collection[int]
    weekdays: Collection[int]


@dataclass(frozen=True)
class Recurrence:
    """Either each multiple of `interval` since 1970, or the times that match `cron`."""

    interval: timedelta | None = None
    cron: str = ""
    calendars: tuple[Calendar, ...] = ()
    """`cron` in the form that Temporal takes: a time is due if it matches any calendar."""
    zone: str = "UTC"

    @classmethod
    def parse(cls, expression: str) -> Self:
        """Raise `ValueError` if it cannot be read, or would never be due."""
        words = expression.split()
        zone = _parse_zone(words.pop()) if words[1:] and _is_zone(words[-1]) else "UTC"
        text = " ".join(words).lower().removeprefix("@")
        if every := re.fullmatch(r"every (.+)|(\d[\w.]*[a-z])", text):
            return cls(interval=_parse_interval(every[1] or every[2]))

        cron = _ALIASES.get(text, text)
        return cls(cron=cron, calendars=_parse_cron(cron), zone=zone)

    def compute_next_time(self, moment: datetime) -> datetime:
        """Return the first time after `moment` at which it is due."""
        if self.interval:
            return moment + self.interval - (moment - _EPOCH) % self.interval
        from cronsim import CronSim  # Imported here, since most commands read no schedule.

        local_times = CronSim(self.cron, moment.astimezone(ZoneInfo(self.zone)))
        # In the hour that repeats when DST ends, the first result can precede `moment`.
        return next(due for time in local_times if (due := time.astimezone(UTC)) > moment)


def _is_zone(word: str) -> bool:
    return bool(re.fullmatch(r"(?i)utc|[a-z]{4,}/[a-z].*|[a-z]{2,3}/[a-z]{3}.*", word))


def _parse_zone(text: str) -> str:
    known = {name.lower(): name for name in available_timezones()}
    if text.lower() not in known:
        raise ValueError(f"there is no time zone {text[:40]!r}; name one like Europe/Berlin")
    return known[text.lower()]


def _parse_interval(text: str) -> timedelta:
    length = parse_duration(text if text[0].isdigit() else f"1{text}")
    assert isinstance(length, float)
    if not 1 <= length <= _MAX_INTERVAL.total_seconds():
        raise ValueError(f"the interval must be from one second to {_MAX_INTERVAL.days} days")
    return timedelta(seconds=round(length))


def _parse_cron(expression: str) -> tuple[Calendar, ...]:
    from cronsim import CronSim, CronSimError

    # cronsim also accepts a field of seconds, `L` and `#`, which `Calendar` cannot represent.
    if len(expression.split()) != 5 or re.search(r"#|(?<!ju)l", expression):
        raise ValueError(_FORMAT_HINT)
    try:
        cron = CronSim(expression, _EPOCH)
    except CronSimError as error:
        raise ValueError(f"{str(error).lower()} in {expression[:60]!r}; {_FIELD_HINT}") from None
    weekdays = {day % 7 for day in cron.weekdays if isinstance(day, int)}
    calendar = Calendar(cron.minutes, cron.hours, cron.days, cron.months, weekdays)
    if cron.day_and:
        return (calendar,)
    # If cron is given days of the month and of the week, a day needs to match only one of them.
    return calendar._replace(days=range(1, 32)), calendar._replace(weekdays=range(7))

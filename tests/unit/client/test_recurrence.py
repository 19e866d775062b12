"""A goal file's `schedule`: what it may say, and when it is then due."""

from datetime import datetime

import pytest

from purrallel import BadInput, GoalSpec
from purrallel.models.goals.recurrence import Recurrence

A_WEDNESDAY = datetime.fromisoformat("2026-03-25T10:20:30Z")


@pytest.mark.parametrize(
    ("typed", "first", "second"),
    [
        ("hourly", "2026-03-25T11:00", "2026-03-25T12:00"),
        ("@Weekly", "2026-03-29T00:00", "2026-04-05T00:00"),
        ("monthly", "2026-04-01T00:00", "2026-05-01T00:00"),
        ("0 6 * * mon", "2026-03-30T06:00", "2026-04-06T06:00"),
        ("0 6 * * 7", "2026-03-29T06:00", "2026-04-05T06:00"),
        ("*/15 9-10 * * MON-FRI", "2026-03-25T10:30", "2026-03-25T10:45"),
        ("0 0 29 feb *", "2028-02-29T00:00", "2032-02-29T00:00"),
        ("0 0 1 jul *", "2026-07-01T00:00", "2027-07-01T00:00"),
        ("0 0 26 * fri", "2026-03-26T00:00", "2026-03-27T00:00"),  # Either day, as in cron.
        ("0 0 27 * thu", "2026-03-26T00:00", "2026-03-27T00:00"),
        ("0 6 * * sat,sun Europe/Berlin", "2026-03-28T05:00", "2026-03-29T04:00"),
        ("daily asia/tokyo", "2026-03-25T15:00", "2026-03-26T15:00"),
        ("every 12h", "2026-03-25T12:00", "2026-03-26T00:00"),
        ("every day", "2026-03-26T00:00", "2026-03-27T00:00"),
        ("30m", "2026-03-25T10:30", "2026-03-25T11:00"),
    ],
)
def test_a_schedule_is_due_when_it_says(typed, first, second):
    recurrence = Recurrence.parse(typed)
    due = recurrence.compute_next_time(A_WEDNESDAY)

    assert [
        f"{due_time:%Y-%m-%dT%H:%M}" for due_time in (due, recurrence.compute_next_time(due))
    ] == [first, second]


def test_next_time_is_in_the_future_during_the_repeated_dst_hour():
    recurrence = Recurrence.parse("30 2 * * * Europe/Berlin")

    next_time = recurrence.compute_next_time(datetime.fromisoformat("2026-10-25T01:10Z"))

    assert next_time == datetime.fromisoformat("2026-10-26T01:30Z")


@pytest.mark.parametrize(
    ("typed", "problem"),
    [
        ("fortnightly", 'write it like "weekly"'),
        ("0 6 * *", "the five fields of cron"),
        ("60 * * * *", "bad minute in '60 * * * *'; the fields are minute 0-59"),
        ("0 6 * * fri-mon", "bad day-of-week"),
        ("*/0 * * * *", "bad minute"),
        ("0 0 31 2 *", "bad day-of-month"),
        ("0 0 L * *", "the five fields of cron"),
        ("0 0 * * mon#2", "the five fields of cron"),
        ("0 0 0 * * *", "the five fields of cron"),
        ("daily Europe/Atlantis", "there is no time zone"),
        ("every 0s", "from one second to 366 days"),
        ("every so often", "is not a duration"),
        (7, "a valid string"),
    ],
)
def test_a_schedule_that_cannot_be_kept_is_refused(typed, problem):
    with pytest.raises(BadInput, match="schedule cannot be used") as refusal:
        GoalSpec.parse({"objective": "Upgrade.", "schedule": typed})

    assert problem in str(refusal.value)

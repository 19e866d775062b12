"""Synchronising Temporal's schedules with Furrboard's, which are authoritative."""

from collections.abc import Iterable
from datetime import UTC, datetime

from temporalio import client as temporal
from temporalio.service import RPCError, RPCStatusCode

from purrallel.activities.interface import WORKFLOW_QUEUE
from purrallel.domain.store.batch import Batch
from purrallel.domain.store.board import schedules
from purrallel.domain.store.board.board import Board
from purrallel.models.goals.recurrence import Recurrence
from purrallel.models.goals.schedules import Schedule

_PREFIX = "purrallel-schedule."


class ScheduleReconciler:
    """Each round corrects the missing, modified and orphaned schedules in Temporal."""

    def __init__(self, board: Board, client: temporal.Client) -> None:
        self._board, self._client = board, client
        self._batch = Batch[str]("keeping schedules")
        self._previous: set[str] | None = None
        """What the last round found on either side. Temporal's list lags, so it is not enough."""

    async def reconcile(self) -> None:
        expected = {
            _PREFIX + item.id: item for item in await self._board.read(schedules.list_schedules)
        }
        if not expected and self._previous == set():
            return
        try:
            listed = {item.id async for item in await self._client.list_schedules()}
        except RPCError:
            if expected or self._previous:
                raise
            listed = set()  # A board that has no schedules works with a Temporal that allows none.
        current = {*expected, *(name for name in listed if name.startswith(_PREFIX))}
        names, self._previous = current | (self._previous or set()), current
        await self._batch.run(names, lambda name: self._reconcile_one(name, expected.get(name)))

    async def _reconcile_one(self, name: str, schedule: Schedule | None) -> None:
        handle = self._client.get_schedule_handle(name)
        try:
            if schedule is None:
                await handle.delete()
                return
            state = (await handle.describe()).schedule.state
            if (state.note, state.paused) != (schedule.when, schedule.paused):
                await handle.update(lambda _: temporal.ScheduleUpdate(_to_temporal(schedule)))
        except RPCError as error:
            if error.status != RPCStatusCode.NOT_FOUND:
                raise
            if schedule:  # A run that fell due while Temporal lacked the schedule is made up for.
                new, is_late = _to_temporal(schedule), schedule.next_at < datetime.now(UTC)
                await self._client.create_schedule(name, new, trigger_immediately=is_late)


def _to_temporal(schedule: Schedule) -> temporal.Schedule:
    recurrence = Recurrence.parse(schedule.when)
    calendars = [
        temporal.ScheduleCalendarSpec(
            minute=_to_ranges(calendar.minutes),
            hour=_to_ranges(calendar.hours),
            day_of_month=_to_ranges(calendar.days),
            month=_to_ranges(calendar.months),
            day_of_week=_to_ranges(calendar.weekdays),
        )
        for calendar in recurrence.calendars
    ]
    every = [temporal.ScheduleIntervalSpec(recurrence.interval)] if recurrence.interval else []
    return temporal.Schedule(
        action=temporal.ScheduleActionStartWorkflow(
            "ScheduleWorkflow", schedule.id, id=f"{schedule.id}.run", task_queue=WORKFLOW_QUEUE
        ),
        spec=temporal.ScheduleSpec(calendars, every, time_zone_name=recurrence.zone),
        state=temporal.ScheduleState(note=schedule.when, paused=schedule.paused),
    )


def _to_ranges(values: Iterable[int]) -> list[temporal.ScheduleRange]:
    return list(map(temporal.ScheduleRange, sorted(values)))

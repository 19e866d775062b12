"""Following the audit log, and sending what has ended as OTLP spans and metrics."""

import asyncio
import importlib.metadata
import os
from dataclasses import dataclass
from datetime import datetime

import sqlalchemy as sa
import structlog
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import SpanContext, Status, StatusCode, TraceFlags

from purrallel.domain.furrboard.projection import to_goal_view
from purrallel.domain.furrboard.record import GoalRecord
from purrallel.domain.store.audit import journal
from purrallel.domain.store.batch import Batch
from purrallel.domain.store.board import records
from purrallel.domain.store.board.board import Board
from purrallel.domain.store.tables import audit_events, engagements, goals
from purrallel.models.ids import EngagementId, GoalId
from purrallel.models.views import AuditEvent
from purrallel.support.background import wait_for_event
from purrallel.workers.background import run_periodically
from purrallel.workers.board.telemetry.metrics import Metrics
from purrallel.workers.board.telemetry.spans import Span, derive_id, iter_ended_spans

log = structlog.get_logger()

_LEADER = 1  # The key of a Postgres advisory lock.
_PAGE = 500
_EVENT = audit_events.c
_SCOPE = InstrumentationScope("purrallel", importlib.metadata.version("purrallel"))


async def run(board: Board) -> None:
    if os.environ.get("OTEL_EXPORTER_OTLP_PROTOCOL", "http/protobuf") != "http/protobuf":
        log.warning("telemetry_protocol", why="only OTLP over http/protobuf is supported")
    try:
        resource = Resource.create({"service.name": os.getenv("OTEL_SERVICE_NAME", "purrallel")})
        spans = BatchSpanProcessor(OTLPSpanExporter()) if _is_enabled("TRACES") else None
        metrics = Metrics(resource) if _is_enabled("METRICS") else None
    except Exception as error:  # A mistake in a variable must not stop the board.
        log.error("telemetry_off", why=repr(error))
        return
    exporter = _Exporter(board, resource, spans, metrics, {})
    try:
        await run_periodically(exporter.run_as_leader, pause=2)
    finally:
        await asyncio.to_thread(exporter.close)


def _is_enabled(signal: str) -> bool:
    named = (f"OTEL_EXPORTER_OTLP_{signal}_ENDPOINT", "OTEL_EXPORTER_OTLP_ENDPOINT")
    return any(map(os.environ.get, named)) and os.environ.get(f"OTEL_{signal}_EXPORTER") != "none"


@dataclass
class _Exporter:
    board: Board
    resource: Resource
    spans: BatchSpanProcessor | None
    metrics: Metrics | None
    positions: dict[EngagementId, int]
    """For each engagement, the last audit event that has been dealt with."""

    async def run_as_leader(self) -> None:
        """Send telemetry while this replica holds the lock, so that only one replica sends it."""
        async with self.board.connect_autocommit() as db:
            try:
                while await db.scalar(sa.select(sa.func.pg_try_advisory_lock(_LEADER))):
                    await self.export_pending()
                    await asyncio.sleep(0.2)
                self.positions.clear()
            finally:
                await db.invalidate()

    async def export_pending(self) -> None:
        change = self.board.changes.get_event()
        async with self.board.engine.connect() as db:
            heads = (await db.execute(sa.select(engagements.c.id, engagements.c.revision))).all()
        for engagement, head in heads:
            while (after := self.positions.setdefault(engagement, head)) < head:
                await self._send_page(engagement, after, last := min(after + _PAGE, head))
                self.positions[engagement] = last
        await wait_for_event(2, change)

    def close(self) -> None:
        if self.metrics:
            self.metrics.shutdown()
        if self.spans:
            self.spans.shutdown()  # type: ignore[no-untyped-call]

    async def _send_page(self, engagement: EngagementId, after: int, last: int) -> None:
        """Send the spans that these events ended. A goal that cannot be traced is skipped."""
        # A revision's event names the new goal, and its arguments name the goal that it ends.
        page = journal.GOAL_EVENTS.with_only_columns(
            journal.select_field("at"), _EVENT.goal, _EVENT.event["arguments"]["goal"].astext
        ).where(_EVENT.engagement == engagement, _EVENT.position.between(after + 1, last))
        async with self.board.connect_autocommit() as db:
            rows = (await db.execute(page)).all()
            names = {name for _, *named in rows for name in named if name}
            json_rows = records.iter_json(db, goals.c.id.in_(names))
            stored = {goal: text async for goal, _, text in json_rows}
            logged = (await db.scalars(journal.GOAL_EVENTS.where(_EVENT.goal.in_(names)))).all()

        async def send_goal(name: GoalId) -> None:
            record = GoalRecord.model_validate_json(stored[name])
            events = [AuditEvent.model_validate(event) for event in logged if event["goal"] == name]
            # A span ends at the exact time of the command that ended it, so each is sent once.
            times = {datetime.fromisoformat(at) for at, *named in rows if name in named}
            for span in iter_ended_spans(record, to_goal_view(record), events):
                if span.end in times:
                    self._send(span, record)

        await Batch[GoalId]("telemetry").run(stored, send_goal)

    def _send(self, span: Span, record: GoalRecord) -> None:
        goal = record.goal
        trace = f"{goal.id} {goal.created_at.timestamp()}"
        context = _build_context(trace, span.key)
        if self.metrics:
            self.metrics.count(span, record, context)
        if self.spans:
            self.spans.on_end(
                ReadableSpan(
                    span.name,
                    context,
                    parent=_build_context(trace, span.parent) if span.parent else None,
                    resource=self.resource,
                    attributes=span.attributes,
                    status=Status(StatusCode.ERROR if span.failed else StatusCode.UNSET),
                    start_time=_to_nanoseconds(span.start),
                    end_time=_to_nanoseconds(span.end),
                    instrumentation_scope=_SCOPE,
                )
            )


def _build_context(trace: str, key: str) -> SpanContext:
    ids = derive_id(trace, 16), derive_id(f"{trace} {key}", 8)
    return SpanContext(*ids, is_remote=False, trace_flags=TraceFlags(TraceFlags.SAMPLED))


def _to_nanoseconds(at: datetime) -> int:
    return round(at.timestamp() * 1e6) * 1000

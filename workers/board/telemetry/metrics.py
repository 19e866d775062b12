"""OpenTelemetry metrics. Ids are attached as exemplars, since a label would make a series each."""

from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.metric_exporter import OTLPMetricExporter
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import PeriodicExportingMetricReader
from opentelemetry.sdk.resources import Resource

from purrallel.domain.furrboard.record import GoalRecord
from purrallel.domain.furrboard.statistics import ROUTINE_COMMANDS
from purrallel.workers.board.telemetry.spans import Span

_SERIES = ("purrallel.project", "purrallel.agent", "purrallel.state", "purrallel.cost.unknown")
_SECONDS = (5, 15, 30, 60, 120, 300, 600, 1200, 1800, 3600, 7200, 14_400)


class Metrics:
    def __init__(self, resource: Resource) -> None:
        reader = PeriodicExportingMetricReader(OTLPMetricExporter())
        self._provider = MeterProvider([reader], resource, shutdown_on_exit=False)
        meter = self._provider.get_meter("purrallel")
        self._goals = meter.create_counter("purrallel.goals", "{goal}", "Goals that ended")
        self._attempts = meter.create_counter("purrallel.attempts", "{attempt}", "Ended attempts")
        self._cost = meter.create_counter("purrallel.cost", "{USD}", "Known spend of ended goals")
        self._interventions = meter.create_counter(
            "purrallel.interventions", "{command}", "What people did about a submitted goal"
        )
        self._waits = meter.create_histogram(
            "purrallel.time_to_evidence",
            "s",
            "From a goal's submission to the first judgement of a candidate",
            explicit_bucket_boundaries_advisory=_SECONDS,
        )

    def count(self, span: Span, record: GoalRecord, within: trace.SpanContext) -> None:
        series = {key: value for key, value in span.attributes.items() if key in _SERIES}
        context = trace.set_span_in_context(trace.NonRecordingSpan(within))
        first_judged = min((review.at for review in record.reviews), default=None)
        if span.name == "goal":
            self._goals.add(1, series, context)
            self._cost.add(float(span.attributes["purrallel.cost.usd"]), series, context)
        elif span.name == "attempt":
            self._attempts.add(1, series, context)
        elif span.name == "validate" and span.end == first_judged:
            self._waits.record((span.end - record.goal.created_at).total_seconds(), series, context)
        elif span.start == span.end and span.name not in ROUTINE_COMMANDS:
            self._interventions.add(1, series | {"purrallel.command": span.name}, context)

    def shutdown(self) -> None:
        self._provider.shutdown(timeout_millis=5000)

"""What an operator's own tools see: traces, metrics, statistics and health."""

import asyncio
import contextlib
import sys
from datetime import timedelta

from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from purrallel.domain.store import database
from purrallel.domain.store.board.board import Board
from purrallel.host.home import Home
from purrallel.workers.board import telemetry
from purrallel.workers.stack import postgres
from tests.support.cli import Cli
from tests.support.repos import FIX
from tests.support.servers.model_calls import serve_raw_http


def parse_exports(collector, path, kind):
    return [kind.FromString(request.body) for request in collector.seen if request.path == path]


def list_spans(goal, collector):
    batches = parse_exports(collector, "/v1/traces", ExportTraceServiceRequest)
    spans = (span for batch in batches for span in batch.resource_spans[0].scope_spans[0].spans)
    return [span for span in spans if any(a.value.string_value == goal for a in span.attributes)]


async def test_a_goal_is_one_trace_with_no_text_in_it(cli, monkeypatch):
    agent = f"grep -q 'previous attempt' || {{ echo 'PRIVATE output'; exit 1; }}; {FIX}"
    board = Board(database.connect(f"{postgres.get_url(Home.resolve())}/furrboard"), timedelta(0))
    with serve_raw_http(lambda request: request.reply(200)) as collector:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url)
        monkeypatch.setenv("OTEL_BSP_SCHEDULE_DELAY", "50")
        monkeypatch.setenv("no_proxy", "*")
        exporting = asyncio.create_task(telemetry.export(board))
        while not board.engine.pool.checkedin():  # It has found the end of the audit log.
            await asyncio.sleep(0.01)

        done = await asyncio.to_thread(cli.run, agent, attempts=2, objective="fix a b c PRIVATE")
        goal = done.expect(0).goal
        async with asyncio.timeout(60):
            while "goal" not in [span.name for span in list_spans(goal, collector)]:
                await asyncio.sleep(0.05)
        exporting.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await exporting
    await board.engine.dispose()

    spans = list_spans(goal, collector)
    names = {span.span_id: span.name for span in spans}
    assert len({span.trace_id for span in spans}) == 1
    assert sorted((names.get(s.parent_span_id, ""), s.name, s.status.code) for s in spans) == [
        ("", "goal", 0),
        *[("attempt", "propose", 0), ("attempt", "propose", 2), ("attempt", "validate", 0)],
        *[("goal", "attempt", 0), ("goal", "attempt", 2), ("goal", "baseline", 0)],
        *[("goal", "promote", 0), ("goal", "submit-goal", 0)],
    ]
    assert not any(b"PRIVATE" in request.body for request in collector.seen)

    last = parse_exports(collector, "/v1/metrics", ExportMetricsServiceRequest)[-1]
    metrics = {metric.name: metric for metric in last.resource_metrics[0].scope_metrics[0].metrics}
    assert {"purrallel.attempts", "purrallel.cost", "purrallel.time_to_evidence"} <= set(metrics)
    exemplars = (e for point in metrics["purrallel.goals"].sum.data_points for e in point.exemplars)
    assert spans[0].trace_id in {exemplar.trace_id for exemplar in exemplars}

    own = cli("stats", "--json").expect(0).json["by_agent"][agent.strip()]
    assert (own["delivered"], own["rework"], own["failure_rate"]) == (1, 1, 0)
    words = {"COMP_WORDS": f"purrallel show {goal[:-1]}", "COMP_CWORD": "2"}
    assert Cli(cli.cwd, _PURRALLEL_COMPLETE="complete_bash", **words)().out.split() == [goal]


def test_what_is_not_used_is_not_loaded(machine):
    heavy = (
        "mcp",
        "a2a",
        "opentelemetry.sdk",
        "opentelemetry.exporter",
        "purrallel.transport.console.highlighting",
    )
    script = f"""
import asyncio, sys, purrallel.transport.cli.main, purrallel.workers.board.service
asyncio.run(purrallel.workers.board.service.telemetry.export(None))
print([name for name in {heavy} if name in sys.modules])
"""
    assert Cli(machine, (sys.executable, "-c"))(script).expect(0).out == "[]\n"

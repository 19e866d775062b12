"""OpenTelemetry, made from the audit log, so that it slows no command and no worker.

The rest of this package is imported only if an endpoint is configured.
"""

import os

from purrallel.domain.store.board.board import Board

_ENDPOINTS = [f"OTEL_EXPORTER_OTLP_{signal}ENDPOINT" for signal in ("", "TRACES_", "METRICS_")]


async def export(board: Board) -> None:
    """Send telemetry until cancelled. Return at once if no endpoint is configured."""
    disabled = os.environ.get("OTEL_SDK_DISABLED", "").lower() == "true"
    if any(map(os.environ.get, _ENDPOINTS)) and not disabled:
        from purrallel.workers.board.telemetry.exporter import run

        await run(board)

"""One log format for every process: JSON lines from structlog, libraries' records included."""

import json
import logging
import sys
from typing import Any, TextIO

import structlog

from purrallel.support.redaction import redact


def _dump_redacted_json(event: object, **options: Any) -> str:
    return redact(json.dumps(event, **options))


def configure(process: str, stream: TextIO = sys.stderr) -> None:
    context: list[structlog.typing.Processor] = [
        structlog.contextvars.merge_contextvars,
        structlog.stdlib.add_log_level,
        structlog.processors.TimeStamper(fmt="iso"),
        structlog.processors.format_exc_info,
        lambda _logger, _method, event: {**event, "process": process},
    ]
    render = structlog.processors.JSONRenderer(serializer=_dump_redacted_json)
    structlog.configure(
        processors=[*context, render], logger_factory=structlog.WriteLoggerFactory(stream)
    )

    handler = logging.StreamHandler(stream)
    formatter = structlog.stdlib.ProcessorFormatter(processor=render, foreign_pre_chain=context)
    handler.setFormatter(formatter)
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.captureWarnings(True)

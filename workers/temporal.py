"""Connecting to Temporal, an embedded stack's or a cluster's, and bounding the embedded one."""

import functools
from typing import Any

from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.workflowservice.v1 import DeleteWorkflowExecutionRequest
from temporalio.client import Client
from temporalio.contrib.pydantic import pydantic_data_converter
from temporalio.envconfig import ClientConfig
from temporalio.runtime import LoggingConfig, Runtime, TelemetryConfig, TelemetryFilter
from temporalio.service import HttpConnectProxyConfig, RPCError, RPCStatusCode

from purrallel.host.home import TEMPORAL_GRPC_SOCKET, Home
from purrallel.models.errors import BadInput, Unavailable
from purrallel.support.backoff import Backoff
from purrallel.support.text import to_one_line

_CONNECT_TIMEOUT = 60
_CLOSED = "ExecutionStatus != 'Running'"


async def connect(embedded_in: Home | None) -> Client:
    """Connect to Temporal, waiting up to a minute for it, since it may still be starting."""
    config = _load_config(embedded_in)
    backoff = Backoff(0.05, 0.1, _CONNECT_TIMEOUT)
    while True:
        try:
            return await Client.connect(**config, data_converter=pydantic_data_converter)
        except RuntimeError as error:
            if not await backoff.wait():
                reason = to_one_line(str(error), 200)
                raise Unavailable(
                    f"Temporal does not answer ({reason}). "
                    f"See {embedded_in.get_log_path('temporal')}."
                    if embedded_in
                    else f"Temporal does not answer at {config['target_host']} ({reason}). "
                    "Check that it runs, and TEMPORAL_ADDRESS."
                ) from None


async def trim_histories(client: Client, limit: int = 500) -> None:
    """Delete all but the latest `limit` closed workflows. Furrboard needs none of them."""
    if (await client.count_workflows(_CLOSED)).count <= limit:
        return
    latest_first = [item async for item in client.list_workflows(_CLOSED, limit=limit + 1000)]
    for item in latest_first[limit:]:
        run = WorkflowExecution(workflow_id=item.id, run_id=item.run_id)
        try:
            await client.workflow_service.delete_workflow_execution(
                DeleteWorkflowExecutionRequest(namespace=client.namespace, workflow_execution=run)
            )
        except RPCError as error:
            if error.status != RPCStatusCode.NOT_FOUND:  # The list lags behind deletions.
                raise


def _build_embedded_config(home: Home) -> dict[str, Any]:
    if "temporal" in (state := home.require_state()).ports:  # Version 0.1.0 started this stack.
        return {"target_host": state.get_address("temporal")}
    relay = HttpConnectProxyConfig(f"unix:{home.get_socket_path(TEMPORAL_GRPC_SOCKET)}")
    # The relay ignores the target, and the SDK does not resolve it.
    return {
        "target_host": "temporal.invalid:7233",
        "http_connect_proxy_config": relay,
        "runtime": _get_embedded_runtime(),
    }


@functools.cache
def _get_embedded_runtime() -> Runtime:
    """Log as by default, without the warning about DNS that each connection via a proxy causes."""
    default_filter = TelemetryFilter(core_level="WARN", other_level="ERROR").formatted()
    logging = LoggingConfig(f"{default_filter},temporal_sdk_bridge::client=ERROR")
    return Runtime(telemetry=TelemetryConfig(logging=logging))


def _load_config(embedded_in: Home | None) -> dict[str, Any]:
    if embedded_in:
        return _build_embedded_config(embedded_in)
    try:
        config = ClientConfig.load_client_connect_config()
    except (RuntimeError, OSError, ValueError) as error:
        raise BadInput(f"Temporal's settings cannot be used: {error}. Correct them.") from None
    if not config.get("target_host"):
        raise BadInput("TEMPORAL_ADDRESS is not set. Set it to Temporal's HOST:PORT.")
    return dict(config)

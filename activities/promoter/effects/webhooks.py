"""Webhooks. Their addresses are secrets, so no message here has more of one than its host."""

import time

import httpx2

from purrallel.activities.promoter.effects.effect_request import EffectRequest, Result
from purrallel.client.submission.destinations import WEBHOOK_VARIABLE
from purrallel.forges.api import CONNECT_ERRORS
from purrallel.models.results.effects import ExecutionReport, Webhook


def post(request: EffectRequest, proposal: Webhook) -> Result:
    url = request.secrets.get(WEBHOOK_VARIABLE)
    if url is None or httpx2.URL(url).host != proposal.host:
        return Result(
            ExecutionReport.REFUSED,
            f"{WEBHOOK_VARIABLE} was not set to {proposal.host} for this goal.",
        )
    headers = {"Idempotency-Key": request.effect.key}
    try:
        with httpx2.stream(
            "POST",
            url,
            json=proposal.body,
            headers=headers,
            timeout=15,
            **request.network.get_client_options(url),
        ) as response:
            message = f"{proposal.host} answered {response.status_code}."
    except CONNECT_ERRORS:
        time.sleep(1)  # Before the board has it tried again.
        return Result(ExecutionReport.REFUSED, f"{proposal.host} could not be reached.")
    except httpx2.HTTPError:
        return Result(ExecutionReport.UNANSWERED, f"{proposal.host} gave no answer.")

    if response.is_success:
        return Result(ExecutionReport.DONE, message)
    if (pause := response.headers.get("retry-after", "")).isdigit():
        request.take_lease.stop.wait(min(int(pause), 60))
    return Result(
        ExecutionReport.FAILED if response.is_server_error else ExecutionReport.REFUSED, message
    )

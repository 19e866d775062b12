"""A call to a model: held against the budget, sent, streamed back, and settled."""

import contextlib
import json
from collections.abc import Collection
from dataclasses import dataclass
from functools import partial

import httpx2

from purrallel.gateway.allowlist.request import filter_body, filter_headers, filter_query
from purrallel.gateway.allowlist.rules import DisallowedError, RequestFilter
from purrallel.gateway.exchange import Exchange, GatewayError
from purrallel.gateway.incidents import Incidents
from purrallel.gateway.message_injection import MessageInjector
from purrallel.gateway.metering import bedrock
from purrallel.gateway.metering.accountant import Accountant
from purrallel.gateway.metering.meter import Meter
from purrallel.gateway.routes import Route
from purrallel.gateway.upstream import RateLimited, Upstream, filter_response_headers
from purrallel.gateway.wires.wire import Json, Wire, encode, to_positive_int


@dataclass(frozen=True)
class ModelProxy:
    """Serves one attempt's calls to one provider."""

    upstream: Upstream
    accountant: Accountant
    web: bool
    incidents: Incidents
    injector: MessageInjector | None = None
    allowed_features: Collection[str] = ()
    """The request features and usage fields that the user allows, beside the built-in ones."""

    async def serve(self, exchange: Exchange, route: Route) -> None:
        while True:
            await self.upstream.wait_for_reset(lambda: exchange.is_disconnected)
            body = self._filter_request(exchange, route)
            try:
                if route.wire:
                    await self._send_metered(exchange, route, route.wire, body)
                elif reply := await self.upstream.send(
                    exchange, route.path, encode(body) if route.body_rule else b""
                ):
                    await self._forward_response(exchange, reply, None)
            except RateLimited:
                continue
            except httpx2.HTTPError as error:
                raise self.upstream.record_failure("gave no answer", error) from None
            return

    async def close(self) -> None:
        self.accountant.budget.close()
        await self.upstream.sender.close()

    def _filter_request(self, exchange: Exchange, route: Route) -> Json:
        """Filter the query and headers of `exchange` in place, and return its allowed body."""
        request = RequestFilter(self.web, self.allowed_features)
        path, _, query = exchange.target.partition("?")
        exchange.target = f"{path}?{filter_query(query, request)}"
        exchange.headers = filter_headers(exchange.headers, request)
        try:
            rule = route.body_rule
            return filter_body(_parse_body(exchange.body), rule, request) if rule else {}
        except DisallowedError as error:
            request.removals.append(str(error))
            raise GatewayError(403, f"The gateway refuses {error}.") from None
        except RecursionError:
            raise GatewayError(400, "The request's JSON is nested too deeply.") from None
        finally:
            for removal in request.removals:
                self.incidents.record_refusal(removal)

    async def _send_metered(self, exchange: Exchange, route: Route, wire: Wire, body: Json) -> None:
        wire.prepare(body)
        if self.injector:
            await self.injector.inject(body, wire.dialogue)
        model = self._record_model(route.model or body.get("model"))
        count = partial(self._count_tokens, exchange, route, wire, body)
        hold = await self.accountant.acquire_hold(wire, model, body, count)

        # Once a request may have arrived, its cost is unknown until the provider says otherwise.
        meter, refused = None, False
        try:
            if self.upstream.is_paused:  # Since this began to wait for money.
                raise RateLimited
            self.incidents.require_running()
            if reply := await self.upstream.send(exchange, route.path, hold.body):
                await self._forward_response(exchange, reply, meter := _create_meter(wire, reply))
            refused = reply is None
        except RateLimited, GatewayError:
            refused = True
            raise
        finally:
            if refused:
                self.accountant.release(hold)
            else:
                self.accountant.record_cost(hold, meter, self.allowed_features)

    def _record_model(self, model: object) -> str:
        if not isinstance(model, str) or not 0 < len(model) < 256:
            raise GatewayError(400, "The request names no model.")
        if len(self.incidents.models) < 20:
            self.incidents.models.add(model)
        return model

    async def _count_tokens(
        self, exchange: Exchange, route: Route, wire: Wire, body: Json
    ) -> int | None:
        if wire.count_request is None:
            return None
        path, count_body = wire.count_request(route.path, body)
        match await self.upstream.query(exchange, path, encode(count_body)):
            case {"input_tokens": tokens} | {"totalTokens": tokens}:
                return to_positive_int(tokens)
        return None

    async def _forward_response(
        self, exchange: Exchange, reply: httpx2.Response, meter: Meter | None
    ) -> None:
        try:
            await exchange.begin(reply.status_code, filter_response_headers(reply))
            async for chunk in reply.aiter_bytes():
                if meter:
                    self._read(meter, chunk)
                await exchange.write(chunk)
            if meter:
                self._read(meter, None)
            await exchange.end()
        except httpx2.HTTPError as error:
            # The connection closes with no end to the message, so the agent sees that it was cut.
            self.upstream.record_failure("cut its reply short", error)
        finally:
            await reply.aclose()

    def _read(self, meter: Meter, chunk: bytes | None) -> None:
        """Meter a piece, or the end. An error is acted on before the agent sees it and retries."""
        failed = meter.error is not None
        if chunk is None:
            meter.end()
        else:
            meter.consume(chunk)
        if meter.error and not failed:
            # The reply has begun, so the agent gets the provider's error and not the gateway's.
            with contextlib.suppress(GatewayError):
                self.upstream.handle_error(meter.error, {})
        elif chunk is None and not failed:
            self.upstream.record_success()


def _create_meter(wire: Wire, reply: httpx2.Response) -> Meter:
    kind = reply.headers.get("content-type", "")
    if bedrock.CONTENT_TYPE in kind:
        return bedrock.BedrockMeter(wire)
    return Meter(wire, streamed="event-stream" in kind)


def _parse_body(data: bytes) -> Json:
    try:
        body = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise GatewayError(
            400, f"The request is not JSON, so it cannot be metered: {error}"
        ) from None
    if not isinstance(body, dict):
        raise GatewayError(400, "The request is not a JSON object.")
    return body

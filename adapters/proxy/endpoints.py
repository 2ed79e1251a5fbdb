"""A dialect's routes: one step, streamed or not, and a count of tokens."""

import asyncio
import codecs
import functools
import logging
from typing import Any

import orjson
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.types import Receive, Scope, Send

from agentttc.adapters.proxy.dialects.base import Dialect
from agentttc.adapters.proxy.metrics import Metrics
from agentttc.adapters.proxy.settings import ProxySettings
from agentttc.adapters.proxy.steps import Caller, StepRunner
from agentttc.adapters.proxy.stream import EVENTS, UNBUFFERED, ReplyStream
from agentttc.adapters.proxy.upstream import CHAT, Upstream
from agentttc.engines.base import ChatRequest
from agentttc.step.request import MalformedRequestError, check_request, reason_not_to_select

logger = logging.getLogger(__name__)

_LONGEST_EPISODE = 256


class StepEndpoint:
    """An ASGI app, so that a step and the stream that waits for it end together."""

    def __init__(
        self,
        dialect: type[Dialect],
        steps: StepRunner,
        upstream: Upstream,
        settings: ProxySettings,
        metrics: Metrics,
    ) -> None:
        self._dialect, self._steps, self._upstream = dialect, steps, upstream
        self._keep_alive = settings.keep_alive
        self._metrics = metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        exchange, caller = _read(Request(scope), self._dialect)
        request = exchange.request
        config = self._upstream.selector(request["model"], caller.key, caller.overrides).config
        if reason := reason_not_to_select(request, config):  # Only in chat completions.
            _warn_once(reason)
            self._metrics.passed_through.labels(reason).inc()
            return await self._pass_through(request, caller, scope, receive, send)
        if not request.get("stream"):
            response = await self._steps.run(request, caller)
            return await _json(exchange.whole(response))(scope, receive, send)
        stream = ReplyStream(exchange, self._keep_alive, self._upstream.secrets)
        step = asyncio.create_task(self._steps.run(request, caller, stream.show))
        try:
            return await stream.send_to(send, step)
        finally:
            if step.cancel():
                await asyncio.gather(step, return_exceptions=True)

    async def count_tokens(self, http: Request) -> Response:
        exchange, caller = _read(http, self._dialect)
        return _json(exchange.count(await self._upstream.count(exchange.request, caller.key)))

    async def _pass_through(
        self, request: ChatRequest, caller: Caller, scope: Scope, receive: Receive, send: Send
    ) -> None:
        async with self._upstream.server(caller.key).request(CHAT, request) as answer:
            if answer.content_type == EVENTS:
                response = StreamingResponse(answer.content.iter_any(), 200, UNBUFFERED, EVENTS)
                return await response(scope, receive, send)
            whole = Response(await answer.read(), answer.status, media_type=answer.content_type)
        return await whole(scope, receive, send)


def _read(http: Request, dialect: type[Dialect]) -> tuple[Dialect, Caller]:
    try:
        body = orjson.loads(http.scope["state"].pop("body").removeprefix(codecs.BOM_UTF8))
    except orjson.JSONDecodeError as error:
        raise MalformedRequestError(f"the request is not valid JSON: {error}") from None
    if not isinstance(body, dict):
        raise MalformedRequestError("the request: it must be a JSON object")
    overrides = _take_overrides(body)
    episode = _episode_named(overrides.pop("episode", None) or http.headers.get("x-session-id"))
    exchange = dialect(body)
    check_request(exchange.request)
    return exchange, Caller(http.state.upstream_key, episode, overrides)


def _take_overrides(body: dict[str, Any]) -> dict[str, Any]:
    overrides = body.pop("ttc", None)
    if not isinstance(overrides, dict | None):
        raise MalformedRequestError('ttc must be an object, such as {"n": 8}', "ttc")
    return overrides or {}


def _episode_named(name: Any) -> str | None:
    if name is None or (isinstance(name, str) and len(name) <= _LONGEST_EPISODE):
        return name
    message = f"an episode's name must be text of {_LONGEST_EPISODE} characters at most"
    raise MalformedRequestError(message, "ttc.episode")


def _json(fields: dict[str, Any]) -> Response:
    return Response(orjson.dumps(fields), media_type="application/json")


@functools.cache
def _warn_once(reason: str) -> None:
    logger.warning("requests with %s are passed through, with no selection and no record", reason)

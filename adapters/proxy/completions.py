"""POST /v1/chat/completions: one step, or the upstream's own answer where we cannot select."""

import asyncio
import codecs
import functools
import logging
from collections.abc import AsyncIterator
from typing import Any

import orjson
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.types import Receive, Scope, Send

from agentttc.actions import ToolCalls
from agentttc.adapters.proxy import replies
from agentttc.adapters.proxy.episodes import Episodes
from agentttc.adapters.proxy.errors import error_event
from agentttc.adapters.proxy.metrics import Metrics
from agentttc.adapters.proxy.settings import ProxySettings
from agentttc.adapters.proxy.upstream import Upstream
from agentttc.engines.base import ChatRequest
from agentttc.errors import ModelNotFoundError
from agentttc.step.request import MalformedRequestError, check_request, reason_not_to_select
from agentttc.step.selector import Step

logger = logging.getLogger(__name__)

_PATH = "chat/completions"
_EVENTS = "text/event-stream"
_UNBUFFERED = {"Cache-Control": "no-cache", "X-Accel-Buffering": "no"}
_LONGEST_EPISODE = 256


class Completions:
    """An ASGI app, so that a step and the stream that waits for it end together."""

    def __init__(self, upstream: Upstream, settings: ProxySettings, metrics: Metrics) -> None:
        self._upstream = upstream
        self._keep_alive = settings.keep_alive
        self._text_format = settings.text_format
        self._metrics = metrics
        self._episodes = Episodes()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        http = Request(scope)
        request = _parse(scope["state"].pop("body"))
        overrides = _take_overrides(request)
        if reason := reason_not_to_select(request):
            _warn_once(reason)
            self._metrics.passed_through.labels(reason).inc()
            return await self._pass_through(http, request, receive, send)
        if not request.get("stream"):
            body = orjson.dumps(replies.completion(await self._step(http, request, overrides)))
            return await Response(body, media_type="application/json")(scope, receive, send)

        step = asyncio.create_task(self._step(http, request, overrides))
        try:
            # The status is held back until the first keep-alive, so that early errors keep theirs.
            await asyncio.wait([step], timeout=self._keep_alive)
            response = (
                Response(replies.as_stream(step.result(), request), 200, _UNBUFFERED, _EVENTS)
                if step.done()
                else StreamingResponse(self._when_done(step, request), 200, _UNBUFFERED, _EVENTS)
            )
            return await response(scope, receive, send)
        finally:
            if step.cancel():
                await asyncio.gather(step, return_exceptions=True)

    async def _step(self, http: Request, request: ChatRequest, overrides: dict[str, Any]) -> Step:
        messages, tools = request["messages"], request.get("tools")
        named = _episode_named(overrides.pop("episode", None) or http.headers.get("x-session-id"))
        key = http.state.upstream_key
        selector = self._upstream.selector(request["model"], key, overrides)
        episode = named or self._episodes.continued_by(messages)
        format = ToolCalls(tools) if tools else self._text_format
        try:
            step = await selector.step(request, format, episode=episode)
        except ModelNotFoundError:
            # We saw that in its list of models. Let the upstream say so in its own words.
            hello = {"messages": [{"role": "user", "content": "Hi"}], "max_tokens": 1}
            await self._upstream.server(key).json(_PATH, hello | {"model": request["model"]})
            raise
        if not named:
            self._episodes.remember(episode, messages, step.response["choices"][0]["message"])
        self._metrics.count(step.record)
        return step

    async def _when_done(
        self, step: asyncio.Task[Step], request: ChatRequest
    ) -> AsyncIterator[bytes]:
        while not step.done():
            yield replies.KEEP_ALIVE
            await asyncio.wait([step], timeout=self._keep_alive)
        try:
            yield replies.as_stream(step.result(), request)
        except Exception as error:
            yield replies.event(error_event(error, self._upstream.secrets)) + replies.DONE

    async def _pass_through(
        self, http: Request, request: ChatRequest, receive: Receive, send: Send
    ) -> None:
        server = self._upstream.server(http.state.upstream_key)
        async with server.request(_PATH, request) as answer:
            if answer.content_type == _EVENTS:
                response = StreamingResponse(answer.content.iter_any(), 200, _UNBUFFERED, _EVENTS)
                return await response(http.scope, receive, send)
            whole = Response(await answer.read(), answer.status, media_type=answer.content_type)
        return await whole(http.scope, receive, send)


def _parse(body: bytes) -> ChatRequest:
    try:
        request: ChatRequest = orjson.loads(body.removeprefix(codecs.BOM_UTF8))
    except orjson.JSONDecodeError as error:
        raise MalformedRequestError(f"the request is not valid JSON: {error}") from None
    check_request(request)
    return request


def _take_overrides(request: ChatRequest) -> dict[str, Any]:
    overrides = request.pop("ttc", None)
    if not isinstance(overrides, dict | None):
        raise MalformedRequestError('ttc must be an object, such as {"n": 8}', "ttc")
    return overrides or {}


def _episode_named(name: Any) -> str | None:
    if name is None or (isinstance(name, str) and len(name) <= _LONGEST_EPISODE):
        return name
    message = f"an episode's name must be text of {_LONGEST_EPISODE} characters at most"
    raise MalformedRequestError(message, "ttc.episode")


@functools.cache
def _warn_once(reason: str) -> None:
    logger.warning("requests with %s are passed through, with no selection and no record", reason)

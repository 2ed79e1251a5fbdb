"""HTTP to one model server: JSON, event streams, retries, and errors that name their fix.

This is aiohttp, not httpx: with 32 requests at once it takes a tenth of the client's CPU time.
"""

import asyncio
import itertools
import logging
import re
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field
from typing import Any, TypeVar
from urllib.parse import urlsplit, urlunsplit
from weakref import WeakKeyDictionary

import aiohttp
import orjson
import tenacity

from agentttc.engines.events import (
    DONE,
    UNREAD_LOGPROBS,
    object_in,
    payloads_in,
    reason_in,
    split_logprobs,
)
from agentttc.engines.rate_limits import LONGEST_WAIT, SiblingPause, backoff, wait_asked
from agentttc.errors import (
    ConfigError,
    ContextWindowExceededError,
    EngineError,
    InputError,
    RequestRejectedError,
    ServerUnavailableError,
)
from agentttc.secrets import known_secrets, scrub, secrets_in

T = TypeVar("T")
logger = logging.getLogger(__name__)

TOOL_FLAGS = "--enable-auto-tool-choice --tool-call-parser <the model's parser>"
_OVERFLOW = re.compile(
    r"context[ _](length|size|window)|model length|max_model_len|(prompt|input) is too long",
    re.IGNORECASE,
)
_SIBLING_RETRIES = 6
_BACKOFF = tenacity.wait_exponential(0.5, max=30) + tenacity.wait_random(0, 0.25)
_FIXES = {
    "tool choice": f"start vLLM with {TOOL_FLAGS}, or use TTCTextModel",
    "greater than max allowed": "raise vLLM's --max-logprobs, or lower the strategy's top_k",
}


@dataclass(frozen=True)
class Endpoint:
    """Where a server is, and how to be let in."""

    base_url: str
    api_key: str | None = field(default=None, repr=False)
    headers: tuple[tuple[str, str], ...] = field(default=(), repr=False)

    def __post_init__(self) -> None:
        try:
            url = urlsplit(self.base_url.strip())
            usable = url.scheme in ("http", "https") and url.hostname and url.port != 0
        except ValueError:
            usable = False
        if not usable:
            raise ConfigError("base_url must be a URL such as http://localhost:8000/v1")

    @property
    def secrets(self) -> list[str]:
        found = [self.api_key, *secrets_in(self.base_url), *dict(self.headers).values()]
        return [secret for secret in found if secret]

    @property
    def public_url(self) -> str:
        url = urlsplit(self.base_url.strip())
        return urlunsplit((url.scheme, url.netloc.rpartition("@")[2], url.path, "", ""))

    def url(self, path: str) -> str:
        """A relative path is under the API's base. An absolute one is beside its `/v1`."""
        url = urlsplit(self.base_url.strip())
        api = url.path.rstrip("/").removesuffix("/chat/completions") or "/v1"
        full = api.removesuffix("/v1") + path if path.startswith("/") else f"{api}/{path}"
        return urlunsplit(url._replace(path=full))


@dataclass
class SharedState:
    """What every `Server` for one endpoint has in common."""

    pause: SiblingPause = field(default_factory=SiblingPause)
    # A `ServerTraits` for each model.
    traits: dict[str, Any] = field(default_factory=dict)


_shared = WeakKeyDictionary[aiohttp.ClientSession, dict[Endpoint, SharedState]]()


class Server:
    def __init__(
        self,
        session: aiohttp.ClientSession,
        endpoint: Endpoint,
        *,
        timeout: float,
        retries: int,
        headers: Mapping[str, str] | None = None,
    ) -> None:
        self.session = session
        self.endpoint = endpoint
        self.timeout = timeout
        self.retries = retries
        self._timeout = aiohttp.ClientTimeout(sock_connect=min(timeout, 10), sock_read=timeout)
        self._headers = {"Content-Type": "application/json", **dict(endpoint.headers)}
        self._headers |= headers or {}
        if endpoint.api_key:
            self._headers["Authorization"] = f"Bearer {endpoint.api_key}"

    @property
    def shared(self) -> SharedState:
        known = _shared.setdefault(self.session, {})
        return known.get(self.endpoint) or known.setdefault(self.endpoint, SharedState())

    async def retrying(self, attempt: Callable[[], Awaitable[T]], retries: int | None = None) -> T:
        """Try again after a fault that may pass; never after a refusal."""
        try:
            return await attempt()  # Nearly all succeed, and tenacity is slow to set up.
        except ServerUnavailableError as error:
            first_failure = [error]
        retry = tenacity.AsyncRetrying(
            retry=tenacity.retry_if_exception(_may_pass),
            stop=tenacity.stop_after_attempt(1 + min(self.retries, retries or self.retries)),
            wait=lambda state: max(_BACKOFF(state), wait_asked(_failure_in(state))),
            before_sleep=_note_retry,
            reraise=True,
        )

        async def call() -> T:
            if first_failure:
                raise first_failure.pop()
            return await attempt()

        return await retry(call)

    async def text(self, path: str) -> str:
        async with self.request(path) as response:
            return await response.text(errors="replace")

    async def json(self, path: str, body: Mapping[str, Any] | None = None) -> Any:
        async with self.request(path, body) as response:
            return self._decode(await response.read())

    async def events(
        self, path: str, body: Mapping[str, Any], *, sibling: bool = False, of_chat: bool = False
    ) -> AsyncGenerator[list[dict[str, Any]], None]:
        """Server-sent events, as many at a time as have arrived. Closing it aborts the request.

        A `sibling` waits out rate limits. With `of_chat`, the closing `[DONE]` is an event too,
        and the events are for a `ChatStream`, which parses their logprobs only if they are read.
        """
        decode = self._decode_but_logprobs if of_chat else self._decode
        async with (self._request_in_turn if sibling else self.request)(path, body) as response:
            async for payloads in payloads_in(response.content):
                events = []
                try:
                    for payload in payloads:
                        if payload != DONE:
                            events.append(decode(payload))
                        elif of_chat:
                            events.append({"done": True})
                except EngineError:
                    yield events  # What came before the failure may be a whole reply.
                    raise
                if events:
                    yield events

    @asynccontextmanager
    async def _request_in_turn(
        self, path: str, body: Mapping[str, Any]
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        pause = self.shared.pause
        async with AsyncExitStack() as stack:
            for attempt in itertools.count():
                await pause.wait()
                try:
                    response = await stack.enter_async_context(self.request(path, body))
                    break
                except ServerUnavailableError as error:
                    pause.start(error)
                    limited = error.status == 429 or error.retry_after
                    if not (limited and self.retries and attempt < _SIBLING_RETRIES):
                        raise
                    await asyncio.sleep(0 if wait_asked(error) else backoff(attempt))
            yield response

    @asynccontextmanager
    async def request(
        self, path: str, body: Mapping[str, Any] | None = None
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """A GET, or a POST of `body`, that succeeded."""
        try:
            async with self.session.request(
                "GET" if body is None else "POST",
                self.endpoint.url(path),
                data=None if body is None else _encode(body),
                headers=self._headers,
                timeout=self._timeout,
                allow_redirects=False,  # A redirect would carry custom key headers elsewhere.
            ) as response:
                if response.status >= 300:
                    failure = self._error(response.status, await response.read())
                    failure.retry_after = response.headers.get("Retry-After")
                    raise failure
                yield response
        except TimeoutError:
            raise ServerUnavailableError(
                f"{self.endpoint.public_url} did not answer in time; "
                f"check its load, or raise ttc.timeout ({self.timeout:g} s)"
            ) from None
        except aiohttp.ClientError as error:
            raise ServerUnavailableError(
                f"cannot reach {self.endpoint.public_url} ({self._scrub(str(error))}); "
                "start the server with `vllm serve MODEL`, or correct base_url"
            ) from None

    def _decode_but_logprobs(self, data: bytes) -> Any:
        rest, logprobs = split_logprobs(data)
        return self._decode(rest) | {UNREAD_LOGPROBS: logprobs}

    def _decode(self, data: bytes) -> Any:
        if (payload := object_in(data)) is None:
            raise EngineError(
                f"{self.endpoint.public_url} did not answer in JSON; "
                "base_url must be an OpenAI-compatible API, usually ending in /v1"
            )
        if error := payload.get("error"):  # A stream reports its failure after the 200.
            code = error.get("code") if isinstance(error, dict) else None
            raise self._error(code if isinstance(code, int) else 500, data)
        return payload

    def _error(self, status: int, body: bytes) -> EngineError:
        reason = self._scrub(reason_in(body))[:500]
        said = f"{self.endpoint.public_url} answered {status}: {reason}"
        if status == 429:
            fix = "raise its rate limit, or lower ttc.n or ttc.limits.in_flight"
            return ServerUnavailableError(f"{said}; {fix}", status, body)
        if status == 408 or (status >= 500 and status != 501):
            return ServerUnavailableError(f"{said}; see the server's log", status, body)
        if _OVERFLOW.search(reason):
            fix = "shorten the history, or raise vLLM's --max-model-len"
            return ContextWindowExceededError(f"{said}; {fix}", status, body)
        fixes = [fix for symptom, fix in _FIXES.items() if symptom in reason]
        if status == 401:
            fixes.append("set api_key, or VLLM_API_KEY, to the server's --api-key")
        return RequestRejectedError("; ".join([said, *fixes]), status, body)

    def _scrub(self, text: str) -> str:
        return scrub(text, known_secrets(self.endpoint.secrets))


def _encode(body: Mapping[str, Any]) -> bytes:
    try:
        return orjson.dumps(body, option=orjson.OPT_NON_STR_KEYS)  # As in logit_bias.
    except orjson.JSONEncodeError as error:
        raise InputError(f"the request cannot be sent as JSON: {error}") from None


def _may_pass(error: BaseException) -> bool:
    return isinstance(error, ServerUnavailableError) and wait_asked(error) <= LONGEST_WAIT


def _failure_in(state: tenacity.RetryCallState) -> BaseException | None:
    return state.outcome.exception() if state.outcome else None


def _note_retry(state: tenacity.RetryCallState) -> None:
    # One blip is routine. From the third failure on, the user is waiting and should know why.
    level = logging.WARNING if state.attempt_number > 2 else logging.INFO
    logger.log(level, "retrying: %s", _failure_in(state))

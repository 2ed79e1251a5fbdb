"""What every request goes through: the key, the limits, and cancellation when its client leaves."""

import asyncio
import hmac
import re
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager

from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from agentttc.adapters.proxy.dialects import dialect_at
from agentttc.adapters.proxy.errors import RefusalError, refusal_for
from agentttc.adapters.proxy.metrics import Metrics
from agentttc.adapters.proxy.settings import ProxySettings
from agentttc.secrets import client_keys

_OPEN_TO_ALL = ("/health",)
_LOCAL_ORIGIN = re.compile(r"https?://(localhost|127\.0\.0\.1|\[::1\])(:\d+)?")
# Names that no web page can point at this machine. Docker Desktop forwards its own to loopback.
_LOCAL_HOST = re.compile(
    r"([\w-]+\.)*localhost|127(\.\d+){3}|0\.0\.0\.0|\[::1\]|host\.(docker|containers)\.internal"
)
_CLIENT_LEFT = 499  # As in nginx.
# How long a client may send, or take, nothing.
_STALL_SECONDS = 60.0
_SLOWEST_BYTES_A_SECOND = 1024


def _keys_in(headers: Headers) -> list[str]:
    """OpenAI's header, then Anthropic's. Claude Code may send both."""
    scheme, _, bearer = headers.get("authorization", "").partition(" ")
    keys = (bearer if scheme.lower() == "bearer" else "", headers.get("x-api-key", ""))
    return list(filter(None, map(str.strip, keys)))


class Gate:
    def __init__(
        self,
        app: ASGIApp,
        settings: ProxySettings,
        metrics: Metrics,
        api_key: str | None,
        secrets: Sequence[str],
        host: str,
    ) -> None:
        self._app = app
        self._settings = settings
        self._metrics = metrics
        self._api_key = api_key
        self._secrets = secrets
        self._host = host.lower()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["path"] in _OPEN_TO_ALL:
            return await self._app(scope, receive, send)
        status = None

        async def noting_status(message: Message) -> None:
            nonlocal status
            status = status or message.get("status")
            try:
                async with asyncio.timeout(_STALL_SECONDS):
                    await send(message)
            except TimeoutError:
                raise ClientDisconnect from None

        try:
            await self._serve(Request(scope, receive), noting_status)
        except ClientDisconnect:
            status = _CLIENT_LEFT
        except (Exception, asyncio.CancelledError) as error:
            if not isinstance(error, Exception):  # Only the server's shutdown cancels us.
                error = RefusalError(503, "shutting_down", "the proxy is stopping; try again")
            if not status:
                refusal = refusal_for(error, self._secrets)
                response = refusal.response(dialect_at(scope["path"]).error_body)
                await response(scope, receive, noting_status)
        if scope["method"] == "POST":
            self._metrics.requests.labels(status).inc()
        return None

    async def _serve(self, request: Request, send: Send) -> None:
        self._authorize(request.headers)
        client_keys.set(tuple(_keys_in(request.headers)))
        # A client's key is meant for the upstream, unless it is ours.
        keys = [] if self._api_key else _keys_in(request.headers)
        request.state.upstream_key = keys[0] if keys else None
        if request.method != "POST":  # Metrics must answer when the proxy is full.
            return await self._app(request.scope, request.receive, send)
        with self._admitted():
            request.state.body = await self._body_of(request)
            async with _while_connected(request.receive):
                return await self._app(request.scope, _nothing_more, send)

    def _authorize(self, headers: Headers) -> None:
        if self._api_key:
            ours = self._api_key.encode()
            if not any(hmac.compare_digest(key.encode(), ours) for key in _keys_in(headers)):
                message = "send the proxy's API key, as `Authorization: Bearer KEY` or `x-api-key`"
                raise RefusalError(401, "invalid_api_key", message)
            return
        # Any page in the user's browser can post to loopback.
        if not _LOCAL_ORIGIN.fullmatch(headers.get("origin", "http://localhost")):
            message = "a web page needs a key; start the proxy with AGENTTTC_API_KEY set"
            raise RefusalError(403, "origin_not_allowed", message)
        # And one whose own name resolves to loopback can read the answers, with no Origin.
        host = re.sub(r"\.?(:\d*)?$", "", headers.get("host", self._host).lower())
        if host != self._host and not _LOCAL_HOST.fullmatch(host):
            message = "call the proxy as localhost, or start it with AGENTTTC_API_KEY set"
            raise RefusalError(403, "host_not_allowed", message)

    @contextmanager
    def _admitted(self) -> Iterator[None]:
        if self._metrics.running >= (most := self._settings.max_requests):
            message = f"{most} requests are running; try again, or raise proxy.max_requests"
            raise RefusalError(429, "too_many_requests", message)
        self._metrics.running += 1
        try:
            yield
        finally:
            self._metrics.running -= 1

    async def _body_of(self, request: Request) -> bytes:
        most = self._settings.max_body_mib * 2**20
        chunks, size = [], 0
        if int(request.headers.get("content-length", 0)) <= most:
            async for chunk in _while_arriving(request.stream()):
                chunks.append(chunk)
                if (size := size + len(chunk)) > most:
                    break
            else:
                return b"".join(chunks)
        message = (
            f"the request is over {most / 2**20:g} MiB; shorten it, or raise proxy.max_body_mib"
        )
        raise RefusalError(413, "request_too_large", message)


async def _while_arriving(chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    """Each byte buys a little time, so neither silence nor a trickle can keep a slot."""
    now = asyncio.get_running_loop().time
    deadline = now() + _STALL_SECONDS
    while True:
        try:
            async with asyncio.timeout_at(deadline):
                chunk = await anext(chunks, b"")
        except TimeoutError:
            message = "the request's body stopped arriving; send it again"
            raise RefusalError(408, "request_timeout", message) from None
        if not chunk:
            return
        deadline = min(deadline + len(chunk) / _SLOWEST_BYTES_A_SECOND, now() + _STALL_SECONDS)
        yield chunk


@asynccontextmanager
async def _while_connected(receive: Receive) -> AsyncIterator[None]:
    """Cancel the block, and raise ClientDisconnect, if the client leaves."""

    async def watch() -> None:
        await receive()  # After the body, only a disconnect can come.
        connected.reschedule(0)

    try:
        async with asyncio.timeout(None) as connected:
            watcher = asyncio.create_task(watch())
            try:
                yield
            finally:
                watcher.cancel()
    except TimeoutError:
        if not connected.expired():
            raise
        raise ClientDisconnect from None


async def _nothing_more() -> Message:
    return await asyncio.Future[Message]()

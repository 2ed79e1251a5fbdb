"""Sends a step to its client as server-sent events, in the client's dialect."""

import asyncio
from collections.abc import Sequence

from starlette.datastructures import Headers
from starlette.types import Send

from agentttc.adapters.proxy.dialects.base import Dialect
from agentttc.adapters.proxy.errors import refusal_for
from agentttc.engines.base import ChatResponse
from agentttc.step.preview import TextField

EVENTS = "text/event-stream"
UNBUFFERED = {"Cache-Control": "no-cache", "X-Accel-Buffering": "no"}
_HEADERS = Headers(UNBUFFERED | {"Content-Type": f"{EVENTS}; charset=utf-8"}).raw


class ReplyStream:
    def __init__(self, dialect: Dialect, keep_alive: float, secrets: Sequence[str]) -> None:
        self._dialect, self._keep_alive, self._secrets = dialect, keep_alive, secrets
        self._unsent: list[bytes] = []
        self._opened = False
        self._news = asyncio.Event()

    def show(self, response: ChatResponse, field: TextField, text: str) -> None:
        self._open(response)
        self._unsent.append(self._dialect.text(field, text))
        self._news.set()

    async def send_to(self, send: Send, step: asyncio.Task[ChatResponse]) -> None:
        """The status waits for the first event, so that an early error keeps its own."""
        step.add_done_callback(lambda _: self._news.set())
        started = ended = False
        while not ended:
            await self._wait()
            if ended := step.done():
                self._end(step)
            if not started:
                started = True
                await send({"type": "http.response.start", "status": 200, "headers": _HEADERS})
            body, self._unsent = b"".join(self._unsent), []
            await send({"type": "http.response.body", "body": body, "more_body": not ended})

    async def _wait(self) -> None:
        try:
            async with asyncio.timeout(self._keep_alive):
                await self._news.wait()
        except TimeoutError:
            self._open({})
            self._unsent.append(self._dialect.keep_alive())
        self._news.clear()

    def _end(self, step: asyncio.Task[ChatResponse]) -> None:
        try:
            response = step.result()
        except Exception as error:
            if not self._opened:
                raise
            self._unsent.append(self._dialect.failure(refusal_for(error, self._secrets)))
        else:
            self._open(response)
            self._unsent.append(self._dialect.ending(response))

    def _open(self, response: ChatResponse) -> None:
        if not self._opened:
            self._opened = True
            self._unsent.append(self._dialect.opening(response))

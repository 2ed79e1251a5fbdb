"""Joins the event loop to the model's thread: many candidates in, one batch at a time."""

import asyncio
from collections.abc import AsyncGenerator, Callable
from concurrent.futures import ThreadPoolExecutor

from agentttc.engines.base import Tokens
from agentttc.engines.local.batch import Batch, Row, Token
from agentttc.errors import EngineError, TTCError

# Turns a row's new token into what its caller gets, and says whether it is the last.
Emit = Callable[[Token], tuple[Tokens, bool]]
_Outbox = asyncio.Queue[Tokens | Exception | None]


class Scheduler:
    def __init__(self, batch: Batch) -> None:
        self._batch = batch
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="agentttc-local")
        self._rows: dict[Row, tuple[Emit, _Outbox]] = {}
        self._task: asyncio.Task[None] | None = None

    async def decode(self, row: Row, emit: Emit) -> AsyncGenerator[Tokens, None]:
        outbox = _Outbox()
        self._rows[row] = emit, outbox
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._run())
        try:
            while (item := await outbox.get()) is not None:
                if isinstance(item, Exception):
                    raise item
                yield item
        finally:
            self._rows.pop(row, None)

    def drop(self, unwanted: Callable[[Row], bool]) -> None:
        for row in list(filter(unwanted, self._rows)):
            self._end(row, None)

    async def _run(self) -> None:
        loop = asyncio.get_running_loop()
        while rows := list(self._rows):
            try:
                results = await loop.run_in_executor(self._thread, self._batch.step, rows)
                for row, result in results.items():
                    self._deliver(row, result)
            except Exception as error:  # Whatever it is, callers must not wait for ever.
                for row in rows:
                    self._deliver(row, _as_ours(error))
            await asyncio.sleep(0)  # Callers may leave, or join, before the next step.

    def _deliver(self, row: Row, result: Token | Exception) -> None:
        if row not in self._rows:
            return
        if isinstance(result, Exception):
            self._end(row, result)
            return
        emit, outbox = self._rows[row]
        tokens, last = emit(result)
        tokens.prefilled, row.prefilled = row.prefilled, 0
        outbox.put_nowait(tokens)
        if last:
            self._end(row, None)

    def _end(self, row: Row, error: Exception | None) -> None:
        _, outbox = self._rows.pop(row)
        outbox.put_nowait(error)


def _as_ours(error: Exception) -> TTCError:
    if isinstance(error, TTCError):
        return error
    ours = EngineError(f"the local model failed: {error!r}")
    ours.__cause__ = error
    return ours

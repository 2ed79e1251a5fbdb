"""The `recorded` engine: it says again what a logged pool said, and knows what the log lacks."""

import asyncio
import math
from collections.abc import AsyncGenerator, Callable
from typing import NoReturn

from agentttc.actions import Action, Message
from agentttc.actions.reasoning import Delimited
from agentttc.engines.base import (
    Capabilities,
    ChatRequest,
    Draft,
    Extension,
    Readout,
    Tokens,
)
from agentttc.errors import EngineError
from agentttc.log.records import CandidateRecord, PoolRecord
from agentttc.pool import Candidate

# The log holds where each thought ended, not how that was found, so a replay marks the token.
END_MARK = "\0end of thought\0"
BOUNDARY = Delimited((END_MARK,))

NO_THOUGHT = "thoughts that were cut short"
NO_ACTION = "actions that were never decoded"
NO_FORK = "candidates that were never sampled"

# A search that has not moved for so many turns of the event loop has nothing else to do.
_IDLE_TURNS = 16


class NotInLogError(Exception):
    """The log lacks something that the replay needs."""


class RecordedEngine:
    """One pool, as an engine and as its only prefix."""

    name = "recorded"
    resumable = True

    def __init__(self, pool: PoolRecord) -> None:
        self._candidates = pool.candidates
        signals = frozenset(pool.candidates[0].signals)
        self.capabilities = Capabilities(resume=True, signals=signals)
        # Gets what the log lacks, once the search cannot go on without it.
        self.lack: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        self._progress = 0

    def first_tokens(self) -> Tokens:
        draft = self._candidates[0]
        return _stretch(draft, 0, length_of(draft), with_signals=True)

    async def draft(
        self, request: ChatRequest, readout: Readout, watch: Callable[[Draft], None] | None = None
    ) -> Draft:
        return Draft({"choices": [{"message": self._candidates[0].message}]}, self.first_tokens)

    async def open(self, request: ChatRequest) -> "RecordedEngine":
        return self

    async def decode(self, extension: Extension) -> AsyncGenerator[Tokens, None]:
        start = len(extension.after)
        record = next(iter(self._candidates[extension.candidate :]), None)
        # A fork is replayed only where the logged search made the same one.
        if not record or start < record.inherited or _ids(record, 0, start) != [*extension.after]:
            await self._wait_for(NO_FORK)
        end = len(record.pieces) if extension.readout else length_of(record)
        thought = record.reasoning_end
        halts = bool(extension.halt_at) and thought is not None and start <= thought
        if halts and thought is not None:
            end = thought + 1
        # In short stretches, so that candidates advance side by side as they do on a server.
        for position in range(start, end, extension.interval):
            stop = min(position + extension.interval, end)
            self._progress += 1
            yield _stretch(record, position, stop, with_signals=bool(extension.readout))
            await asyncio.sleep(0)
        if halts or (record.finish and end == length_of(record)):
            return
        if record.fate == "failed":
            raise EngineError(record.note)
        await self._wait_for(NO_THOUGHT if thought is None else NO_ACTION)

    async def parse(self, candidate: int, tokens: Tokens) -> Message:
        record = self._candidates[candidate]
        if record.fate == "failed":
            raise EngineError(record.note)
        if record.message is None:
            await self._wait_for(NO_ACTION)
        self._progress += 1
        return record.message

    async def check(self, candidate: Candidate) -> None:
        """Pass or reject a candidate as the logged step did."""
        record = self._candidates[candidate.index]
        candidate.actions = [Action(*action) for action in record.actions]
        # A rejected draft wins when nothing passes. A finalist had passed, whatever came after.
        rejected = record.fate in ("rejected", "won") and record.note and not record.evidence
        candidate.state = "rejected" if rejected else "passed"
        candidate.note = record.note

    async def aclose(self) -> None:
        """Nothing is held."""

    async def _wait_for(self, lack: str) -> NoReturn:
        """Strategies ask ahead for what they may not need, so first give them time to cancel."""
        idle, seen = 0, self._progress
        while idle < _IDLE_TURNS:
            await asyncio.sleep(0)
            idle, seen = (idle + 1 if seen == self._progress else 0), self._progress
        if not self.lack.done():
            self.lack.set_result(lack)
        await asyncio.Future[None]()
        raise AssertionError("only cancellation ends the wait")


def length_of(record: CandidateRecord) -> int:
    return max(len(record.token_ids), len(record.pieces))


def _ids(record: CandidateRecord, start: int, stop: int) -> list[int]:
    # Not every server reports ids, and a resumed candidate needs only their number.
    return record.token_ids[start:stop] or list(range(start, stop))


def _stretch(record: CandidateRecord, start: int, stop: int, with_signals: bool) -> Tokens:
    tokens = Tokens(_ids(record, start, stop))
    tokens.finish = record.finish if stop == length_of(record) else None
    if with_signals:
        tokens.pieces = record.pieces[start:stop]
        if record.reasoning_end is not None and start <= record.reasoning_end < stop:
            tokens.pieces[record.reasoning_end - start] += END_MARK
        for name, values in record.signals.items():
            tokens.signals[name] = [math.nan if v is None else v for v in values[start:stop]]
    return tokens

"""An engine for pools whose candidates are all whole, so that any search can run in any order."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from agentttc.actions import Message
from agentttc.engines.base import (
    STREAM_INTERVAL,
    Capabilities,
    ChatRequest,
    Draft,
    Extension,
    Readout,
    Tokens,
)
from agentttc.errors import EngineError
from agentttc.log.records import CandidateRecord
from agentttc.pool import Candidate, Pool
from agentttc.probes.grid import Floats
from agentttc.probes.signals import ProbeReading
from agentttc.rescore.engine import END_MARK, length_of
from agentttc.stopping import SHORTEST_STRAGGLER

# From a candidate's last token to the request that the search makes because of it.
_TURNS_TO_REACT = 8


@dataclass(frozen=True)
class WholeReply:
    """A recorded candidate, in a form that is cheap to say again many times."""

    record: CandidateRecord
    ids: list[int]
    pieces: list[str]
    signals: dict[str, Floats]
    joints: Sequence[Floats]

    @classmethod
    def of(cls, record: CandidateRecord, reading: ProbeReading | None = None) -> Self:
        """A probe's `reading` takes the place of the recorded signals."""
        length = max(length_of(record), 0, *map(len, record.signals.values()))
        pieces = record.pieces + [""] * (length - len(record.pieces))
        if record.reasoning_end is not None and record.reasoning_end < length:
            pieces[record.reasoning_end] += END_MARK
        signals = reading.signals if reading else record.signals
        return cls(
            record,
            record.token_ids or list(range(length)),
            pieces,
            {name: np.array(values, dtype=np.float64) for name, values in signals.items()},
            reading.joints if reading else (),
        )

    def stretch(self, start: int, stop: int, with_signals: bool = True) -> Tokens:
        finish = self.record.finish if stop == len(self.ids) else None
        if not with_signals:
            return Tokens(self.ids[start:stop], finish=finish)
        # The search rounds them, which takes an array and gives a list.
        signals: dict[str, Any] = {name: each[start:stop] for name, each in self.signals.items()}
        joints = list(self.joints[start:stop])
        return Tokens(self.ids[start:stop], self.pieces[start:stop], signals, finish, joints=joints)


class WholeEngine:
    """Its candidates advance side by side, and a fork can only go on as its parent did."""

    name = "recorded"
    resumable = True

    def __init__(self, replies: Sequence[WholeReply], pool: Pool) -> None:
        self.capabilities = Capabilities(resume=True, signals=frozenset(replies[0].signals))
        self._replies, self._pool = replies, pool
        self._clock = _TokenClock()
        self._stride = STREAM_INTERVAL

    def reply_of(self, candidate: Candidate) -> WholeReply:
        while candidate.parent is not None:
            candidate = self._pool.candidates[candidate.parent]
        return self._replies[candidate.index]

    async def draft(
        self, request: ChatRequest, readout: Readout, watch: Callable[[Draft], None] | None = None
    ) -> Draft:
        return draft_of(self._replies[0])

    async def open(self, request: ChatRequest) -> Self:
        return self

    async def decode(self, extension: Extension) -> AsyncGenerator[Tokens, None]:
        reply = self.reply_of(self._pool.candidates[extension.candidate])
        start, thought = len(extension.after), reply.record.reasoning_end
        halts = bool(extension.halt_at) and thought is not None and start <= thought
        end = min((thought or 0) + 1, len(reply.ids)) if halts else len(reply.ids)
        stop = start
        if extension.readout:
            self._stride = extension.interval
        if extension.interval > STREAM_INTERVAL:
            # Nothing reads these tokens on their way, until the reply could be a straggler.
            stop = max(start, SHORTEST_STRAGGLER, 2 * len(self._replies[0].ids)) - self._stride
        while True:
            stop = min(stop + self._stride, end)
            await self._clock.wait(stop - start, self._stride)
            yield reply.stretch(start, stop, with_signals=bool(extension.readout))
            if (start := stop) == end:
                break
        if not (halts or reply.record.finish):
            raise EngineError("it did not end when it was recorded")

    async def parse(self, candidate: int, tokens: Tokens) -> Message:
        record = self.reply_of(self._pool.candidates[candidate]).record
        if record.fate == "failed":
            raise EngineError(record.note)
        return record.message or {}

    async def aclose(self) -> None:
        """Nothing is held."""


def draft_of(reply: WholeReply) -> Draft:
    choice = {"message": reply.record.message or {}, "finish_reason": reply.record.finish}
    return Draft({"choices": [choice]}, lambda: reply.stretch(0, len(reply.ids)))


class _TokenClock:
    """Time in tokens. It jumps to the next moment that is waited for, once the search is idle."""

    def __init__(self) -> None:
        self._now = 0
        self._moments: dict[int, asyncio.Event] = {}
        self._loop = asyncio.get_running_loop()

    async def wait(self, tokens: int, stride: int) -> None:
        if not self._moments:
            self._loop.call_soon(self._advance, _TURNS_TO_REACT)
        moment = self._now + tokens + -tokens % stride
        if moment not in self._moments:
            self._moments[moment] = asyncio.Event()
        await self._moments[moment].wait()

    def _advance(self, turns_left: int) -> None:
        if not turns_left:
            self._now = min(self._moments)
            self._moments.pop(self._now).set()
        if self._moments:
            self._loop.call_soon(self._advance, turns_left - 1 if turns_left else _TURNS_TO_REACT)

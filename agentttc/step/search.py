"""The driver: carries out a strategy's plans on an engine, within the step's limits."""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import aclosing, contextmanager
from dataclasses import replace
from typing import Literal

import numpy as np

from agentttc.actions.reasoning import Boundary
from agentttc.config import TTCConfig
from agentttc.engines.base import (
    STREAM_INTERVAL,
    ChatRequest,
    Extension,
    Prefix,
    Recomputing,
    Tokens,
)
from agentttc.errors import CapabilityError, ServerUnavailableError, describe
from agentttc.pool import Candidate, Pool
from agentttc.step.moves import Moves
from agentttc.step.replicas import Replica
from agentttc.strategies import Goal, Plan

Cut = Literal["deadline", "stall", "tokens"]
Observer = Callable[[Pool], None]

# Signals are rounded as they arrive, so that a replay of the log sees what the search saw.
_DECIMALS = 5
_STALL_PER_DRAFT_SECOND = 4
_LONGEST_INTERVAL = 128


class Search:
    def __init__(
        self,
        pool: Pool,
        boundary: Boundary,
        config: TTCConfig,
        check: Callable[[Candidate], Awaitable[None]],
        observer: Observer | None = None,
    ) -> None:
        """`check` passes or rejects a candidate that has its message."""
        self.pool = pool
        self.cut: Cut | None = None
        self.moves = Moves()
        self.controller_seconds = 0.0
        self.draft_ended = asyncio.Event()
        self._boundary = boundary
        self._config = config
        self._check = check
        self._observer = observer
        self._changed = asyncio.Event()
        self._tasks: dict[Candidate, asyncio.Task[None]] = {}
        self._requests = 0
        self._decoded = 0
        self._followed = True
        self._last_progress = time.monotonic()
        # Both start once the draft has ended.
        self._deadline = self._stall = float("inf")

    def end_draft(self, draft: Candidate, seconds: float) -> None:
        self.pool.candidates[0] = draft
        self.draft_ended.set()
        self._deadline = time.monotonic() + self._config.limits.deadline
        self._stall = max(self._config.limits.stall, _STALL_PER_DRAFT_SECOND * seconds)
        self._last_progress = time.monotonic()
        self._changed.set()

    async def run(
        self,
        replica: Replica,
        request: ChatRequest,
        drive: Callable[["Search"], Awaitable[None]] | None = None,
    ) -> None:
        """Search until the strategy stops or a limit cuts it. No request outlives this call.

        `drive` may grow the pool, and call `follow_plans` as often as it likes.
        """
        self._slots = replica.slots
        opening = asyncio.create_task(replica.engine.open(request))
        opening.add_done_callback(lambda _: self._changed.set())
        try:
            with self._on_server():  # It can hang here as well.
                while not opening.done():
                    if not await self._wait():
                        return
        finally:
            opening.cancel()
        self._prefix: Prefix = opening.result()
        if isinstance(self._prefix, Recomputing):
            self.pool.resume_cost = self._prefix.resume_cost
        async with aclosing(self._prefix):
            await (drive(self) if drive else self.follow_plans())

    @contextmanager
    def off_the_clock(self) -> Iterator[None]:
        """Evidence has time limits of its own."""
        started = time.monotonic()
        yield
        self._deadline += time.monotonic() - started

    @contextmanager
    def _on_server(self) -> Iterator[None]:
        """Only time on the server can be a stall; time in the queue for a slot cannot."""
        self._requests += 1
        self._last_progress = time.monotonic()
        try:
            yield
        finally:
            self._requests -= 1

    async def follow_plans(self, give_up: Callable[[Pool], dict[int, str]] | None = None) -> None:
        if self._config.strategy.needs.resume and not self._prefix.resumable:
            raise CapabilityError(
                f"{self._config.strategy.name} must pause and fork candidates, which this "
                "request's grammar or penalties forbid; remove them, or choose another strategy"
            )
        try:
            for plan in self._timed(self._config.strategy.search(self.pool)):
                if give_up and (late := give_up(self.pool)):
                    plan = replace(plan, drop={**plan.drop, **late})
                self._apply(plan)
                if self._observer:
                    self._observer(self.pool)
                if not plan.run and self.pool.draft.state != "open":
                    break
                if not await self._wait():
                    break
        finally:
            for task in self._tasks.values():
                task.cancel()
            await asyncio.gather(*self._tasks.values(), return_exceptions=True)

    def _timed(self, plans: Iterator[Plan]) -> Iterator[Plan]:
        asked = time.perf_counter()
        for plan in plans:
            self.controller_seconds += time.perf_counter() - asked
            yield plan
            asked = time.perf_counter()

    async def _wait(self) -> bool:
        """Wait for the pool to change. False if a limit came first."""
        while not self.cut:
            now = time.monotonic()
            stalled_at = (self._last_progress if self._requests else now) + self._stall
            if self._decoded >= (self._config.limits.tokens or float("inf")):
                self.cut = "tokens"
            elif now >= self._deadline:
                self.cut = "deadline"
            elif now >= stalled_at:
                self.cut = "stall"
            elif self._changed.is_set():
                self._changed.clear()
                return True
            else:
                patience = min(self._deadline, stalled_at, now + 60) - now
                try:
                    async with asyncio.timeout(patience):
                        await self._changed.wait()
                except TimeoutError:
                    continue
        return False

    def _apply(self, plan: Plan) -> None:
        candidates = self.pool.candidates
        self._followed = bool(plan.follows_tokens or self._observer or self._config.limits.tokens)
        rearrange(self.pool, plan)
        self.moves.note(self.pool, plan, self._prefix.resumable)
        for candidate, task in self._tasks.items():
            paused = self._prefix.resumable and candidate.index not in plan.run
            if (paused or candidate.state == "dropped") and not task.cancelling():
                task.cancel()
        for index, goal in plan.run.items():
            candidate = candidates[index]
            if index and candidate not in self._tasks and not reached(candidate, goal):
                self._start(candidate, goal)

    def _start(self, candidate: Candidate, goal: Goal) -> None:
        def on_done(task: asyncio.Task[None]) -> None:
            del self._tasks[candidate]
            if not task.cancelled() and (error := task.exception()):
                candidate.state, candidate.note = "failed", describe(error)
            self._changed.set()

        work = self._vet(candidate) if candidate.tokens.finish else self._extend(candidate, goal)
        self._tasks[candidate] = asyncio.create_task(work)
        self._tasks[candidate].add_done_callback(on_done)

    async def _extend(self, candidate: Candidate, goal: Goal) -> None:
        async with self._slots:
            with self._on_server():
                try:
                    await self._decode(candidate, goal)
                except ServerUnavailableError:
                    # One more try, where that does not mean starting over.
                    can_go_on = self._prefix.resumable or not candidate.tokens
                    if not (can_go_on and self._config.retries):
                        raise
                    await asyncio.sleep(random.uniform(0.1, 0.5))
                    await self._decode(candidate, goal)

    async def _decode(self, candidate: Candidate, goal: Goal) -> None:
        tokens = candidate.tokens
        length = len(tokens)
        extension = Extension(
            candidate.index,
            after=tuple(tokens.ids),
            # A resumed request restarts its random stream, so each stretch gets its own seed.
            seed=random.Random(f"{self.pool.seed}/{candidate.index}/{length}").getrandbits(31),
            readout=None if goal is Goal.ACTION else self._config.strategy.readout,
            halt_at=self._boundary.halt_at(tokens.pieces) if goal is Goal.THOUGHT else (),
            parent=candidate.parent,
            interval=self._interval(goal),
        )
        async with aclosing(self._prefix.decode(extension)) as runs:
            async for run in runs:
                append(candidate, run, self._boundary)
                self._decoded += len(run)
                self._last_progress = time.monotonic()
                self._changed.set()
        if len(tokens) == length and not tokens.finish:
            raise ServerUnavailableError("the server sent no tokens")

    def _interval(self, goal: Goal) -> int:
        """Long chunks where nothing waits for them, yet too short to look like a stall."""
        # An action may be outranked and aborted, and tokens held back would go uncounted.
        if self._followed or goal is Goal.ACTION:
            return STREAM_INTERVAL
        return min(max(STREAM_INTERVAL, len(self.pool.draft.tokens) // 4), _LONGEST_INTERVAL)

    async def _vet(self, candidate: Candidate) -> None:
        with self._on_server():
            candidate.message = await self._prefix.parse(candidate.index, candidate.tokens)
        await self._check(candidate)


def append(candidate: Candidate, run: Tokens, boundary: Boundary) -> None:
    searched = len(candidate.tokens.pieces)
    signals = {name: np.round(values, _DECIMALS).tolist() for name, values in run.signals.items()}
    candidate.tokens.extend(replace(run, signals=signals))
    if candidate.reasoning_end is None:
        candidate.reasoning_end = boundary.find(candidate.tokens.pieces, searched)


def rearrange(pool: Pool, plan: Plan) -> None:
    """Make the plan's forks and drops."""
    candidates = pool.candidates
    for index in plan.fork:
        candidates.append(_fork(candidates[index], len(candidates)))
    for index, reason in plan.drop.items():
        if index:  # The draft is the fallback, so it always runs to its end.
            candidates[index].state, candidates[index].note = "dropped", reason


def reached(candidate: Candidate, goal: Goal) -> bool:
    if candidate.state != "open":
        return True
    if candidate.tokens.finish:
        return goal is not Goal.ACTION
    return goal is Goal.THOUGHT and candidate.reasoning_end is not None


def _fork(parent: Candidate, index: int) -> Candidate:
    child = Candidate(index, reasoning_end=parent.reasoning_end, parent=parent.index)
    child.tokens.extend(replace(parent.tokens, prefilled=0))
    child.inherited = len(child.tokens)
    return child

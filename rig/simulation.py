"""Runs the product's search on given replies, in simulated time.

Every candidate that runs gains one token a decode step, as on a GPU with room for them all, and
pauses and forks cost nothing.
"""

import asyncio
from dataclasses import dataclass, field, replace

from agentttc import TTCConfig
from agentttc.actions import Action
from agentttc.actions.reasoning import Delimited
from agentttc.engines.base import Tokens
from agentttc.errors import EngineError
from agentttc.pool import Candidate, Pool, scope_for
from agentttc.step.replicas import Replica
from agentttc.step.search import Search, append
from rig.virtual_time import VirtualTimeLoop

_END_OF_THOUGHT = "</think>"
_BOUNDARY = Delimited((_END_OF_THOUGHT,))
# A power of two, so that candidates that start together stay together exactly.
_SECONDS_A_STEP = 2**-10


@dataclass
class Reply:
    tokens: Tokens
    thought: int
    # None is a reply that may not win.
    action: str | None = "edit"
    correct: bool = False
    fails_at: int | None = None

    def stretch(self, start, stop, with_signals=True):
        whole = self.tokens
        finish = (whole.finish or "stop") if stop == len(whole) else None
        run = Tokens(whole.ids[start:stop], finish=finish)
        if not with_signals:
            return run
        pieces = whole.pieces[start:stop] or [""] * (stop - start)
        if start <= self.thought < stop:
            pieces[self.thought - start] += _END_OF_THOUGHT
        signals = {name: values[start:stop] for name, values in whole.signals.items()}
        return replace(run, pieces=pieces, signals=signals, joints=whole.joints[start:stop])


@dataclass
class Result:
    pool: Pool
    replies: list
    winner: Candidate = None
    steps: int = 0
    # Decisions that forked, and those of them that also dropped the losers of a swap.
    rounds: int = 0
    swaps: int = 0
    most_running: int = 0
    moves: list = field(default_factory=list)

    @property
    def decoded(self):
        return sum(len(c.tokens) - c.inherited for c in self.pool.candidates)

    @property
    def correct(self):
        return self.replies[self.winner.index].correct


class SimulatedEngine:
    """One pool, as an engine and as its only prefix."""

    resumable = True

    def __init__(self, replies, chunk):
        self.replies, self.chunk = replies, chunk
        self.running = self.most_running = 0

    async def open(self, request):
        return self

    async def decode(self, extension):
        reply, position = self.replies[extension.candidate], len(extension.after)
        end = min(reply.thought + 1, len(reply.tokens)) if extension.halt_at else len(reply.tokens)
        self.running += 1
        try:
            while position < end:
                stop = min(position + (self.chunk or extension.interval), end)
                await asyncio.sleep((stop - position) * _SECONDS_A_STEP)
                self.most_running = max(self.most_running, self.running)
                if reply.fails_at is not None and stop > reply.fails_at:
                    raise EngineError("the stream was lost")
                yield reply.stretch(position, stop, with_signals=bool(extension.readout))
                position = stop
        finally:
            self.running -= 1

    async def parse(self, candidate, tokens):
        return {"role": "assistant", "content": self.replies[candidate].action}

    async def check(self, candidate):
        action = self.replies[candidate.index].action
        candidate.actions = [Action("bash", {"command": action})]
        candidate.state = "passed" if action and candidate.tokens.finish == "stop" else "rejected"

    async def aclose(self):
        pass


def simulate(strategy, replies, branch=lambda reply, length: reply, chunk=None):
    """The first reply is the draft. `branch` gives a fork's reply; by default, its parent's."""
    with asyncio.Runner(loop_factory=VirtualTimeLoop) as runner:
        return runner.run(_simulate(strategy, list(replies), branch, chunk))


async def _simulate(strategy, replies, branch, chunk):
    engine = SimulatedEngine(replies, chunk)
    draft, *siblings = map(Candidate, range(len(replies)))
    append(draft, replies[0].stretch(0, len(replies[0].tokens)), _BOUNDARY)
    await engine.check(draft)
    draft.state = "passed"
    pool = Pool([draft, *siblings], scope_for("auto", draft), seed=0)
    result, swapped = Result(pool, replies), set()

    def after_each_plan(pool):
        forks = pool.candidates[len(replies) :]
        replies.extend([branch(replies[fork.parent], fork.inherited) for fork in forks])
        losers = {c for c in pool.candidates if c.note == "lost a swap"}
        result.rounds += bool(forks)
        result.swaps += losers > swapped
        swapped.update(losers)

    config = TTCConfig(preset="consilience", log=None).model_copy(update={"strategy": strategy})
    search = Search(pool, _BOUNDARY, config, engine.check, after_each_plan)
    search.end_draft(draft, 0)
    await search.run(Replica(engine, asyncio.Semaphore(config.limits.in_flight)), {})
    assert not search.cut, f"the search ran into its {search.cut} limit"
    result.steps = round(asyncio.get_running_loop().time() / _SECONDS_A_STEP)
    result.winner, result.moves = strategy.rank(pool)[0], search.moves.records
    result.most_running = engine.most_running
    return result

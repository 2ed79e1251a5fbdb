"""Runs a strategy in lockstep on replies that are given, counting decode steps and tokens.

It is a simulation: every candidate that runs gains a chunk of tokens a turn, as on a GPU with
room for them all, and pauses and forks cost nothing.
"""

import time
from dataclasses import dataclass, field, replace

from agentttc.actions import Action
from agentttc.engines.base import STREAM_INTERVAL, Tokens
from agentttc.pool import Candidate, Pool, scope_for
from agentttc.step.moves import Moves
from agentttc.step.search import reached, rearrange


@dataclass
class Reply:
    tokens: Tokens
    thought: int
    # None is a reply that may not win.
    action: str | None = "edit"
    correct: bool = False
    fails_at: int | None = None


@dataclass
class Result:
    pool: Pool
    replies: list
    winner: Candidate = None
    steps: int = 0
    controller_seconds: float = 0.0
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


def simulate(strategy, replies, branch=lambda reply, length: reply, chunk=STREAM_INTERVAL):
    """The first reply is the draft. `branch` gives a fork's reply; by default, its parent's."""
    candidates = [Candidate(index) for index in range(len(replies))]
    _advance(candidates[0], replies[0], len(replies[0].tokens))
    candidates[0].state = "passed"
    pool = Pool(candidates, scope_for("auto", candidates[0]), seed=0)
    result, moves, plans = Result(pool, list(replies)), Moves(), strategy.search(pool)
    while True:
        began = time.perf_counter()
        plan = next(plans)
        result.controller_seconds += time.perf_counter() - began
        for parent in plan.fork:
            result.replies.append(branch(result.replies[parent], len(candidates[parent].tokens)))
        rearrange(pool, plan)
        moves.note(pool, plan, may_pause=True)
        result.rounds += bool(plan.fork)
        result.swaps += "lost a swap" in plan.drop.values()
        running = [
            candidates[i] for i, goal in plan.run.items() if not reached(candidates[i], goal)
        ]
        if not running:
            assert not plan.run, "the strategy waits for what will never come"
            break
        result.most_running = max(result.most_running, sum(not c.tokens.finish for c in running))
        result.steps += max(_advance(c, result.replies[c.index], chunk) for c in running)
    result.winner, result.moves = strategy.rank(pool)[0], moves.records
    return result


def _advance(candidate, reply, count):
    whole, start = reply.tokens, len(candidate.tokens)
    stop = min(start + count, len(whole))
    if reply.fails_at is not None and stop > reply.fails_at:
        candidate.state = "failed"
        return 0
    signals = {name: values[start:stop] for name, values in whole.signals.items()}
    parts = {name: getattr(whole, name)[start:stop] for name in ("ids", "pieces", "joints")}
    candidate.tokens.extend(replace(whole, signals=signals, finish=None, **parts))
    if stop > reply.thought:
        candidate.reasoning_end = reply.thought
    if stop == len(whole):
        candidate.tokens.finish = whole.finish or "stop"
        passes = reply.action and candidate.tokens.finish == "stop"
        candidate.state = "passed" if passes else "rejected"
        candidate.actions = [Action("bash", {"command": reply.action})]
    return stop - start

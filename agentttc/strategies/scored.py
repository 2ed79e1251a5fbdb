"""Think first: the search for any strategy that picks the highest of independent scores.

A score is final when its segment ends, so every candidate stops there, and actions are finished
only in rank order until one passes, or as many as evidence will compare. That picks the winner
that finishing them all would.
"""

from abc import abstractmethod
from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import NDArray

from agentttc.pool import Candidate, Pool
from agentttc.strategies.base import Goal, Plan, Strategy, best_first, finish_all

Curve = NDArray[np.float64]
Cutter = Callable[[list[Candidate]], dict[int, str]]

OUTRANKED = "outranked"


class Scored(Strategy):
    think_first: bool = True
    """False decodes and checks every candidate whole, for logs that other strategies can replay."""

    @abstractmethod
    def score(self, pool: Pool, candidate: Candidate) -> bool:
        """Set the candidate's score if it is final, and say whether it is."""

    @property
    def decodes_whole(self) -> bool:
        """Whether every action is wanted, as it is for a vote."""
        return not self.think_first

    @property
    def can_search_in_waves(self) -> bool:
        return not self.decodes_whole

    def cutter(self, pool: Pool) -> Cutter:
        """Says which candidates to drop before they have a score. That may change the winner."""
        return _cut_nothing

    def search(self, pool: Pool) -> Iterator[Plan]:
        scored: set[Candidate] = set()
        cut = self.cutter(pool)
        while True:
            scored.update(c for c in pool.candidates if c not in scored and self.score(pool, c))
            # Where evidence will compare every action, to halt before them would save nothing.
            all_compared = pool.finalists >= len(pool.candidates) and cut is _cut_nothing
            if all_compared or self.decodes_whole:
                yield Plan(finish_all(pool), follows_tokens=False)
                continue
            alive = [c for c in pool.candidates if c.alive]
            thinking = [c for c in alive if c not in scored]
            drop = cut(thinking)
            run = {c.index: _goal_to_score(pool, c) for c in thinking if c.index not in drop}
            ranked = best_first(scored.intersection(alive))
            contenders, outranked = _split_at_incumbent(ranked, pool.finalists)
            # Each rejection widens the front, so that a pool of duds is not finished one by one.
            width = pool.finalists + sum(c.state in ("rejected", "failed") for c in scored)
            run |= {c.index: Goal.ACTION for c in contenders[:width] if c.state == "open"}
            drop |= dict.fromkeys((c.index for c in outranked), OUTRANKED)
            yield Plan(run, drop, follows_tokens=cut is not _cut_nothing)


class ByConfidence(Scored):
    """A score that is a function of the segment's confidence curve."""

    @abstractmethod
    def measure(self, confidence: Curve, pool: Pool) -> float:
        """The score of a curve that is not empty."""

    def score(self, pool: Pool, candidate: Candidate) -> bool:
        if (segment := pool.segment(candidate)) is None:
            return False
        confidence = candidate.signal(length=segment.length)
        candidate.score = self.measure(confidence, pool) if len(confidence) else None
        return True


def _cut_nothing(thinking: list[Candidate]) -> dict[int, str]:
    return {}


def _goal_to_score(pool: Pool, candidate: Candidate) -> Goal:
    may_stop_early = pool.scope != "full" and candidate.reasoning_end is None
    return Goal.THOUGHT if may_stop_early else Goal.WHOLE


def _split_at_incumbent(
    ranked: list[Candidate], finalists: int
) -> tuple[list[Candidate], list[Candidate]]:
    """The candidates above the last finalist that has passed, and the open ones below it."""
    passed = [place for place, c in enumerate(ranked) if c.state == "passed"]
    last = passed[finalists - 1] if len(passed) >= finalists else len(ranked)
    return ranked[:last], [c for c in ranked[last:] if c.state == "open"]

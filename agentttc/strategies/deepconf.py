"""Offline DeepConf: judge a trace by its weakest stretches, or by its tail."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from pydantic import Field, PositiveInt

from agentttc.pool import Candidate, Pool
from agentttc.strategies.base import TopK
from agentttc.strategies.scored import ByConfidence, Curve
from agentttc.strategies.vote import by_weighted_vote


class DeepConf(ByConfidence):
    name: Literal["deepconf"] = "deepconf"
    top_k: TopK = 20
    """How many of the largest logprobs make up a token's confidence."""
    metric: Literal["bottom", "lowest", "tail", "mean"] = "bottom"
    """What is scored: the weakest windows, the weakest one, the tail, or the whole curve."""
    # The paper's 2048 tokens outlast most agent steps, so by default these scale with the step.
    window: PositiveInt | None = None
    """Tokens in a sliding window. None is a tenth of the draft, from 32 to 2048."""
    tail: PositiveInt | None = None
    """Tokens that the `tail` metric averages. None is a fifth of the candidate."""
    bottom_fraction: float = Field(default=0.1, gt=0, le=1)
    """The share of windows, weakest first, that the `bottom` metric averages."""
    vote_among: float | None = Field(default=None, gt=0, le=1)
    """The best share of the pool that votes, weighted by score. None takes the best score."""

    def window_for(self, pool: Pool) -> int:
        if self.window:
            return self.window
        segment = pool.segment(pool.draft)
        return min(max((segment.length if segment else 0) // 10, 32), 2048)

    def score_windows(self, length: int) -> dict[str, slice]:
        if self.metric != "tail":
            return super().score_windows(length)
        return {"tail": slice(max(0, length - (self.tail or max(1, length // 5))), length)}

    def measure(self, confidence: Curve, pool: Pool) -> float:
        if self.metric in ("mean", "tail"):
            (window,) = self.score_windows(len(confidence)).values()
            return float(confidence[window].mean())
        groups = np.sort(group_means(confidence, self.window_for(pool)))
        count = 1 if self.metric == "lowest" else int(self.bottom_fraction * len(groups))
        return float(groups[: max(1, count)].mean())

    def score(self, pool: Pool, candidate: Candidate) -> bool:
        # The draft's length sets the window for all.
        return pool.segment(pool.draft) is not None and super().score(pool, candidate)

    @property
    def decodes_whole(self) -> bool:
        return super().decodes_whole or self.vote_among is not None

    def rank(self, pool: Pool) -> list[Candidate]:
        ranked = super().rank(pool)
        scores = [c.score for c in ranked if c.score is not None]
        if not (self.vote_among and scores):
            return ranked
        threshold = keep_threshold(scores, self.vote_among)
        voters = sum(score >= threshold for score in scores)
        return by_weighted_vote(ranked[:voters]) + ranked[voters:]


def group_means(confidence: Curve, window: int) -> Curve:
    """The mean of each sliding window; of the whole curve, if that is shorter."""
    window = min(window, len(confidence))
    sums: Curve = np.concatenate(([0.0], np.cumsum(confidence)))
    return (sums[window:] - sums[:-window]) / window


def keep_threshold(scores: Sequence[float], share: float) -> float:
    return float(np.quantile(scores, 1 - share))

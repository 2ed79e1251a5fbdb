"""Online DeepConf: a few whole replies set a threshold, and later ones stop below it."""

from collections.abc import Iterator
from typing import Literal

import numpy as np
from pydantic import Field, PositiveInt

from agentttc.engines.base import CONFIDENCE
from agentttc.pool import Candidate, Pool
from agentttc.strategies.base import Plan, Strategy, TopK, best_first, finish_all
from agentttc.strategies.deepconf import DeepConf, group_means, keep_threshold
from agentttc.strategies.vote import by_weighted_vote


class OnlineDeepConf(Strategy):
    name: Literal["deepconf-online"] = "deepconf-online"
    top_k: TopK = 20
    """How many of the largest logprobs make up a token's confidence."""
    window: PositiveInt | None = None
    """Tokens in a sliding window. None scales with the draft, as in `deepconf`."""
    warmup: PositiveInt = 8
    """How many whole replies set the threshold, the draft among them."""
    keep: float = Field(default=0.9, gt=0, le=1)
    """The share of those replies whose weakest window is above the threshold."""

    @property
    def _offline(self) -> DeepConf:
        return DeepConf(metric="lowest", window=self.window)

    def search(self, pool: Pool) -> Iterator[Plan]:
        while any(c.state == "open" for c in pool.candidates[: self.warmup]):
            later = range(self.warmup, len(pool.candidates))
            yield Plan(finish_all(pool, but=later), follows_tokens=False)
        threshold, window = self._threshold(pool), self._offline.window_for(pool)
        tested = dict.fromkeys(pool.candidates[self.warmup :], 0)
        while True:
            drop = {}
            for candidate, start in tested.items():
                segment = pool.segment(candidate)
                end = segment.length if segment else len(candidate.tokens)
                if candidate.state == "open" and end > start:
                    tested[candidate] = end
                    recent = candidate.tokens.signals[CONFIDENCE][max(0, start - window + 1) : end]
                    if _dips(np.array(recent), window, threshold):
                        drop[candidate.index] = f"confidence fell below {threshold:.4g}"
            yield Plan(finish_all(pool, but=drop), drop)

    def rank(self, pool: Pool) -> list[Candidate]:
        threshold = self._threshold(pool)
        passed = best_first(c for c in pool.candidates if c.state == "passed")
        voters = sum(c.score is not None and c.score >= threshold for c in passed)
        return by_weighted_vote(passed[:voters]) + passed[voters:]

    def _threshold(self, pool: Pool) -> float:
        offline = self._offline
        for candidate in pool.candidates:
            offline.score(pool, candidate)
        scores = [c.score for c in pool.candidates[: self.warmup] if c.score is not None]
        return keep_threshold(scores, self.keep) if scores else -np.inf


def _dips(confidence: np.ndarray, window: int, threshold: float) -> bool:
    usable = confidence[np.isfinite(confidence)]
    return len(usable) >= window and bool(group_means(usable, window).min() < threshold)

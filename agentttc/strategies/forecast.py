"""Each unfinished thought's chance of ending with the best Consilience score.

A score's windows depend on the thought's length, which is unknown until it ends. So each thought
is given many endings: a length near the draft's, and confidence like the pool's for what is unseen.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from agentttc.pool import Candidate, Pool
from agentttc.probes.grid import Floats

# From a length, where the opening window starts, and the width of both windows.
Windows = Callable[[int], tuple[int, int]]

_LENGTHS, _ENDINGS = 16, 2048
# Lengths are log-logistic around the draft's. This is a spread of about 0.4 in their logarithm.
_LENGTH_SCALE = 0.23
# Confidence drifts, so a long stretch varies more than the short ones seen so far suggest.
_DRIFT = 1.5


class Forecast:
    def __init__(self, pool: Pool, windows: Windows, alpha: float) -> None:
        self._pool, self._windows, self._alpha = pool, windows, alpha
        self._futures: dict[Candidate, _Future] = {}

    def chances(self, thinking: list[Candidate], expected: int) -> dict[Candidate, float]:
        """The share of endings in which each beats the others, and every score so far."""
        for candidate in thinking:
            if candidate not in self._futures:
                self._futures[candidate] = _Future(candidate, self._windows, self._alpha)
            self._futures[candidate].update(expected)
        level, spread = self._typical_confidence()
        scores = np.array([self._futures[c].scores(level, spread) for c in thinking])
        known = [c.score for c in self._pool.candidates if c.alive and c.score is not None]
        best = scores.max(0).clip(min=max(known, default=-np.inf))
        return dict(zip(thinking, (scores >= best).mean(1).tolist(), strict=True))

    def _typical_confidence(self) -> tuple[float, float]:
        """A token's mean, and its deviation as openings show it. Dropped thoughts count too."""
        totals, counts = np.array([future.opening for future in self._futures.values()]).T
        level = totals.sum() / max(counts.sum(), 1)
        variance = ((totals - level * counts) ** 2).sum() / max(counts.sum(), 1)
        return level, _DRIFT * variance**0.5


class _Future:
    """One thought's score at each of its likely lengths: a known part, and an unseen one."""

    def __init__(self, candidate: Candidate, windows: Windows, alpha: float) -> None:
        self._candidate, self._windows, self._alpha = candidate, windows, alpha
        self._seen = -1
        # Drawn once, so that a chance moves only with the tokens, and a replay repeats it.
        rng = np.random.default_rng(candidate.index)
        self._length = rng.integers(_LENGTHS, size=_ENDINGS)
        self._luck = rng.standard_normal(_ENDINGS)

    def update(self, expected: int) -> None:
        if self._seen == len(self._candidate.tokens):
            return
        self._seen = len(self._candidate.tokens)
        sums = np.append(0.0, self._candidate.signal().cumsum())
        seen = len(sums) - 1
        lengths = _likely_lengths(seen, expected)
        start, width = np.array([self._windows(length) for length in lengths.tolist()]).T
        # The opening window and then the closing one, and how far each has been seen.
        edges = np.array([[start, start + width], [lengths - width, lengths]])
        first, last = edges.clip(max=seen).swapaxes(0, 1)
        weights = np.array([[-self._alpha], [1.0]]) / width
        unseen = width - (last - first)
        self._known = (weights * (sums[last] - sums[first])).sum(0)
        self._per_level = (weights * unseen).sum(0)
        self._per_spread = (weights**2 * unseen).sum(0) ** 0.5
        # The sum and size of what is seen of a typical opening.
        begin, count = self._windows(expected)
        begin, end = min(begin, seen), min(begin + count, seen)
        self.opening = sums[end] - sums[begin], end - begin

    def scores(self, level: float, spread: float) -> Floats:
        mean, deviation = self._known + level * self._per_level, spread * self._per_spread
        scores: Floats = mean[self._length] + deviation[self._length] * self._luck
        return scores


def _likely_lengths(seen: int, expected: int) -> NDArray[np.int64]:
    """Even quantiles of the lengths that are still possible."""
    longer = 1 / (1 + (seen / expected) ** (1 / _LENGTH_SCALE))
    tail = longer * (np.arange(_LENGTHS) + 0.5) / _LENGTHS
    lengths: Floats = expected * (1 / tail - 1) ** _LENGTH_SCALE
    return np.ceil(lengths).astype(np.int64)

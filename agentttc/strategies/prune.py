"""Consilience's inexact savings: drop weak openings early, and stop waiting for stragglers."""

import statistics

from pydantic import Field, PositiveInt

from agentttc.pool import Candidate, Pool
from agentttc.settings import Settings
from agentttc.strategies.base import Share
from agentttc.strategies.forecast import Forecast, Windows

# Fewer tokens than this say nothing about an opening.
_EARLIEST_ROUND = 24


class Prune(Settings):
    rounds: tuple[tuple[Share, Share], ...] = ((0.125, 0.5), (0.25, 0.25))
    """Fixed cuts: at each share of the draft's scored length, the share of the pool that goes
    on."""
    patience: float | None = Field(default=2.0, ge=1)
    """Once most thoughts have ended, give up those past this multiple of their median length."""
    min_tokens: PositiveInt = 100
    """Nothing is cut unless the draft's scored text has at least this many tokens."""
    odds: Share | None = None
    """Give up a thought once its estimated chance of winning is under this share of 1 / n."""


class Pruner:
    """One pool's cuts. A candidate goes as soon as enough others are known to open less sure."""

    def __init__(self, settings: Prune, pool: Pool, windows: Windows, alpha: float) -> None:
        self._settings = settings
        self._pool = pool
        self._windows = windows
        self._forecast = Forecast(pool, windows, alpha)
        self._rounds = sorted(settings.rounds)
        self._openings: list[dict[int, float]] = [{} for _ in self._rounds]
        self._lost_in_round: dict[int, int] = {}

    def __call__(self, thinking: list[Candidate]) -> dict[int, str]:
        segment = self._pool.segment(self._pool.draft)
        if not thinking or segment is None or segment.length < self._settings.min_tokens:
            return {}
        return (
            self._long_shots(thinking, segment.length)
            | self._stragglers(thinking)
            | self._weak_openings(thinking, segment.length)
        )

    def _long_shots(self, thinking: list[Candidate], expected: int) -> dict[int, str]:
        earliest = max(_EARLIEST_ROUND, expected // 10)
        judged = [c for c in thinking if len(c.tokens) >= earliest]
        if self._settings.odds is None or not judged:
            return {}
        chances = self._forecast.chances(thinking, expected)
        least = self._settings.odds / len(self._pool.candidates)
        return {
            c.index: f"a {chances[c]:.1%} chance of winning, at {len(c.tokens)} tokens"
            for c in judged
            if chances[c] < least
        }

    def _weak_openings(self, thinking: list[Candidate], expected: int) -> dict[int, str]:
        drop = {}
        candidates = self._pool.candidates
        for number, (progress, share) in enumerate(self._rounds):
            seen = max(_EARLIEST_ROUND, int(progress * expected))
            openings = self._openings[number]
            rivals = [
                c
                for c in candidates
                if c.state not in ("rejected", "failed")
                and self._lost_in_round.get(c.index, number) >= number
            ]
            for c in rivals:
                if c.index not in openings and (len(c.tokens) >= seen or c not in thinking):
                    openings[c.index] = self._opening(c, seen, expected)
            keep = max(1, round(share * len(candidates)))
            known = sorted(
                (c for c in rivals if c.index in openings), key=lambda c: openings[c.index]
            )
            for c in known[keep:]:
                if c in thinking and c.index not in self._lost_in_round:
                    self._lost_in_round[c.index] = number
                    drop[c.index] = f"{keep} others opened less sure, at {seen} tokens"
        return drop

    def _opening(self, candidate: Candidate, seen: int, expected: int) -> float:
        """Mean confidence in as much of the opening window as `seen` tokens show."""
        segment = self._pool.segment(candidate)
        length = segment.length if segment and segment.length <= seen else expected
        start, width = self._windows(max(length, 1))
        window = candidate.signal(length=min(seen, length))[start : start + width]
        return float(window.mean()) if len(window) else float("inf")

    def _stragglers(self, thinking: list[Candidate]) -> dict[int, str]:
        segments = map(self._pool.segment, self._pool.candidates)
        lengths = [segment.length for segment in segments if segment and segment.length]
        if self._settings.patience is None or len(lengths) < len(thinking):
            return {}
        limit = int(self._settings.patience * statistics.median(lengths))
        return {
            c.index: f"still thinking at {limit} tokens" for c in thinking if len(c.tokens) > limit
        }

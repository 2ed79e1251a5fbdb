"""Consilience (arXiv 2608.09898): prefer the thought that opens unsure and closes sure."""

from typing import Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat

from agentttc.pool import Pool
from agentttc.strategies.prune import Prune, Pruner
from agentttc.strategies.scored import ByConfidence, Curve, Cutter


class Consilience(ByConfidence):
    name: Literal["consilience"] = "consilience"
    alpha: NonNegativeFloat = 3.0
    """How much a sure opening counts against a candidate."""
    window: PositiveFloat = 0.2
    """The width of both windows: below 1 a share of the scored text, and else tokens."""
    skip: float = Field(default=0.05, ge=0, lt=1)
    """The share of the scored text that comes before the opening window."""
    prune: Prune | None = None
    """Cuts that give up thoughts before they end."""
    informative_from: NonNegativeInt = 300
    """Beside evidence, the score counts only if the draft's scored text has so many tokens."""

    @property
    def can_search_in_waves(self) -> bool:
        return super().can_search_in_waves and not self.prune  # Cuts decide their own spending.

    def is_informative(self, pool: Pool) -> bool:
        segment = pool.segment(pool.draft)
        return segment is not None and segment.length >= self.informative_from

    def windows(self, length: int) -> tuple[int, int]:
        """Where the opening window starts, and the width of both windows."""
        start = min(_share(self.skip, length), length - 1)
        width = _share(self.window, length) if self.window < 1 else int(self.window)
        return start, max(1, min(width, (length - start) // 2))

    def score_windows(self, length: int) -> dict[str, slice]:
        start, width = self.windows(length)
        return {"opening": slice(start, start + width), "closing": slice(length - width, length)}

    def cutter(self, pool: Pool) -> Cutter:
        if not self.prune:
            return super().cutter(pool)
        return Pruner(self.prune, pool, self.windows, self.alpha)

    def measure(self, confidence: Curve, pool: Pool) -> float:
        windows = self.score_windows(len(confidence))
        opening, closing = confidence[windows["opening"]], confidence[windows["closing"]]
        return float(closing.mean() - self.alpha * opening.mean())


def _share(fraction: float, length: int) -> int:
    return int(fraction * length + 1e-9)  # 0.2 * 35 must give 7.

"""Consilience (arXiv 2608.09898): prefer the thought that opens unsure and closes sure."""

from typing import Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat

from agentttc.pool import Pool
from agentttc.strategies.prune import Prune, Pruner
from agentttc.strategies.scored import ByConfidence, Curve, Cutter


class Consilience(ByConfidence):
    name: Literal["consilience"] = "consilience"
    alpha: NonNegativeFloat = 3.0
    # Below 1, a share of the segment; otherwise a number of tokens.
    window: PositiveFloat = 0.2
    skip: float = Field(default=0.05, ge=0, lt=1)
    prune: Prune | None = None

    def windows(self, length: int) -> tuple[int, int]:
        """Where the opening window starts, and the width of both windows."""
        start = min(_share(self.skip, length), length - 1)
        width = _share(self.window, length) if self.window < 1 else int(self.window)
        return start, max(1, min(width, (length - start) // 2))

    def cutter(self, pool: Pool) -> Cutter:
        if not self.prune:
            return super().cutter(pool)
        return Pruner(self.prune, pool, self.windows, self.alpha)

    def measure(self, confidence: Curve, pool: Pool) -> float:
        start, width = self.windows(len(confidence))
        opening, closing = confidence[start : start + width], confidence[-width:]
        return float(closing.mean() - self.alpha * opening.mean())


def _share(fraction: float, length: int) -> int:
    return int(fraction * length + 1e-9)  # 0.2 * 35 must give 7.

"""Every preset and strategy on the same labelled pools, beside the draft and a perfect pick."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from agentttc.config import TTCConfig, preset_names
from agentttc.labelled.records import LabelledPool
from agentttc.rescore import NotInLogError, outcomes_on
from agentttc.rescore.engine import length_of
from agentttc.rescore.outcome import orders_of
from agentttc.statistics import Estimate, Floats, paired_difference
from agentttc.strategies import STRATEGIES
from agentttc.strategies.trained import Trained

DRAFT, PERFECT, WITH_JUDGE = "draft", "perfect", "default+judge"
_NEEDS_TRAINING = "a trained head or scorer is needed; `agentttc rescore` can try one"


class PoolPick(NamedTuple):
    """What one selector makes of one pool."""

    correct: float
    tokens: float


@dataclass(frozen=True)
class CurvePoint:
    n: int
    correct: float
    tokens: float


@dataclass(frozen=True)
class SelectorSummary:
    # The share of pools in which its pick is right, and what that is above the draft's.
    correct: float
    gain: Estimate
    # Decoded for a step, on average.
    tokens: float
    curve: list[CurvePoint]
    # Its `ttc` section.
    settings: dict[str, Any] | None
    caveats: list[str]


@dataclass
class PoolComparison:
    n: int
    # By selector and n, a pick for each pool.
    picks: dict[str, dict[int, list[PoolPick]]] = field(
        default_factory=lambda: defaultdict(lambda: defaultdict(list))
    )
    caveats: dict[str, dict[str, None]] = field(default_factory=lambda: defaultdict(dict))
    # By selector, why.
    left_out: dict[str, str] = field(default_factory=dict)

    def correct(self, selector: str) -> Floats:
        return np.array([pick.correct for pick in self.picks[selector][self.n]])

    def lead(self, selector: str, over: str, comparisons: int = 1) -> Estimate:
        return paired_difference(self.correct(selector) - self.correct(over), comparisons)

    def summary(self, selector: str) -> SelectorSummary:
        curve = [
            CurvePoint(n, fmean(p.correct for p in picks), fmean(p.tokens for p in picks))
            for n, picks in self.picks[selector].items()
        ]
        return SelectorSummary(
            correct=curve[-1].correct,
            gain=self.lead(selector, DRAFT),
            tokens=curve[-1].tokens,
            curve=curve,
            settings=selectors().get(selector),
            caveats=list(self.caveats[selector]),
        )


def selectors() -> dict[str, dict[str, Any]]:
    """A strategy that is no preset picks by its own score, as `consilience` does."""
    presets = {name: {"preset": name} for name in preset_names() if name != "baseline"}
    alone = {
        name: {"preset": "consilience", "strategy": name}
        for name in STRATEGIES.aliases
        if name not in presets
    }
    judged: dict[str, Any] = {"preset": "default", "evidence": {"judge": "auto"}}
    return presets | {WITH_JUDGE: judged} | alone


async def compare(pools: Iterable[LabelledPool], n: int) -> PoolComparison:
    comparison = PoolComparison(n)
    wanted: dict[tuple[str, int], dict[str, Any]] = {}
    for name, settings in selectors().items():
        if isinstance(TTCConfig(**settings).strategy, Trained):
            comparison.left_out[name] = _NEEDS_TRAINING
        else:
            wanted |= {(name, size): settings | {"n": size} for size in _sizes(n)}
    async for pool, outcomes in outcomes_on(pools, wanted):
        _add_bounds(comparison, pool)
        for (name, size), outcome in outcomes.items():
            if isinstance(outcome, NotInLogError):
                comparison.left_out[name] = f"the pools lack {outcome}"
            else:
                comparison.picks[name][size].append(PoolPick(outcome.correct, outcome.tokens))
                comparison.caveats[name] |= dict.fromkeys(outcome.caveats)
    for name in comparison.left_out:  # On fewer pools than the others, its figures would mislead.
        comparison.picks.pop(name, None)
    return comparison


def _sizes(n: int) -> Iterator[int]:
    yield from (2**power for power in range(1, (n - 1).bit_length()))
    yield n


def _add_bounds(comparison: PoolComparison, pool: LabelledPool) -> None:
    orders = orders_of(pool)
    labels = [label or 0.0 for label in pool.labels]
    lengths = list(map(length_of, pool.pool.candidates))

    def best_of(n: int) -> PoolPick:
        correct = fmean(max(labels[index] for index in order[:n]) for order in orders)
        return PoolPick(
            correct, fmean(sum(lengths[index] for index in order[:n]) for order in orders)
        )

    for n in _sizes(comparison.n):
        comparison.picks[DRAFT][n].append(best_of(1))
        comparison.picks[PERFECT][n].append(best_of(n))

"""The few changes to the default weights that the picks on some tasks clearly call for."""

from collections import Counter
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from agentttc.evidence.settings import EvidenceSettings
from agentttc.statistics import Floats

DEFAULTS: Mapping[str, float] = EvidenceSettings().weights

# A weight keeps its sign: a step stops early only on an edit that has no negative term.
_SIZES = np.array([0, 0.25, 0.5, 1, 2, 4, 8])
_MOST_CHANGES = 3
# In tasks that must be won for each size that a weight moves by. More data thus shrinks less.
_PRICE_OF_A_MOVE = 0.25


class Contender(NamedTuple):
    # As the default weights give them.
    terms: Mapping[str, float]
    label: float


@dataclass(frozen=True)
class Choice:
    """One replayed step, in which the score picked. The earliest contender wins a tie."""

    task: str
    contenders: Sequence[Contender]


class WeightFitter:
    def __init__(self, choices: Sequence[Choice]) -> None:
        width = max((len(choice.contenders) for choice in choices), default=1)
        # [step, contender], and for each term its unweighted value.
        self._labels = np.zeros((len(choices), width))
        self._absent = np.full_like(self._labels, -np.inf)
        self._values = {term: np.zeros_like(self._labels) for term in DEFAULTS}
        for step, choice in enumerate(choices):
            for place, (terms, label) in enumerate(choice.contenders):
                self._labels[step, place], self._absent[step, place] = label, 0
                for term, value in terms.items():
                    self._values[term][step, place] = value / DEFAULTS[term]
        self._tasks = [choice.task for choice in choices]
        self._task_numbers = np.unique(self._tasks, return_inverse=True)[1]
        steps = Counter(self._tasks)
        self._shares = np.array([1 / steps[task] for task in self._tasks])

    @property
    def idle_terms(self) -> list[str]:
        """Those that never tell two contenders apart, so that no weight could matter."""
        differ = {
            term: ((values != values[:, :1]) & (self._absent == 0)).any()
            for term, values in self._values.items()
        }
        return [term for term in DEFAULTS if not differ[term]]

    def fit(self, unseen: Container[str] = ()) -> dict[str, float]:
        """The weights that differ from the defaults, learnt from all tasks but the `unseen`."""
        shares = self._shares * [task not in unseen for task in self._tasks]
        totals = self._absent + sum(DEFAULTS[term] * each for term, each in self._values.items())
        changes: dict[str, float] = {}
        while self._tasks and len(changes) < _MOST_CHANGES:
            before = self._by_task(totals, shares)
            merits = {
                (term, weight): _merit(
                    self._by_task(self._moved(totals, term, weight), shares) - before
                )
                - _PRICE_OF_A_MOVE * distance
                for term in DEFAULTS
                if term not in changes
                for weight, distance in _moves_from(DEFAULTS[term])
            }
            term, weight = best = max(merits, key=merits.__getitem__)
            if merits[best] <= 0:
                break
            changes[term], totals = weight, self._moved(totals, term, weight)
        return changes

    def _moved(self, totals: Floats, term: str, weight: float) -> Floats:
        return totals + (weight - DEFAULTS[term]) * self._values[term]

    def _by_task(self, totals: Floats, shares: Floats) -> Floats:
        """How often each task's pick is right."""
        # The terms were rounded, which must not break a tie.
        picks = totals.round(3).argmax(1)
        right = self._labels[np.arange(len(picks)), picks] * shares
        return np.bincount(self._task_numbers, right).astype(np.float64)


def _moves_from(default: float) -> list[tuple[float, int]]:
    """Each other weight, and how many sizes away it is."""
    home = int(np.abs(_SIZES - abs(default)).argmin())
    weights = np.copysign(_SIZES, default) + 0.0
    return [(float(each), abs(place - home)) for place, each in enumerate(weights) if place != home]


def _merit(gains: Floats) -> float:
    """The tasks won, less two standard errors: the best of many moves always wins a few."""
    return float(gains.sum() - 2 * np.linalg.norm(gains))

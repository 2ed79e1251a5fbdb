"""How well scores tell right replies from wrong ones, and whether they are probabilities."""

import math
from collections.abc import Sequence
from statistics import fmean

import numpy as np
from numpy.typing import ArrayLike

_CALIBRATION_BINS = 10


def auroc(scores: ArrayLike, correct: ArrayLike) -> float:
    """The chance that a right reply outscores a wrong one. NaN without both."""
    scores, correct = np.asarray(scores), np.asarray(correct, dtype=bool)
    right, wrong = scores[correct], np.sort(scores[~correct])
    if not (len(right) and len(wrong)):
        return math.nan
    beaten = wrong.searchsorted(right, "left") + wrong.searchsorted(right, "right")
    return float(beaten.mean() / (2 * len(wrong)))


def calibration_error(scores: ArrayLike, correct: ArrayLike) -> float:
    """The mean gap between a bin's score and its share of right replies."""
    scores = np.asarray(scores)
    bins = (scores * _CALIBRATION_BINS).astype(int).clip(max=_CALIBRATION_BINS - 1)
    return float(np.abs(np.bincount(bins, scores - np.asarray(correct))).sum() / len(scores))


def measure(
    scores: Sequence[float], correct: Sequence[bool], tasks: Sequence[str]
) -> dict[str, float]:
    """The figures that the data allows. Only the AUROC within a task helps to choose a reply."""
    values, labels, names = np.array(scores), np.array(correct), np.array(tasks)
    within = [auroc(values[names == task], labels[names == task]) for task in sorted(set(tasks))]
    within = [value for value in within if not math.isnan(value)]
    figures = {
        "auroc": auroc(values, labels),
        "auroc_within_task": fmean(within) if within else math.nan,
        "calibration_error": calibration_error(values, labels),
        "brier": float(np.mean((values - labels) ** 2)),
    }
    return {name: round(value, 4) for name, value in figures.items() if not math.isnan(value)}

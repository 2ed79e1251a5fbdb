"""Whether scores tell a pool's right edits from its wrong ones, and are probabilities."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from agentttc.statistics import Floats, paired_difference
from agentttc.train.examples import Rollouts

_CALIBRATION_BINS = 10
_CHANCE = 0.5
# Each fold learns from the tasks that test the others, so luck that two tasks share counts twice.
_CROSS_VALIDATION_WIDENING = math.sqrt(2)

# Pools, each with a score for each of its replies.
ScoredPools = Sequence[tuple[Rollouts, Sequence[float]]]


class _Group(NamedTuple):
    task: str
    scores: Floats
    labels: Floats


def auroc(scores: ArrayLike, labels: ArrayLike) -> float:
    """The chance that the better of two replies scores higher. NaN if all labels are equal.

    A pair counts by how far its labels differ.
    """
    scores, labels = np.asarray(scores), np.asarray(labels, dtype=float)
    if not len(labels) or not np.ptp(labels):
        return math.nan
    # A reply's label counts for each one that it outscores, and against for each that it trails.
    return float(_CHANCE + labels @ _lead(scores) / (2 * labels @ _lead(labels)))


def _lead(values: Floats) -> Floats:
    """For each value, how many are below it, less how many are above."""
    ordered = np.sort(values)
    below, above = ordered.searchsorted(values), len(values) - ordered.searchsorted(values, "right")
    return (below - above).astype(float)


def gain(scores: Floats, labels: Floats) -> float:
    """What the highest score gains over the draft, which is as likely to be any edit."""
    return float(labels[scores == scores.max()].mean() - labels.mean()) if len(labels) else math.nan


def calibration_error(scores: ArrayLike, labels: ArrayLike) -> float:
    """The mean gap between a bin's score and its share of right replies."""
    scores = np.asarray(scores)
    bins = (scores * _CALIBRATION_BINS).astype(int).clip(max=_CALIBRATION_BINS - 1)
    return float(np.abs(np.bincount(bins, scores - np.asarray(labels))).sum() / len(scores))


def measure(pools: ScoredPools, cross_validated: bool = False) -> dict[str, float]:
    """The figures that the data allows. Only those within a pool help to choose a reply."""
    if not pools:
        return {}
    by_task, edits = defaultdict[str, list[tuple[float, float]]](list), []
    for pool, given in pools:
        pairs = [(score, reply.label) for score, reply in zip(given, pool.replies, strict=True)]
        by_task[pool.task] += pairs
        edits.append(_Group(pool.task, *np.array(pairs)[[reply.edit for reply in pool.replies]].T))
    tasks = [_Group(task, *np.array(pairs).T) for task, pairs in by_task.items()]
    scores, labels = np.concatenate(list(by_task.values())).T
    figures = {
        "auroc": auroc(scores, labels),
        "calibration_error": calibration_error(scores, labels),
        "brier": float(np.mean((scores - labels) ** 2)),
    }
    if len(within := _by_task(auroc, tasks)):
        figures["auroc_within_task"] = fmean(within)
    if len(within := _by_task(auroc, edits)):
        widening = _CROSS_VALIDATION_WIDENING if cross_validated else 1
        figures["mixed_tasks"] = len(within)
        figures |= _with_interval("auroc_within_pool", within, _CHANCE, _CHANCE, widening)
        figures |= _with_interval("gain", _by_task(gain, edits), 0, 1, widening)
    return {name: round(value, 4) for name, value in figures.items() if not math.isnan(value)}


def _by_task(figure: Callable[[Floats, Floats], float], groups: Iterable[_Group]) -> Floats:
    """Each task's mean, over those of its groups that have the figure."""
    values = defaultdict[str, list[float]](list)
    for task, scores, labels in groups:
        if not math.isnan(value := figure(scores, labels)):
            values[task].append(value)
    return np.array(list(map(fmean, values.values())))


def _with_interval(
    name: str, values: Floats, chance: float, reach: float, widening: float
) -> dict[str, float]:
    """The values lie within `reach` of `chance`."""
    mean = paired_difference((values - chance) / reach)
    bounds = mean.value + widening * (np.array([mean.low, mean.high]) - mean.value)
    low, high = (chance + reach * bounds.clip(-1, 1)).tolist()
    return {name: fmean(values), f"{name}_low": low, f"{name}_high": high}


def beats_chance(figures: Mapping[str, float]) -> bool:
    return figures.get("auroc_within_pool_low", 0) > _CHANCE


def verdict(figures: Mapping[str, float]) -> str:
    if "auroc_within_pool" not in figures:
        return (
            "Nothing shows that it picks better than chance. That takes three tasks or more, with "
            "pools that hold both right and wrong edits, as `agentttc pilot` makes them."
        )
    finding = "Better than chance" if beats_chance(figures) else "No better than chance"
    advice = " Do not rely on its picks; more labelled pools may help." * (
        not beats_chance(figures)
    )
    return (
        "{finding}. On tasks that it had not seen, it ranked a right edit above a wrong one of the "
        "same pool {auroc_within_pool:.0%} of the time, where chance gives 50% (95% interval: "
        "{auroc_within_pool_low:.0%} to {auroc_within_pool_high:.0%}; tasks with both: "
        "{mixed_tasks:.0f}). Its pick gains {gain:+.1%} over the draft ({gain_low:+.1%} to "
        "{gain_high:+.1%}).{advice}"
    ).format(finding=finding, advice=advice, **figures)

"""Intervals and tests. The unit is the task: repeats of one task are not independent."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

_Z_INTERVAL = 1.959964  # 95 %, two-sided.
_Z_POWER = 0.841621  # 80 %.
_DRAWS = 10_000
# A sign test needs six flips one way, and a mean of 7.9 flips gives six 80 % of the time.
_FEWEST_TASKS, _FLIPS_NEEDED = 6, 7.9
_SHARE_OF_LUCK = 0.4


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float
    high: float


def resolve_rate(rates: Floats, episodes: int) -> Estimate:
    """The mean of the tasks' rates, with Wilson's interval at the effective sample size.

    That size is the number of tasks when repeats agree, and grows towards the number of episodes
    as far as they vary.
    """
    rate, spread = float(rates.mean()), float(rates.var())
    size = float(len(rates))
    if spread > 0:
        size = min(max(size * rate * (1 - rate) / spread, size), episodes)
    z2 = _Z_INTERVAL**2
    centre = (rate + z2 / (2 * size)) / (1 + z2 / size)
    margin = math.sqrt(z2 * (rate * (1 - rate) / size + z2 / (4 * size**2))) / (1 + z2 / size)
    return Estimate(
        rate, max(0.0, min(rate, centre - margin)), min(1.0, max(rate, centre + margin))
    )


def paired_difference(differences: Floats) -> Estimate:
    """The mean difference, with a percentile bootstrap over tasks."""
    # Drawing how often each distinct value recurs costs the same for any number of tasks.
    values, counts = np.unique(differences, return_counts=True)
    size = len(differences)
    draws = np.random.default_rng(0).multinomial(size, counts / size, _DRAWS)
    low, high = np.quantile(draws @ values / size, [0.025, 0.975])
    return Estimate(float(differences.mean()), float(low), float(high))


def p_value(differences: Floats) -> float:
    """The chance of a mean this far from zero if, within each task, the arms were alike.

    An exact sign-flip test. With one repeat it is McNemar's.
    """
    steps = np.abs(np.rint(differences * _common_denominator(differences))).astype(int)
    observed = abs(float(steps @ np.sign(differences)))
    chance_of_sum = np.ones(1)  # Of the steps that come out positive.
    for step in steps[steps > 0]:
        chance_of_sum = (np.pad(chance_of_sum, (0, step)) + np.pad(chance_of_sum, (step, 0))) / 2
    totals = 2 * np.arange(len(chance_of_sum)) - steps.sum()
    return min(1.0, float(chance_of_sum[np.abs(totals) >= observed].sum()))


def detectable_difference(differences: Floats, repeats: float) -> float | None:
    """The smallest true difference that a run like this one finds four times in five."""
    size = len(differences)
    if size < _FEWEST_TASKS:
        return None
    from_spread = (_Z_INTERVAL + _Z_POWER) * float(differences.std(ddof=1)) / math.sqrt(size)
    return min(1.0, max(from_spread, _FLIPS_NEEDED / (size * repeats)))


def repeats_needed(gain: float, resolve_rate: float, tasks: int) -> int:
    """The repeats of each arm with which a two-arm run shows `gain` four times in five.

    0 if no number will do, because the gain is not positive or the tasks are too few for it.
    `resolve_rate` is the baseline's. This assumes that luck is 40 % of an outcome's variance and
    the task the rest, so that at a rate of one half two repeats disagree on a fifth of the tasks.
    """
    if min(gain, 1) * tasks < _FLIPS_NEEDED:
        return 0
    rates = np.clip([resolve_rate, resolve_rate + gain], 0, 1)
    luck = _SHARE_OF_LUCK * float(rates @ (1 - rates))
    # Tasks gain unevenly, by about as much as the gain itself, and no repeats average that away.
    room = gain**2 * (tasks / (_Z_INTERVAL + _Z_POWER) ** 2 - 1)
    return max(1, math.ceil(luck / room))


def _common_denominator(fractions: Floats, most: int = 240) -> int:
    """What makes the fractions whole numbers, or near enough."""
    for scale in range(1, most):
        if np.allclose(fractions * scale, np.rint(fractions * scale)):
            return scale
    return most

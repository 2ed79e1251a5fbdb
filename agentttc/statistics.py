"""Intervals and tests. The unit is the task: repeats of one task are not independent.

A paired difference has one test, `_test_of`. Its interval holds the true differences that the test
does not reject, and its p-value is the level at which the test rejects zero, so the two agree.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

_LEVEL = 0.05
_Z_INTERVAL = NormalDist().inv_cdf(1 - _LEVEL / 2)
_Z_POWER = NormalDist().inv_cdf(0.8)
# The test needs five flips one way, and a mean of 6.7 flips gives five 80 % of the time.
_FEWEST_TASKS, _FLIPS_NEEDED = 5, 6.7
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


def pass_at_k(resolved: int, repeats: int, k: int) -> float:
    """The chance that any of k of a task's repeats is resolved. It is unbiased."""
    return 1 - math.comb(repeats - resolved, k) / math.comb(repeats, k)


def paired_difference(differences: Floats, comparisons: int = 1) -> Estimate:
    """The mean of the tasks' differences, each from -1 to 1, with its 95 % interval.

    With several `comparisons`, all their intervals hold together 95 % of the time.
    """
    z = NormalDist().inv_cdf(1 - _LEVEL / 2 / comparisons)

    def lowest(values: Floats) -> float:
        exceeds = _test_of(values)
        return _boundary(lambda null: exceeds(null, z), -1, 1)

    mean = float(differences.mean())
    return Estimate(mean, min(mean, lowest(differences)), max(mean, -lowest(-differences)))


def p_value(differences: Floats, comparisons: int = 1) -> float:
    """Under 0.05 just when the interval of `paired_difference` leaves out zero."""
    exceeds = _test_of(differences if differences.sum() > 0 else -differences)
    z = _boundary(lambda z: exceeds(0, z), 0, 32)
    return min(1.0, comparisons * math.erfc(z / math.sqrt(2)))


def detectable_difference(differences: Floats) -> float | None:
    """The smallest true difference that a run like this one finds four times in five."""
    size = len(differences)
    if size < _FEWEST_TASKS:
        return None
    from_spread = (_Z_INTERVAL + _Z_POWER) * float(differences.std(ddof=1)) / math.sqrt(size)
    return min(1.0, max(from_spread, _FLIPS_NEEDED / size))


def repeats_needed(gain: float, resolve_rate: float, tasks: int) -> int:
    """The repeats of each arm with which a two-arm run shows `gain` four times in five.

    0 if no number will do, because the gain is not positive or the tasks are too few for it.
    `resolve_rate` is the baseline's. This assumes that luck is 40 % of an outcome's variance and
    the task the rest, so that at a rate of one half two repeats disagree on a fifth of the tasks,
    and that the arm mends an equal share of every task's failures.
    """
    gain = min(gain, 1 - resolve_rate)
    if gain * tasks < _FLIPS_NEEDED:
        return 0
    unmended = 1 - gain / (1 - resolve_rate)
    baseline_luck = _SHARE_OF_LUCK * resolve_rate * (1 - resolve_rate)
    arm_luck = unmended * (gain + unmended * baseline_luck)
    # The test counts the gain itself as spread, and no repeats average that away.
    allowed_variance = gain**2 * (tasks / (_Z_INTERVAL + _Z_POWER) ** 2 - 1)
    return max(1, math.ceil((baseline_luck + arm_luck) / allowed_variance))


def _test_of(differences: Floats) -> Callable[[float, float], bool]:
    """The score test: is the mean more than `z` standard errors above a supposed one, `null`?

    The standard error is that of the likeliest distribution on [-1, 1] whose mean is `null`, which
    may hold losses that no task has shown yet. For outcomes of one repeat this is Tango's test,
    with a correction for continuity of half the smallest change.
    """
    sizes = np.abs(differences)
    if not (sizes <= 1 + 1e-9).all():
        raise ValueError("a paired difference is of shares, so each must be from -1 to 1")
    correction = sizes.min(where=sizes > 1e-9, initial=1) / 2

    def exceeds(null: float, z: float) -> bool:
        excess = differences - null
        if (total := excess.sum()) <= correction:
            return False
        # That distribution weighs a task by 1 / (1 + tilt * excess), and z squared is its tilt
        # times the total. So there is no need to fit it: see whether this tilt falls short.
        tilt = z**2 * total / (total - correction) ** 2
        return bool(tilt * (1 + null) < 1 and (excess / (1 + tilt * excess)).sum() > 0)

    return exceeds


def _boundary(holds: Callable[[float], bool], low: float, high: float) -> float:
    """Where a condition that holds for low values stops holding."""
    for _ in range(40):
        middle = (low + high) / 2
        low, high = (middle, high) if holds(middle) else (low, middle)
    return high

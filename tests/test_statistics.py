"""Against other implementations, and by seeded simulation."""

import itertools
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from agentttc.statistics import (
    p_value,
    paired_difference,
    pass_at_k,
    repeats_needed,
    resolve_rate,
)

RUNS = 400


def flips(gained, lost):
    return lambda draw, tasks: draw.choice([1.0, -1, 0], tasks, p=[gained, lost, 1 - gained - lost])


def repeated(rate, gain, repeats):
    """Tasks differ in difficulty, so that luck is 40 % of an outcome's variance, as is assumed."""

    def differences(draw, tasks):
        before = draw.beta(rate / 1.5, (1 - rate) / 1.5, tasks)
        after = before + gain * (1 - before) / (1 - rate)
        return (draw.binomial(repeats, after) - draw.binomial(repeats, before)) / repeats

    return differences


@pytest.mark.parametrize(("resolved", "tasks"), [(0, 12), (12, 12), (135, 500)])
def test_a_rate_s_interval_is_wilson_s_and_repeats_that_agree_do_not_narrow_it(resolved, tasks):
    expected = stats.binomtest(resolved, tasks).proportion_ci(method="wilson")
    for repeats in (1, 10):
        found = resolve_rate(1.0 * (np.arange(tasks) < resolved), tasks * repeats)
        assert (found.low, found.high) == pytest.approx(expected, abs=1e-6)


def test_a_rate_s_interval_covers_the_truth_when_tasks_differ_in_difficulty():
    draw = np.random.default_rng(1)
    rates = (resolve_rate(draw.binomial(5, draw.beta(0.3, 0.7, 100)) / 5, 500) for _ in range(RUNS))
    assert np.mean([rate.low <= 0.3 <= rate.high for rate in rates]) == pytest.approx(
        0.95, abs=0.03
    )


@pytest.mark.parametrize("tasks", [5, 10, 50])
@pytest.mark.parametrize(
    ("differences", "truth"),
    [
        (flips(0.08, 0), 0.08),
        (flips(0.2, 0.1), 0.1),
        (flips(0.4, 0.4), 0),
        (repeated(0.3, 0.05, repeats=4), 0.05),
        (lambda draw, tasks: draw.uniform(-1, 1, tasks), 0),
        # Small gains, and a rare loss of everything.
        (lambda draw, tasks: np.where(draw.random(tasks) < 0.1, -1, draw.random(tasks) / 5), -0.01),
    ],
)
def test_a_difference_s_interval_covers_the_truth(differences, truth, tasks):
    draw = np.random.default_rng(0)
    found = (paired_difference(differences(draw, tasks)) for _ in range(RUNS))
    assert np.mean([each.low <= truth <= each.high for each in found]) >= 0.93


@pytest.mark.parametrize("repeats", [1, 10])
def test_at_500_tasks_the_interval_is_about_as_narrow_as_student_s(repeats):
    differences = repeated(0.4, 0.02, repeats)(np.random.default_rng(0), 500)
    found, (low, high) = (
        paired_difference(differences),
        stats.ttest_1samp(differences, 0).confidence_interval(),
    )
    assert 1 <= (found.high - found.low) / (high - low) < 1.1


@pytest.mark.parametrize(("gained", "lost", "tasks"), [(0, 0, 50), (9, 0, 30), (55, 45, 500)])
def test_at_one_repeat_the_ends_are_tango_s(gained, lost, tasks):
    def z(null):
        b, c = -gained - lost + (2 * tasks - gained + lost) * null, -lost * null * (1 - null)
        losing = (math.sqrt(b**2 - 8 * tasks * c) - b) / (4 * tasks)
        variance = tasks * (2 * losing + null * (1 - null))
        return (abs(gained - lost - tasks * null) - 0.5) / math.sqrt(variance)

    found = paired_difference(np.repeat([1.0, -1, 0], [gained, lost, tasks - gained - lost]))
    assert found.low < found.value < found.high
    assert [z(found.low), z(found.high)] == pytest.approx([stats.norm.ppf(0.975)] * 2)


@settings(derandomize=True)
@given(st.lists(st.sampled_from([-1, -0.25, 0, 0.1, 0.5, 1]), min_size=1), st.integers(1, 3))
def test_the_interval_and_the_p_value_agree(values, comparisons):
    for differences in (np.array(values * 3, float), -np.array(values, float)):
        found = paired_difference(differences, comparisons)
        assert -1 <= found.low <= found.value <= found.high <= 1 and found.low < found.high
        assert (p_value(differences, comparisons) < 0.05) == (found.low > 0 or found.high < 0)


def test_what_is_no_difference_of_shares_is_refused():
    with pytest.raises(ValueError, match="from -1 to 1"):
        paired_difference(np.array([0.5, 120]))


def test_pass_at_k_is_the_share_of_all_groups_that_hold_a_resolved_repeat():
    for resolved, k in itertools.product(range(7), range(1, 7)):
        groups = itertools.combinations(np.arange(6) < resolved, k)
        assert pass_at_k(resolved, 6, k) == pytest.approx(np.mean(list(map(any, groups))))


@pytest.mark.parametrize(
    ("gain", "rate", "tasks"), [(0.02, 0.5, 500), (0.04, 0.2, 500), (0.1, 0.3, 100)]
)
def test_the_repeats_needed_show_a_gain_four_times_in_five(gain, rate, tasks):
    def power(repeats):
        draw, differences = np.random.default_rng(0), repeated(rate, gain, repeats)
        return np.mean([p_value(differences(draw, tasks)) < 0.05 for _ in range(RUNS)])

    repeats = repeats_needed(gain, rate, tasks)
    assert power(repeats) > 0.75 > power(repeats // 2)


@pytest.mark.parametrize(("gain", "tasks"), [(0, 500), (-0.1, 500), (0.02, 100)])
def test_no_repeats_show_a_loss_or_a_gain_on_too_few_tasks(gain, tasks):
    assert repeats_needed(gain, 0.5, tasks) == 0

"""ZIP-RC's sampling utility, and the search for the set of candidates that maximises it."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from agentttc.probes.grid import Floats, Grid

_TIE = 1e-12


class SamplingChoice(NamedTuple):
    # Places among the joints that were given.
    members: list[int]
    # The last length bin that the plan pays for. It values the plan, and stops no candidate.
    horizon: int
    utility: float


@dataclass(frozen=True)
class Utility:
    """The expected best reward, less `beta` times the expected cost in units of `length`.

    The cost is `alpha` parts total tokens and the rest latency. Candidates are independent.
    """

    grid: Grid
    # [candidates, cells], of those that could run.
    joints: Floats
    # The value of the best finished candidate, if there is one.
    secured: float | None
    length: float
    alpha: float
    beta: float
    # For each candidate, the tokens that it must prefill again before it can run.
    resume_costs: Floats | None = None

    def of(self, members: list[int]) -> Floats:
        """The utility of running these, for each horizon."""
        cumulative, tokens = self._marginals
        return self._value(cumulative[members].prod(0), tokens[members].sum(0))

    def tokens(self, members: list[int]) -> float:
        """What finishing these is expected to take."""
        return float(self._marginals[1][members, -1].sum())

    def best(self, allowance: float = np.inf) -> SamplingChoice:
        """Tries each union of the i shortest and the j most valuable, at each horizon.

        A set must be expected to finish within `allowance` tokens.
        """
        cumulative, tokens = self._marginals
        count, horizons = tokens.shape
        shortest = np.argsort(self.grid.expected_length(self.joints), kind="stable")
        richest = np.argsort(-self.grid.expected_reward(self.joints), kind="stable")
        # [i, 1 + j]: is the j-th most valuable missing from the i shortest?
        adds = np.argsort(shortest)[richest] >= np.arange(count + 1)[:, None]

        def over_unions(each: Floats, combine: np.ufunc) -> Floats:
            table = np.full((count + 1, count + 1, *each.shape[1:]), combine.identity, np.float64)
            table[1:, 0] = combine.accumulate(each[shortest])
            rows, columns = adds.nonzero()
            table[rows, 1 + columns] = each[richest[columns]]
            for j in range(count):  # Several times faster than accumulating along that axis.
                combine(table[:, j], table[:, j + 1], out=table[:, j + 1])
            return table

        totals, sizes = over_unions(tokens, np.add), over_unions(np.ones(count), np.add)
        utilities = self._value(over_unions(cumulative, np.multiply), totals)
        fewest = int(self.secured is None and count > 0)  # Stopping would leave no answer.
        utilities[(sizes < fewest) | ((sizes > fewest) & (totals[..., -1] > allowance))] = -np.inf
        # Of equals: the larger set, then no cap, then the shortest horizon.
        order = np.roll(np.arange(horizons), 1)
        tied = (utilities >= utilities.max() - _TIE)[..., order].transpose(2, 0, 1)
        place, i, j = np.unravel_index(np.where(tied, sizes, -1).argmax(), tied.shape)
        members = sorted({*shortest[:i].tolist(), *richest[:j].tolist()})
        return SamplingChoice(members, int(order[place]), float(utilities[i, j, order[place]]))

    @cached_property
    def _marginals(self) -> tuple[Floats, Floats]:
        """For each candidate and horizon: both cumulative marginals, and the expected tokens.

        Mass past the horizon is worth nothing, and is charged as the next length bin.
        """
        joints = self.joints.reshape(-1, *self.grid.shape)
        within = joints.cumsum(2).transpose(0, 2, 1)  # [candidate, horizon, value]
        values = 1 - (within.sum(2, keepdims=True) - within.cumsum(2))
        bins = np.arange(self.grid.shape[1])
        lengths = np.where(bins <= bins[:, None], joints.sum(1).cumsum(1)[:, None], 1.0)
        tokens = _mean(lengths, self.grid.lengths)
        if self.resume_costs is not None:
            tokens += self.resume_costs[:, None]
        return np.concatenate([values, lengths], 2), tokens

    def _value(self, cumulative: Floats, tokens: Floats) -> Floats:
        """From the product of a set's cumulative marginals, which is that of its maximum."""
        values, lengths = np.split(cumulative, [self.grid.value_bins], -1)
        reward = _mean(values, np.maximum(self.grid.values, self.secured or 0.0))
        latency = np.where(tokens > 0, _mean(lengths, self.grid.lengths), 0.0)
        return reward - self.beta / self.length * (self.alpha * tokens + (1 - self.alpha) * latency)


def _mean(cumulative: Floats, points: Floats) -> Floats:
    """The mean of a distribution on `points`, summed by parts."""
    mean: Floats = cumulative @ -np.diff(points, append=0.0)
    return mean

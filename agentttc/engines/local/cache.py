"""Keys and values: one run of them for a prompt, and one for what each candidate adds to it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from torch import Tensor

_HEADROOM = 64  # Tokens that a stack can take before it is built again.


@dataclass(eq=False)
class CachedRun:
    """The tokens that have been computed. Each layer has its keys and its values in `kv`.

    A tensor is [heads, capacity, head size], and is valid as far as `ids` goes.
    """

    ids: list[int]
    kv: list[Tensor]

    def __len__(self) -> int:
        return len(self.ids)

    def copy(self, length: int, capacity: int) -> "CachedRun":
        kv = [tensor.new_zeros(tensor.shape[0], capacity, tensor.shape[2]) for tensor in self.kv]
        for new, old in zip(kv, self.kv, strict=True):
            new[:, :length] = old[:, :length]
        return CachedRun(self.ids[:length], kv)


def start_from(donors: Iterable[CachedRun], ids: list[int]) -> CachedRun:
    """A run with room for `ids`, holding as many of them as any donor has computed."""
    overlaps = ((_overlap(donor.ids, ids), donor) for donor in donors)
    length, donor = max(overlaps, key=lambda overlap: overlap[0])
    return donor.copy(length, len(ids))


def _overlap(left: list[int], right: list[int]) -> int:
    length = min(len(left), len(right))
    return next((index for index in range(length) if left[index] != right[index]), length)


class Stack:
    """The runs of a prompt's live candidates, as rows of one tensor that a step reads at once."""

    def __init__(self) -> None:
        self.kv: list[Tensor] = []
        self._runs: Sequence[CachedRun] = ()

    def seat(self, runs: Sequence[CachedRun]) -> None:
        """Make `runs` the rows, each with room for one more token."""
        longest = max(map(len, runs))
        if runs == self._runs and longest < self.kv[0].shape[2]:
            return
        leaving = [run for run in self._runs if run not in runs]
        self.kv, self._runs = [], ()
        # One tensor at a time, so that the old stack is freed as the new one grows.
        for index in range(len(runs[0].kv)):
            heads, _, size = runs[0].kv[index].shape
            rows = runs[0].kv[index].new_zeros(len(runs), heads, longest + _HEADROOM, size)
            for row, run in zip(rows, runs, strict=True):
                row[:, : len(run)] = run.kv[index][:, : len(run)]
                run.kv[index] = row
            for run in leaving:
                run.kv[index] = run.kv[index][:, : len(run)].clone()
            self.kv.append(rows)
        self._runs = runs

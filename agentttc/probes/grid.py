"""ZIP-RC's grid: a joint distribution over a reply's final value and its remaining length."""

from itertools import pairwise
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import Field, model_validator

from agentttc.settings import Settings

Floats = NDArray[np.float64]

PAPER_EDGES = (0, 256, 512, 1024, 2048, 4096, 8192, 16384, 32768)
# The paper's first bin would swallow most agent steps.
AGENT_EDGES = (0, 32, 64, 128, 256, 512, 1024, 2048, 4096)


class Grid(Settings, defer_build=True):
    """Cell `b * len(lengths) + l` stands for value bin b and length bin l."""

    value_bins: int = Field(default=7, ge=2, le=16)
    """How many levels of reward, from 0 to 1, the head tells apart."""
    length_edges: tuple[int, ...] = Field(default=AGENT_EDGES, min_length=2, max_length=17)
    """The edges of the bins of remaining length, in tokens. They rise from 0."""

    @model_validator(mode="after")
    def _check_edges(self) -> Self:
        if self.length_edges[0] != 0 or any(a >= b for a, b in pairwise(self.length_edges)):
            raise ValueError("length edges must start at 0 and rise")
        return self

    @property
    def shape(self) -> tuple[int, int]:
        return self.value_bins, len(self.length_edges) - 1

    @property
    def cells(self) -> int:
        return self.shape[0] * self.shape[1]

    @property
    def values(self) -> Floats:
        return np.linspace(0.0, 1.0, self.value_bins)

    @property
    def lengths(self) -> Floats:
        edges = np.array(self.length_edges, dtype=np.float64)
        return (edges[:-1] + edges[1:]) / 2

    def cell(self, value: ArrayLike, remaining: ArrayLike) -> NDArray[np.int64]:
        value_bin = np.digitize(np.asarray(value), (self.values[:-1] + self.values[1:]) / 2)
        length_bin = np.digitize(np.asarray(remaining), self.length_edges[1:-1])
        return value_bin * self.shape[1] + length_bin

    def expected_reward(self, joints: Floats) -> Floats:
        """`joints` is [..., cells]."""
        return joints @ np.repeat(self.values, self.shape[1])

    def expected_length(self, joints: Floats) -> Floats:
        return joints @ np.tile(self.lengths, self.shape[0])

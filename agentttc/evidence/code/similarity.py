"""How far each change agrees with each other one."""

from collections.abc import Hashable, Sequence

import numpy as np
from numpy.typing import NDArray

from agentttc.evidence.code.shape import ChangeShape


def similarities(shapes: Sequence[ChangeShape]) -> NDArray[np.float64]:
    """[i, j] is the mean of their lines' Jaccard index and the share of j's pairs that i has."""
    ids = np.array([shape.id for shape in shapes], dtype=str)
    if any(shape.is_fragment for shape in shapes):
        # A fragment lacks the rest of its lines. One measure for all favours neither kind.
        shapes = [shape.as_fragments() for shape in shapes]
    return np.where(ids[:, None] == ids, 1.0, _compare(shapes))


def _compare(shapes: Sequence[ChangeShape]) -> NDArray[np.float64]:
    lines = _shared([shape.lines for shape in shapes])
    pairs = _shared([shape.pairs for shape in shapes])
    union = lines.diagonal()[:, None] + lines.diagonal() - lines
    matrix = (lines / np.maximum(union, 1) + pairs / np.maximum(pairs.diagonal(), 1)) / 2
    ids = np.array([shape.id for shape in shapes], dtype=str)
    return np.where(ids[:, None] == ids, 1.0, matrix)


def _shared(sets: Sequence[frozenset[Hashable]]) -> NDArray[np.float64]:
    """The size of each intersection, with each set as the bits of an integer."""
    numbers: dict[Hashable, int] = {}
    masks = []
    for members in sets:
        columns = [numbers.setdefault(member, len(numbers)) for member in members]
        bits = np.zeros(len(numbers), dtype=bool)
        bits[columns] = True
        masks.append(int.from_bytes(np.packbits(bits, bitorder="little").tobytes(), "little"))
    counts = [(row & column).bit_count() for row in masks for column in masks]
    return np.array(counts, dtype=np.float64).reshape(len(sets), len(sets))

"""Where a step's raw logits and final hidden states become signals."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from agentttc.engines.base import CONFIDENCE, Readout


class Reading(NamedTuple):
    # For each row, one value a signal.
    signals: list[dict[str, float]]
    # The logits to sample from.
    logits: Tensor


class Reader:
    names = frozenset({CONFIDENCE})

    def __call__(
        self, logits: Tensor, hidden: Tensor, readouts: Sequence[Readout | None]
    ) -> Reading:
        """`logits` is [rows, vocabulary] and `hidden` is [rows, size], after the final norm."""
        signals: list[dict[str, float]] = [{} for _ in readouts]
        for readout in filter(None, set(readouts)):
            columns = {CONFIDENCE: confidence(logits, readout.top_k)}
            for name in readout.signals:
                for row, value in enumerate(columns[name].tolist()):
                    if readouts[row] == readout:
                        signals[row][name] = value
        return Reading(signals, logits)


def confidence(logits: Tensor, top_k: int) -> Tensor:
    """Minus the mean of the `top_k` largest log-probabilities, of those that are finite."""
    top = logits.topk(min(top_k, logits.shape[-1])).values
    return logits.logsumexp(-1) - top.where(top.isfinite(), torch.nan).nanmean(-1)

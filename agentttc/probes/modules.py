"""The probes that look at one position alone. Each is batched, and none syncs the device."""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn

# 64 MiB as float32. A server gives the rest of its memory to the KV cache without seeing ours.
_LOGITS_AT_ONCE = 2**24


class Position(NamedTuple):
    """Where a row is, for a probe that remembers its earlier steps."""

    trace: str
    # How many tokens the reply has so far.
    length: int


class DecodeStep(NamedTuple):
    # [rows, vocabulary], before any mask, bias or temperature.
    logits: Tensor
    # [rows, size], as fed to the output head.
    hidden: Tensor
    # For a probe that remembers: each row's last token, and its position (None for other rows).
    tokens: Tensor | None = None
    positions: Sequence[Position | None] = ()


class Probe(nn.Module):
    """Maps a `DecodeStep` to float32 [rows, floats]."""

    # The hidden size that its weights fit, if it has any.
    hidden_size: int | None = None
    # The floats are a joint distribution over so many cells; if 0, there are `floats` of them.
    cells = 0
    floats = 1


class Confidence(Probe):
    """Minus the mean of the `top_k` largest log-probabilities, of those that are finite."""

    def __init__(self, top_k: int) -> None:
        super().__init__()
        self.top_k = top_k

    def forward(self, step: DecodeStep) -> Tensor:
        top = step.logits.topk(min(self.top_k, step.logits.shape[-1])).values.float()
        mean = top.where(top.isfinite(), torch.nan).nanmean(-1, keepdim=True)
        # This gives logsumexp in one fused kernel, where torch's own takes four passes.
        return top[:, :1] - _reduce_logprobs(step.logits, torch.amax) - mean


class SelfCertaintyProbe(Probe):
    """The KL divergence from the uniform distribution to the model's."""

    def forward(self, step: DecodeStep) -> Tensor:
        return -_reduce_logprobs(step.logits, torch.mean) - math.log(step.logits.shape[-1])


class SideBySide(Probe):
    """One float from each of several probes."""

    def __init__(self, probes: Sequence[Probe]) -> None:
        super().__init__()
        self.probes, self.floats = nn.ModuleList(probes), len(probes)

    def forward(self, step: DecodeStep) -> Tensor:
        return torch.cat([probe(step) for probe in self.probes], -1)


class ReservedGrid(Probe):
    """ZIP-RC's joint, from the logits of ids that the model was trained to use for it."""

    def __init__(self, ids: range) -> None:
        super().__init__()
        self.ids, self.cells = ids, len(ids)

    def forward(self, step: DecodeStep) -> Tensor:
        return step.logits[:, self.ids.start : self.ids.stop].softmax(-1, dtype=torch.float32)


class GridHead(Probe):
    """ZIP-RC's joint from a linear map of its own, which leaves the model as it is."""

    def __init__(self, hidden_size: int, cells: int) -> None:
        super().__init__()
        self.hidden_size, self.cells = hidden_size, cells
        self.net = nn.Sequential(nn.Linear(hidden_size, cells))

    def forward(self, step: DecodeStep) -> Tensor:
        logits: Tensor = self.net(step.hidden.float())
        return logits.softmax(-1)


class StepMLP(Probe):
    """STEP's scorer, under the names of its checkpoints."""

    def __init__(self, hidden_size: int, widths: Sequence[int] = (512,)) -> None:
        super().__init__()
        self.hidden_size = hidden_size
        sizes = pairwise([hidden_size, *widths, 1])
        layers = [layer for size in sizes for layer in (nn.Linear(*size), nn.ReLU())]
        self.net = nn.Sequential(*layers[:-1])

    def forward(self, step: DecodeStep) -> Tensor:
        logits: Tensor = self.net(step.hidden.float())
        return logits.sigmoid()


def _reduce_logprobs(logits: Tensor, reduce: Callable[[Tensor, int], Tensor]) -> Tensor:
    """One float a row. Rows go a few at a time, which bounds their float32 copy."""
    parts = logits.split(max(1, _LOGITS_AT_ONCE // logits.shape[-1]))
    reduced = [reduce(part.log_softmax(-1, dtype=torch.float32), -1) for part in parts]
    return torch.cat(reduced)[:, None]

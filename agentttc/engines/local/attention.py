"""Attention over a shared prefix.

All candidates' queries meet the prompt's keys in one matrix product, so a step reads the prompt
once however many candidates there are. Only the candidates' own tokens are read row by row.
"""

from collections.abc import Sequence
from itertools import count
from typing import Any, NamedTuple

import torch
from torch import Tensor
from transformers import AttentionInterface, AttentionMaskInterface

from agentttc.engines.local.cache import Run

IMPLEMENTATION = "agentttc"


class Layer(NamedTuple):
    """What a model's layer asks of attention."""

    scale: float
    window: int | None
    softcap: float | None
    sinks: Tensor | None


class Segment:
    """Rows of a forward pass that follow the same prompt. Each brings `width` new tokens.

    `own` holds the rows' keys and values, [rows, heads, capacity, head size], of which
    `lengths` are filled. The new tokens' are written after those.
    """

    def __init__(
        self, shared: Run, own: Sequence[Tensor], lengths: Sequence[int], width: int = 1
    ) -> None:
        device = own[0].device
        self.rows = len(lengths)
        self._shared, self._own = shared, own
        self._shortest, self._end = min(lengths), max(lengths) + width
        self._row = torch.arange(self.rows, device=device)[:, None]
        self._slots = torch.tensor(lengths, device=device)[:, None]
        self._slots = self._slots + torch.arange(width, device=device)
        self.positions = self._slots + len(shared)
        self._future = self._distance(0, self._end) < 0

    def attend(self, index: int, query: Tensor, key: Tensor, value: Tensor, layer: Layer) -> Tensor:
        rows, heads, width, _ = query.shape
        groups = key.shape[1]
        own_keys, own_values = self._own[2 * index : 2 * index + 2]
        own_keys[self._row, :, self._slots] = key.transpose(1, 2)
        own_values[self._row, :, self._slots] = value.transpose(1, 2)

        # The part of the prompt that some row can see.
        end = len(self._shared)
        start = min(max(end + self._shortest + 1 - layer.window, 0), end) if layer.window else 0
        keys, values = (kv[:, start:end] for kv in self._shared.kv[2 * index : 2 * index + 2])

        # Scores are [groups, rows, heads of a group, width, keys].
        shape = (groups, rows, heads // groups, width)
        query = (query * layer.scale).reshape(rows, groups, -1, query.shape[-1])
        shared = (query.transpose(0, 1).flatten(1, 2) @ keys.mT).unflatten(1, shape[1:]).float()
        own = (query @ own_keys[:, :, : self._end].mT).transpose(0, 1).unflatten(2, shape[2:])
        own = own.float()
        if layer.softcap:
            for scores in (shared, own):
                scores.div_(layer.softcap).tanh_().mul_(layer.softcap)
        own.masked_fill_(self._future, -torch.inf)
        if layer.window:
            own.masked_fill_(self._distance(0, self._end) >= layer.window, -torch.inf)
            shared.masked_fill_(self._distance(start - end, 0) >= layer.window, -torch.inf)

        parts = [shared, own]
        if layer.sinks is not None:
            parts.append(layer.sinks.float().view(groups, 1, -1, 1, 1).expand(*shape, 1))
        weights = torch.cat(parts, -1).softmax(-1).to(query.dtype)
        shared, own = weights[..., : end - start], weights[..., end - start :][..., : self._end]
        output = own.flatten(2, 3).transpose(0, 1) @ own_values[:, :, : self._end]
        output += (shared.flatten(1, 3) @ values).unflatten(1, (rows, -1)).transpose(0, 1)
        return output.reshape(rows, heads, width, -1)

    def _distance(self, start: int, end: int) -> Tensor:
        """How far each new token is past each slot. The prompt's slots are negative."""
        slots = torch.arange(start, end, device=self._slots.device)
        return self._slots[:, None, :, None] - slots


class Pass:
    """One forward pass. The model hands it to each of its layers in turn."""

    def __init__(self, segments: Sequence[Segment]) -> None:
        self._segments = segments
        self._layers = count()

    def attend(self, query: Tensor, key: Tensor, value: Tensor, layer: Layer) -> Tensor:
        index = next(self._layers)
        sizes = [segment.rows for segment in self._segments]
        parts = zip(*(tensor.split(sizes) for tensor in (query, key, value)), strict=True)
        return torch.cat(
            [
                segment.attend(index, *part, layer)  # type: ignore[call-arg]
                for segment, part in zip(self._segments, parts, strict=True)
            ]
        )


def _attention(
    module: torch.nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: int | None,
    *,
    ttc_pass: Pass,
    scaling: float | None = None,
    softcap: float | None = None,
    s_aux: Tensor | None = None,
    **_: Any,
) -> tuple[Tensor, None]:
    layer = Layer(scaling or query.shape[-1] ** -0.5, attention_mask, softcap, s_aux)
    return ttc_pass.attend(query, key, value, layer).transpose(1, 2).contiguous(), None


def _window(*, local_size: int | None = None, **_: Any) -> int | None:
    """Stands in for the mask: the model then tells each layer its own sliding window."""
    return local_size


AttentionInterface.register(IMPLEMENTATION, _attention)
AttentionMaskInterface.register(IMPLEMENTATION, _window)

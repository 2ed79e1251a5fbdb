"""Attention over a shared prefix.

All candidates' queries meet the prompt's keys in one matrix product, so a step reads the prompt
once however many candidates there are. Only the candidates' own tokens are read row by row.
"""

from collections.abc import Sequence
from itertools import count
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import pad, scaled_dot_product_attention
from transformers import AttentionInterface, AttentionMaskInterface

from agentttc.engines.local.cache import CachedRun

IMPLEMENTATION = "agentttc"
# Not cuDNN's, which makes a new plan for every length.
_KERNELS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


class Layer(NamedTuple):
    """What a model's layer asks of attention."""

    scale: float
    window: int | None
    softcap: float | None
    sinks: Tensor | None


class AttentionSpan:
    """Rows of a forward pass that follow the same prompt. Each brings `width` new tokens.

    `own` holds the rows' keys and values, [rows, heads, capacity, head size], of which
    `lengths` are filled. The new tokens' are written after those.
    """

    def __init__(
        self, shared: CachedRun, own: Sequence[Tensor], lengths: Sequence[int], width: int = 1
    ) -> None:
        device = own[0].device
        self.rows = len(lengths)
        self._shared, self._own = shared, own
        self._shortest, self._end = min(lengths), max(lengths) + width
        self._row = torch.arange(self.rows, device=device)[:, None]
        self._slots = torch.tensor(lengths, device=device)[:, None]
        self._slots = self._slots + torch.arange(width, device=device)
        self.positions = self._slots + len(shared)
        self._masks: dict[int | None, Tensor] = {}

    def attend(self, index: int, query: Tensor, key: Tensor, value: Tensor, layer: Layer) -> Tensor:
        """Tensors are [rows, heads, width, head size]. Several query heads may share a key head."""
        own = self._own[2 * index : 2 * index + 2]
        for cache, new in zip(own, (key, value), strict=True):
            cache[self._row, :, self._slots] = new.transpose(1, 2)
        own = [cache[:, :, : self._end] for cache in own]

        mask = self._mask(layer.window)
        end = len(self._shared)
        start = end + self._end - mask.shape[-1]
        shared = [cache[:, start:end] for cache in self._shared.kv[2 * index : 2 * index + 2]]

        if self.rows == 1 and query.shape[2] > 1 and not layer.softcap:
            keys, values = (torch.cat([a, b[0]], 1) for a, b in zip(shared, own, strict=True))
            return _attend_alone(query, keys, values, mask, layer)
        return _attend_shared(query, shared, own, mask, layer)

    def _mask(self, window: int | None) -> Tensor:
        """[rows, 1, width, keys]: 0 where a query sees a key. Leading unseen keys are left out."""
        if window not in self._masks:
            first = -len(self._shared)  # The prompt's slots count back from the rows' own.
            if window:
                first = min(max(first, self._shortest + 1 - window), 0)
            slots = torch.arange(first, self._end, device=self._slots.device)
            distance = self._slots[:, None, :, None] - slots
            unseen = (distance < 0) | (distance >= window) if window else distance < 0
            self._masks[window] = torch.where(unseen, -torch.inf, 0).to(self._own[0].dtype)
        return self._masks[window]


def _attend_alone(
    query: Tensor, keys: Tensor, values: Tensor, mask: Tensor, layer: Layer
) -> Tensor:
    """A prefill has nothing to share, and torch's fused kernels spare it the matrix of scores."""
    size = values.shape[-1]
    if layer.sinks is not None:
        # A sink is one more key, of no value, that queries meet in a dimension of its own.
        query, mask = pad(query, (0, 8)), pad(mask, (0, 1))  # The kernels take multiples of 8.
        keys, values = pad(keys, (0, 8, 0, 1)), pad(values, (0, 8, 0, 1))
        query[..., -1], keys[:, -1, -1] = layer.sinks[:, None] / layer.scale, 1
    # Views in place of `enable_gqa`, which CUDA's kernel for masks does not take.
    query = query[0].unflatten(0, (len(keys), -1))
    keys, values = (each[:, None].expand(-1, query.shape[1], -1, -1) for each in (keys, values))
    with sdpa_kernel(_KERNELS):
        output = scaled_dot_product_attention(query, keys, values, mask, scale=layer.scale)
    return output.flatten(0, 1)[None, ..., :size]


def _attend_shared(
    query: Tensor, shared: Sequence[Tensor], own: Sequence[Tensor], mask: Tensor, layer: Layer
) -> Tensor:
    (shared_keys, shared_values), (own_keys, own_values) = shared, own
    rows, heads, width, size = query.shape
    groups, split, _ = shared_keys.shape

    # Rows go inside key heads, so that the prompt's keys and values are never repeated.
    query = (query * layer.scale).reshape(rows, groups, -1, size)
    shared_scores = (query.transpose(0, 1).flatten(1, 2) @ shared_keys.mT).unflatten(1, (rows, -1))
    own_scores = (query @ own_keys.mT).transpose(0, 1)
    scores = torch.cat([shared_scores, own_scores], -1).unflatten(2, (-1, width)).float()
    if layer.softcap:
        scores = (scores / layer.softcap).tanh() * layer.softcap
    scores += mask
    if layer.sinks is not None:
        sinks = layer.sinks.view(groups, 1, -1, 1, 1).expand(*scores.shape[:-1], 1)
        scores = torch.cat([scores, sinks], -1)
    weights = scores.softmax(-1)[..., : mask.shape[-1]].flatten(2, 3).to(query.dtype)

    output: Tensor = weights[..., split:].transpose(0, 1) @ own_values
    from_shared = weights[..., :split].flatten(1, 2) @ shared_values
    output += from_shared.unflatten(1, (rows, -1)).transpose(0, 1)
    return output.reshape(rows, heads, width, -1)


class Pass:
    """One forward pass. The model hands it to each of its layers in turn."""

    def __init__(self, segments: Sequence[AttentionSpan]) -> None:
        self._segments = segments
        self._layers = count()

    def attend(self, query: Tensor, key: Tensor, value: Tensor, layer: Layer) -> Tensor:
        index = next(self._layers)
        sizes = [segment.rows for segment in self._segments]
        splits = query.split(sizes), key.split(sizes), value.split(sizes)
        parts = zip(self._segments, *splits, strict=True)
        return torch.cat([segment.attend(index, q, k, v, layer) for segment, q, k, v in parts])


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

"""Gambit's SeqScorer: a small causal transformer over the hidden states of a reply's steps."""

from collections import OrderedDict
from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

from agentttc.probes.card import Steps
from agentttc.probes.modules import DecodeStep, Probe

# A step attends to itself and to this many of its trace's first steps.
MAX_STEPS = 256
# The least recently decoded trace is forgotten when there are more.
MAX_TRACES = 512

# From queries, keys and values, each [rows, heads, steps, size], to the attention's output.
Attend = Callable[[Tensor, Tensor, Tensor], Tensor]


class _Layer(nn.Module):
    def __init__(self, width: int, inner: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.heads = heads
        self.norm1, self.norm2 = nn.LayerNorm(width), nn.LayerNorm(width)
        linear = partial(nn.Linear, bias=False)
        self.attn = nn.ModuleDict(
            {"qkv": linear(width, 3 * width), "out_proj": linear(width, width)}
        )
        self.ffn = nn.ModuleDict(
            {"gate": linear(width, inner), "up": linear(width, inner), "down": linear(inner, width)}
        )
        self.dropout = nn.Dropout(dropout)

    def forward(self, x: Tensor, angles: Tensor, attend: Attend) -> Tensor:
        qkv = self.attn["qkv"](self.norm1(x)).unflatten(-1, (3, self.heads, -1))
        qkv = qkv.permute(2, 0, 3, 1, 4)
        query, key = _rotate(qkv[:2], angles)
        attended = attend(query, key, qkv[2]).transpose(1, 2).flatten(2)
        x = x + self.dropout(self.attn["out_proj"](attended))
        u = self.norm2(x)
        fed = self.ffn["down"](functional.silu(self.ffn["gate"](u)) * self.ffn["up"](u))
        output: Tensor = x + self.dropout(fed)
        return output


def _rotate(z: Tensor, angles: Tensor) -> Tensor:
    (low, high), cos, sin = z.chunk(2, -1), angles.cos(), angles.sin()
    return torch.cat([low * cos - high * sin, high * cos + low * sin], -1)


class SeqScorer(nn.Module):
    """Its parameters have the names that Gambit's checkpoints use."""

    frequencies: Tensor

    def __init__(
        self,
        hidden_size: int,
        width: int = 256,
        inner: int = 1024,
        layers: int = 1,
        heads: int = 4,
        rope_base: float = 10_000.0,
        dropout: float = 0.1,
    ) -> None:
        super().__init__()
        self.hidden_size, self.heads, self.head_size = hidden_size, heads, width // heads
        self.input_proj = nn.Sequential(
            nn.LayerNorm(hidden_size), nn.Linear(hidden_size, width), nn.GELU(), nn.Dropout(dropout)
        )
        self.layers = nn.ModuleList(_Layer(width, inner, heads, dropout) for _ in range(layers))
        self.norm, self.head = nn.LayerNorm(width), nn.Linear(width, 1)
        exponents = torch.arange(0, self.head_size, 2) / self.head_size
        self.register_buffer("frequencies", rope_base**-exponents, persistent=False)

    def forward(self, hidden: Tensor) -> Tensor:
        """From whole traces, [rows, steps, size], to a logit for each step."""
        places = torch.arange(hidden.shape[1], device=hidden.device)
        seen = (places[:, None] > places) & (places < MAX_STEPS) | (places[:, None] == places)
        attend = partial(functional.scaled_dot_product_attention, attn_mask=seen)
        return self.logits(hidden, places[None], [attend] * len(self.layers))

    def logits(self, hidden: Tensor, places: Tensor, attends: Sequence[Attend]) -> Tensor:
        angles = places[:, None, :, None] * self.frequencies
        x = self.input_proj(hidden.float())
        for layer, attend in zip(self.layers, attends, strict=True):
            x = layer(x, angles, attend)
        logits: Tensor = self.head(self.norm(x))
        return logits[..., 0]


class TrackedScorer(Probe):
    """Runs a SeqScorer token by token, keeping the keys and values of each trace's steps.

    Every token gets the score that it would have if it ended a step; only those that do are kept.
    Traces have names, so that a fork or a preempted request finds its steps. A trace whose steps
    are gone scores NaN.
    """

    kept: Tensor
    counts: Tensor
    step_tokens: Tensor

    def __init__(self, scorer: SeqScorer, steps: Steps) -> None:
        super().__init__()
        self.scorer, self.steps, self.hidden_size = scorer, steps, scorer.hidden_size
        self._rows: OrderedDict[str, int] = OrderedDict()
        # Row 0 takes the writes of rows that have no trace. The last place holds the new token.
        shape = (len(scorer.layers), 1 + MAX_TRACES, 2, scorer.heads, MAX_STEPS + 1)
        self.register_buffer("kept", torch.zeros(*shape, scorer.head_size, dtype=torch.float16))
        self.register_buffer("counts", torch.zeros(1 + MAX_TRACES, dtype=torch.long))
        # The last entry stands for all higher ids.
        table = torch.zeros(max(steps.after, default=0) + 2, dtype=torch.bool)
        table[list(steps.after)] = True
        self.register_buffer("step_tokens", table)

    def seat(self, trace: str, parent: str | None, reply: Sequence[int]) -> None:
        """Get ready to go on from `reply`, which the trace itself or its parent decoded."""
        count = len(self.steps.ends(reply[:-1]))  # The last token is yet to be fed to the model.
        if trace not in self._rows:
            source = self._rows.get(parent or "")
            if count and source is None:
                return
            full = len(self._rows) == MAX_TRACES
            row = self._rows.popitem(last=False)[1] if full else 1 + len(self._rows)
            self._rows[trace] = row
            if count and source != row:
                self.kept[:, row] = self.kept[:, source]
        self._rows.move_to_end(trace)
        self.counts[self._rows[trace]].fill_(count)

    def forward(self, step: DecodeStep) -> Tensor:
        assert step.tokens is not None
        places = [(self._row(p.trace), p.length) if p else (0, 0) for p in step.positions]
        on_host = torch.tensor(places, pin_memory=self.kept.is_cuda)
        rows, lengths = on_host.to(self.kept.device, non_blocking=self.kept.is_cuda).unbind(1)
        counts = self.counts[rows]
        attends = [partial(self._attend, kept, rows, counts) for kept in self.kept]
        scores = self.scorer.logits(step.hidden[:, None], counts[:, None], attends).sigmoid()
        if self.steps.every:
            ended = lengths % self.steps.every == 0
        else:
            ended = self.step_tokens[step.tokens.long().clamp(max=len(self.step_tokens) - 1)]
        self.counts[rows] = counts + (ended & (lengths > 0))
        return scores.masked_fill(rows[:, None] == 0, torch.nan)

    def _row(self, trace: str) -> int:
        if trace in self._rows:
            self._rows.move_to_end(trace)
        return self._rows.get(trace, 0)

    def _attend(
        self, kept: Tensor, rows: Tensor, counts: Tensor, query: Tensor, key: Tensor, value: Tensor
    ) -> Tensor:
        # Written behind the kept steps, where it stays only if the count then grows.
        place = counts.clamp(max=MAX_STEPS)
        kept[rows, :, :, place] = torch.stack([key, value], 1)[..., 0, :].to(kept.dtype)
        keys, values = kept[rows].float().unbind(1)
        seen = torch.arange(MAX_STEPS + 1, device=kept.device) <= place[:, None, None, None]
        return functional.scaled_dot_product_attention(query, keys, values, attn_mask=seen)

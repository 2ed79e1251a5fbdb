"""A transformers model, run over our cache. Models that it would get wrong are refused."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from agentttc.engines.local.attention import IMPLEMENTATION, AttentionSpan, Layer, Pass
from agentttc.engines.local.cache import CachedRun, Stack
from agentttc.errors import CapabilityError

_LAYER_TYPES = {"full_attention", "sliding_attention"}
_TRIAL_TOKENS = 12
_FEW_ROWS = 128


def check_config(name: str, config: Any) -> None:
    """Refuse what the config alone gives away, before any weights are fetched."""
    text = config.get_text_config()
    if unknown := set(getattr(text, "layer_types", None) or ()) - _LAYER_TYPES:
        raise _unsupported(name, f"it has {', '.join(sorted(unknown))} layers")


def _unsupported(name: str, reason: str) -> CapabilityError:
    return CapabilityError(
        f"the local engine cannot run {name}: {reason}. Serve it with vLLM and set base_url"
    )


def _context_length(config: Any) -> int:
    text = config.get_text_config()
    rope = getattr(text, "rope_parameters", None) or {}
    if rope.get("rope_type") == "longrope":
        # Past this length the model turns every position differently, which spoils a cache.
        return int(rope["original_max_position_embeddings"])
    return int(text.max_position_embeddings)


class _FewRowsLinear(torch.nn.Linear):
    """A CPU multiplies a few rows about twice as fast with the weights on the left."""

    def forward(self, input: Tensor) -> Tensor:
        rows = input.reshape(-1, self.in_features)
        if not 1 < len(rows) <= _FEW_ROWS:
            return super().forward(input)
        output = (self.weight @ rows.T).T.contiguous().view(*input.shape[:-1], -1)
        return output if self.bias is None else output + self.bias


class _Survey(Pass):
    """A pass that only notes the shape of each layer's keys and values."""

    def __init__(self) -> None:
        self.kv: list[Tensor] = []

    def attend(self, query: Tensor, key: Tensor, value: Tensor, layer: Layer) -> Tensor:
        self.kv += [key[0, :, :0], value[0, :, :0]]
        return query.new_zeros(*query.shape[:-1], value.shape[-1])


class Model:
    """Takes `module` over: from here on its attention works only through this class."""

    @torch.inference_mode()
    def __init__(self, name: str, module: Any) -> None:
        check_config(name, module.config)
        self.module = module.eval()
        self.device: torch.device = module.device
        self.vocab_size: int = module.config.get_text_config().vocab_size
        try:
            error = self._take_over()
            self.context_length = _context_length(module.config)
        except (AttributeError, IndexError, TypeError, ValueError) as cause:
            raise _unsupported(name, "its attention cannot be replaced") from cause
        if not error < (1e-3 if module.dtype == torch.float32 else 0.1):
            raise _unsupported(name, "its logits change when its prompt is shared")
        self.bytes_per_token = sum(kv.shape[0] * kv.shape[2] * kv.itemsize for kv in self.empty.kv)

    def prefill(self, run: CachedRun, ids: list[int], prompt: CachedRun | None = None) -> None:
        """Add `ids` to `run`, which is a prompt or follows `prompt`."""
        if prompt is None:
            segment = AttentionSpan(run, [kv[None, :, len(run) :] for kv in run.kv], [0], len(ids))
        else:
            segment = AttentionSpan(prompt, [kv[None] for kv in run.kv], [len(run)], len(ids))
        self._forward(self.module.base_model, [ids], [segment])
        run.ids += ids

    def decode(
        self, groups: Sequence[tuple[CachedRun, Stack, list[CachedRun]]], ids: Sequence[int]
    ) -> tuple[Tensor, Tensor]:
        """Add one token to each run of each prompt. Returns raw logits and final hidden states."""
        segments = []
        for prompt, stack, runs in groups:
            stack.seat(runs)
            segments.append(AttentionSpan(prompt, stack.kv, [len(run) for run in runs]))
        rows = [[token] for token in ids]
        output = self._forward(self.module, rows, segments, output_hidden_states=True)
        for run, token in zip((run for *_, runs in groups for run in runs), ids, strict=True):
            run.ids.append(token)
        return output.logits[:, 0].float(), output.hidden_states[-1][:, 0]

    def _forward(
        self, module: Any, ids: list[list[int]], segments: list[AttentionSpan], **options: Any
    ) -> Any:
        return module(
            input_ids=torch.tensor(ids, device=self.device),
            position_ids=torch.cat([segment.positions for segment in segments]),
            use_cache=False,
            ttc_pass=Pass(segments),
            **options,
        )

    def _take_over(self) -> float:
        """Put our attention in, and return how far that moves the logits of a few tokens."""
        ids = [
            self.vocab_size * (index + 1) // (2 * _TRIAL_TOKENS) for index in range(_TRIAL_TOKENS)
        ]
        tokens = torch.tensor([ids], device=self.device)
        self.module.set_attn_implementation("eager")
        expected = self.module(input_ids=tokens, use_cache=False).logits[0, -1].float()

        self.module.set_attn_implementation(IMPLEMENTATION)
        for layer in self.module.modules():
            if type(layer) is torch.nn.Linear and self.device.type == "cpu":
                layer.__class__ = _FewRowsLinear
        survey = _Survey()
        self.module.base_model(input_ids=tokens[:, :1], use_cache=False, ttc_pass=survey)
        self.empty = CachedRun([], survey.kv)

        prompt, run = self.empty.copy(0, len(ids) - 1), self.empty.copy(0, 0)
        self.prefill(prompt, ids[:-1])
        logits, _ = self.decode([(prompt, Stack(), [run])], ids[-1:])
        return float((logits[0] - expected).norm() / expected.norm())

"""Each architecture either matches transformers' own attention or is refused."""

import asyncio

import pytest
import torch

from agentttc.engines.local.engine import LocalEngine
from agentttc.engines.local.model import Model
from agentttc.engines.local.settings import LocalSettings
from agentttc.errors import CapabilityError
from tests.local.tiny import (
    DEVICES,
    ask,
    byte_tokenizer,
    decode,
    stock_confidence,
    tiny_engine,
    tiny_module,
)

MIXED = {"sliding_window": 9, "layer_types": ["sliding_attention", "full_attention"]}
EXPERTS = {"num_experts_per_tok": 2, "moe_intermediate_size": 16}
SERVED = {
    "llama": {},
    "qwen3": {"head_dim": 16},
    "qwen2_moe": MIXED | EXPERTS | {"use_sliding_window": True, "num_experts": 4},
    "mistral": {"sliding_window": 9},
    "gemma2": MIXED | {"head_dim": 8, "attn_logit_softcapping": 1.0},
    "gemma3_text": MIXED | {"head_dim": 8},
    "gpt_oss": MIXED | {"head_dim": 8, "num_local_experts": 4, "num_experts_per_tok": 2},
    "phi3": {},
    "gpt2": {},
    "deepseek_v3": {
        "num_key_value_heads": 4,
        "kv_lora_rank": 8,
        "q_lora_rank": 8,
        "qk_nope_head_dim": 8,
        "qk_rope_head_dim": 4,
        "v_head_dim": 6,
    },
}
REFUSED = {
    "qwen3_next": EXPERTS
    | {"layer_types": ["linear_attention", "full_attention"], "num_experts": 4},
    "lfm2": {"layer_types": ["conv", "full_attention"]},
    "llama4_text": {"head_dim": 8, "attention_chunk_size": 64, "intermediate_size_mlp": 16},
    "mamba": {},
    "recurrent_gemma": {"num_hidden_layers": 3, "lru_width": 32},
    "bloom": {},
}


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("kind", SERVED)
def test_matches_transformers(kind, device):
    engine = tiny_engine(kind, device=device, **SERVED[kind])
    stock = tiny_module(kind, **SERVED[kind])

    async def run():
        # Two prompts in one batch; rows of unequal length; a prompt of several chunks.
        short, long = await engine.open(ask()), await engine.open(ask("a long prompt " * 21))
        cases = [(short, []), (short, [5] * 15), (long, []), (long, [7, 8, 9]), (long, [1] * 12)]
        runs = (decode(prefix, i, after) for i, (prefix, after) in enumerate(cases))
        return zip(cases, await asyncio.gather(*runs), strict=True)

    for (prefix, after), tokens in asyncio.run(run()):
        expected = stock_confidence(stock, prefix.pool.ids + after, tokens.ids)
        assert len(expected) == 24 - len(after)
        assert tokens.signals["confidence"] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("kind", REFUSED)
def test_refuses_what_it_cannot_share(kind):
    with pytest.raises(CapabilityError, match=f"cannot run {kind}: .*Serve it with vLLM"):
        tiny_engine(kind, **REFUSED[kind])


def test_context_ends_where_longrope_would_change_cached_keys():
    factors = {"short_factor": [1.0] * 4, "long_factor": [4.0] * 4}
    rope = {"rope_type": "longrope", "rope_theta": 1e4} | factors
    engine = tiny_engine("phi3", rope_parameters=rope, original_max_position_embeddings=64)
    assert engine.model.context_length == 64


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_half_precision_stays_close(dtype, device):
    model = Model("tiny", tiny_module().to(device, dtype))
    engine = LocalEngine("tiny", model, byte_tokenizer(), LocalSettings())
    prefix = asyncio.run(engine.open(ask()))
    tokens = asyncio.run(decode(prefix))
    expected = stock_confidence(tiny_module(), prefix.pool.ids, tokens.ids)
    assert tokens.signals["confidence"] == pytest.approx(expected, abs=0.1)

"""The KV cache that a model's layers would ask vLLM for, from its config alone."""

import torch
from vllm.model_executor.layers.mamba.mamba_utils import MambaStateShapeCalculator
from vllm.utils.math_utils import cdiv
from vllm.v1.core.single_type_kv_cache_manager import (
    FullAttentionManager,
    MambaManager,
    SlidingWindowManager,
)
from vllm.v1.kv_cache_interface import AttentionSpec, MambaSpec

# Where the GPU's kernels for Qwen3-Next can save a state from within a prefill.
GDN_CHECKPOINT_ALIGNMENT = 64


def settle_block_size(vllm_config):
    """As a platform does: on a hybrid, a block of attention grows until it holds a Mamba state."""
    model, cache = vllm_config.model_config.hf_text_config, vllm_config.cache_config
    if vllm_config.model_config.is_hybrid:
        state, block = _state(model, cache.block_size), _attention(model, cache.block_size)
        cache.block_size *= cdiv(state.page_size_bytes, block.page_size_bytes)
        cache.mamba_block_size = cache.block_size
        cache.mamba_page_size_padded = _attention(model, cache.block_size).page_size_bytes


def layer_configs(vllm_config):
    model, cache = vllm_config.model_config.hf_text_config, vllm_config.cache_config
    attention = _attention(model, cache.block_size)

    def config_of(kind):
        if kind == "full_attention":
            return FullAttentionManager.layer_config(attention)
        if kind == "sliding_attention":
            return SlidingWindowManager.layer_config(attention, sliding_window=model.sliding_window)
        return MambaManager.layer_config(
            _state(model, cache.block_size),
            enable_prefix_caching=cache.enable_prefix_caching,
            num_prefill_checkpoint_blocks=1,
            prefill_checkpoint_alignment=GDN_CHECKPOINT_ALIGNMENT,
        )

    return {f"layers.{number}": config_of(kind) for number, kind in enumerate(model.layer_types)}


def _attention(model, block_size):
    return AttentionSpec(
        block_size=block_size,
        num_kv_heads=model.num_key_value_heads,
        head_size=model.head_dim,
        dtype=torch.bfloat16,
    )


def _state(model, block_size):
    shapes = MambaStateShapeCalculator.gated_delta_net_state_shape(
        1,
        model.linear_num_key_heads,
        model.linear_num_value_heads,
        model.linear_key_head_dim,
        model.linear_value_head_dim,
        model.linear_conv_kernel_dim,
    )
    return MambaSpec(block_size=block_size, shapes=shapes, dtypes=(torch.bfloat16,) * len(shapes))

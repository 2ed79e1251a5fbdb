"""How much memory is free, and how much a model and its pool will take."""

from pathlib import Path
from typing import Any

import psutil
import torch

from agentttc.errors import SetupError

_CGROUP = Path("/sys/fs/cgroup")


def free_bytes(device: torch.device) -> int:
    if device.type == "cuda":
        reusable = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return torch.cuda.mem_get_info(device)[0] + reusable
    if device.type == "mps":
        return torch.mps.recommended_max_memory() - torch.mps.current_allocated_memory()
    free: int = psutil.virtual_memory().available
    try:  # In a container the host's figure is too large.
        limit = int((_CGROUP / "memory.max").read_text())
        usage = dict(line.split() for line in (_CGROUP / "memory.stat").read_text().splitlines())
        return min(free, limit - int(usage["anon"]))
    except (OSError, ValueError):
        return free


def estimate_token_bytes(config: Any, dtype: torch.dtype) -> int:
    """The keys and values of one token, judged from the config."""
    text = config.get_text_config()
    heads = text.num_attention_heads
    size = getattr(text, "head_dim", None) or text.hidden_size // heads
    groups = getattr(text, "num_key_value_heads", None) or heads
    return int(2 * text.num_hidden_layers * groups * size * dtype.itemsize)


def check_pool(candidates: int, max_tokens: int, token_bytes: int, free: int) -> None:
    if (pool := candidates * max_tokens * token_bytes) > free:
        raise SetupError(
            f"{candidates} candidates of {max_tokens} tokens need {gigabytes(pool)} of memory, and "
            f"the model leaves {gigabytes(free)}. Lower n or max_tokens, or use a smaller model"
        )


def gigabytes(size: float) -> str:
    return f"{size / 1e9:,.1f} GB"

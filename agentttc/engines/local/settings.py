"""The `ttc.local` section. It imports no torch, so that any config can be checked."""

from typing import Literal

from pydantic import Field, PositiveInt

from agentttc.settings import Settings


class LocalSettings(Settings):
    device: str = Field(default="auto", pattern=r"^(auto|cpu|mps|cuda(:\d+)?)$")
    """Where the model runs. `auto` is CUDA, else MPS, else the CPU."""
    dtype: Literal["auto", "float32", "bfloat16", "float16"] = "auto"
    """`auto` is float32 on the CPU, where the others are slow, and the checkpoint's elsewhere."""
    max_tokens: PositiveInt = 2048
    """The limit on a reply's tokens when the request sets none."""
    cached_prompts: PositiveInt = 4
    """How many recent prompts keep their KV cache. One for each running agent is enough."""

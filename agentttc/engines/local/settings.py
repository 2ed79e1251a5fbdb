"""The `ttc.local` section. It imports no torch, so that any config can be checked."""

from typing import Literal

from pydantic import Field, PositiveInt

from agentttc.settings import Settings


class LocalSettings(Settings):
    # "auto" is CUDA, else MPS, else the CPU.
    device: str = Field(default="auto", pattern=r"^(auto|cpu|mps|cuda(:\d+)?)$")
    # "auto" is float32 on the CPU, where the others are slow, and the checkpoint's elsewhere.
    dtype: Literal["auto", "float32", "bfloat16", "float16"] = "auto"
    # The limit on a reply when the request sets none.
    max_tokens: PositiveInt = 2048
    # How many recent prompts keep their KV cache for the next step. One an agent is enough.
    cached_prompts: PositiveInt = 4

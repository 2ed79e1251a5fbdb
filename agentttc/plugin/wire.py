"""What a client and the plugin say to each other. It needs no torch.

A request asks in its extra arguments, and names some token ids whose logprobs it wants. In their
place come a status and then the probe's floats. No logprob or logit is as high as a status, so
a client can tell at every token whether the plugin answered.
"""

from enum import IntEnum

import numpy as np
from pydantic import BaseModel, Field, NonNegativeInt

from agentttc.probes.grid import Floats

# Keys of a request's extra arguments. They change if the meaning of the columns does.
ASK = "agentttc_probe_v1"
CAPTURE = "agentttc_capture_v1"

MISSING = -9999.0  # JSON has no NaN.

# A joint travels as a byte a cell, three to a float32, which holds 24 bits exactly. That fits 56
# cells into vLLM's default of 20 logprobs. A byte is a square root, so small chances stay fine.
LEVELS = 255
PLACE_VALUES = (1, 256, 65_536)


class Status(IntEnum):
    OK = 70_000
    BAD_ASK = 70_001
    NO_SUCH_PROBE = 70_002
    UNUSABLE_PROBE = 70_003
    SPECULATION = 70_004
    FAILED = 70_005


class Ask(BaseModel, defer_build=True):
    # A `Readout.source`.
    source: str = Field(max_length=64)
    top_k: int = Field(default=5, ge=1, le=100)
    # For a probe that remembers: the trace's name, that of the trace that it was forked from,
    # and how many of the prompt's last tokens belong to the reply.
    trace: str | None = Field(default=None, max_length=64)
    parent: str | None = Field(default=None, max_length=64)
    resumed: NonNegativeInt = 0


def columns_for(cells: int, floats: int = 1) -> int:
    """The status's column, and those of a joint or else of so many floats."""
    return 1 + (-(-cells // len(PLACE_VALUES)) or floats)


def unpack(floats: Floats, cells: int) -> Floats:
    """The probe's output, from the columns that follow the status."""
    if not cells:
        return np.where(floats > MISSING, floats, np.nan)
    levels = floats.clip(min=0)[..., None] // PLACE_VALUES % (LEVELS + 1)
    joints = levels.reshape(len(floats), -1)[:, :cells] ** 2
    totals = joints.sum(-1, keepdims=True)
    unpacked: Floats = joints / np.where(totals > 0, totals, np.nan)
    return unpacked

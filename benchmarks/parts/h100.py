"""What a scheduler step of gpt-oss-120b would take on one H100: a model, never measured.

A step takes a fixed time, and then the longer of reading its bytes and doing its arithmetic.
"""

from itertools import pairwise

import numpy as np

FIXED_SECONDS = 0.002  # Launches, sampling and scheduling.
BYTES_A_SECOND = 0.8 * 3.35e12
FLOPS = 0.5 * 989e12

SHARED_BYTES = 2 * 1.55e9  # Attention and the output layer, in 16 bits.
EXPERT_BYTES = 114.7e9 * 4.25 / 8  # All 128 experts of every layer, in MXFP4.
EXPERTS_A_TOKEN = 4 / 128  # Taken to be drawn evenly, though siblings may wake the same ones.
ACTIVE_PARAMETERS = 5.1e9
# For each kind of layer, of which there are 18. vLLM reads a shared prompt once for each request.
KV_BYTES_A_TOKEN = 18 * 2 * 8 * 64 * 2
SLIDING_WINDOW = 128


def step_seconds(step):
    tokens = max(step.prefilled + step.decoded, 1)
    woken = 1 - (1 - EXPERTS_A_TOKEN) ** tokens
    context = sum(length + min(length, SLIDING_WINDOW) for length in step.contexts)
    read = SHARED_BYTES + woken * EXPERT_BYTES + context * KV_BYTES_A_TOKEN
    return FIXED_SECONDS + max(read / BYTES_A_SECOND, 2 * ACTIVE_PARAMETERS * tokens / FLOPS)


def clock(steps):
    """From this machine's time to the simulated one.

    Where no request goes on from one step to the next, the server was waiting for its clients,
    and that wait counts as it was measured.
    """
    seconds = [0.0]
    for step, following in pairwise(steps):
        went_on = {length + 1 for length in step.contexts}.intersection(following.contexts)
        waited = 0.0 if went_on or not step.decoded else following.began - step.began
        seconds.append(seconds[-1] + step_seconds(step) + waited)
    return lambda moment: float(np.interp(moment, [step.began for step in steps], seconds))

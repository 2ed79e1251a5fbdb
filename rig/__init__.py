"""Servers for tests and benchmarks: a real vLLM on the CPU, and scripted ones for faults."""

import os

# Mirrors of the model hub ask for a timeout of decades, which overflows the HTTP client's poll.
_A_DAY = 86_400
if float(os.getenv("HF_HUB_ETAG_TIMEOUT", "0")) > _A_DAY:
    os.environ["HF_HUB_ETAG_TIMEOUT"] = str(_A_DAY)

"""How often `fast` keeps the exact winner, by replaying recorded pools through the step flow."""

import json
import statistics
from itertools import islice

from common import SHARED_DATA

from rig.replayed import Trace, replay

# Each pool is replayed with this many of its edits as the draft, which sets the cuts.
DRAFTS = 8


def long_thoughts():
    with (SHARED_DATA / "long_thoughts.jsonl").open() as lines:
        return [[Trace.of(curve) for curve in json.loads(line)] for line in lines]


def sampled_pools():
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")

    def trace(candidate):
        pieces = [tokenizer.decode([token]) for token in candidate["token_ids"]]
        return Trace(pieces, candidate["confidence"], candidate["finish_reason"])

    with (SHARED_DATA / "pools.jsonl").open() as lines:
        return [list(map(trace, json.loads(line)["candidates"])) for line in lines]


def exact_steps(pools):
    """Each pool's rotations that put an edit first, with what the default makes of them."""
    for pool in pools:
        rotations = (pool[first:] + pool[:first] for first in range(len(pool)))
        edits = (traces for traces in rotations if replay(traces, n=1).record.outcome == "draft")
        for traces in islice(edits, DRAFTS):
            record = replay(traces).record
            yield traces, record.pool.winner, record.tokens.decoded


def agreement(steps, **prune):
    """The shares of winners kept, of candidates dropped, and of the default's tokens."""
    rows = []
    for traces, winner, decoded in steps:
        fast = replay(traces, preset="fast", strategy={"prune": prune}).record
        dropped = statistics.fmean(c.fate == "dropped" for c in fast.pool.candidates)
        rows.append((fast.pool.winner == winner, dropped, fast.tokens.decoded / decoded))
    return [statistics.fmean(column) for column in zip(*rows, strict=True)]

"""How often `fast` keeps the exact winner, by replaying recorded pools through the step flow."""

import json
import statistics

from common import SHARED_DATA

from tests.rig.replayed import Trace, replay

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


def agreement(pools):
    """Over the replays whose draft is an edit: the same winner, candidates dropped, tokens."""
    same, dropped, tokens = [], [], []
    for pool in pools:
        rotations = (pool[first:] + pool[:first] for first in range(len(pool)))
        edits = (traces for traces in rotations if replay(traces, n=1).record.outcome == "draft")
        for traces, _ in zip(edits, range(DRAFTS), strict=False):
            exact, fast = replay(traces).record, replay(traces, preset="fast").record
            same.append(exact.pool.winner == fast.pool.winner)
            dropped.append(statistics.fmean(c.fate == "dropped" for c in fast.pool.candidates))
            tokens.append(fast.tokens.decoded / exact.tokens.decoded)
    return len(same), *map(statistics.fmean, (same, dropped, tokens))

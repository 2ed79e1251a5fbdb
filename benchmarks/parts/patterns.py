"""Which of a pool's 32 edits agree, as in the real pools that one model wrote."""

import json
import lzma
import random
from bisect import bisect_left
from collections import defaultdict

from common import SHARED_DATA

from agentttc.evidence.code import shape_of
from agentttc.evidence.foresight import apply_patch

POOLS = SHARED_DATA / "real_pools.jsonl.xz"
ONE_MODEL = "gpt-5-mini"
N, ORDERS = 32, 100
WAVES = (6, 12, 24)


def agreement_patterns():
    """A number for each edit's effect, in many orders of each pool, soonest agreement first.

    A pool has about 21 patches. The rest of the 32 agree with none.
    """
    with lzma.open(POOLS) as lines:
        rows = [row for row in map(json.loads, lines) if row["source"] == ONE_MODEL]
    rng, patterns = random.Random(0), []
    for row in rows:
        changes = (apply_patch(each["patch"], row["files"]).changes for each in row["candidates"])
        ids = [shape_of(each).id for each in changes]
        for _ in range(ORDERS):
            order = rng.sample([ids.index(each) for each in ids], len(ids))
            patterns.append([*order, *range(len(ids), N)][:N])
    return sorted(patterns, key=first_agreement)


def first_agreement(pattern):
    """How many edits it takes for two to agree."""
    return next((size for size in range(N) if len(set(pattern[:size])) < size), N)


def by_wave(patterns):
    """One pattern for each wave in which agreement can come, and the share that it stands for."""
    groups = defaultdict(list)
    for pattern in patterns:
        groups[bisect_left(WAVES, first_agreement(pattern))].append(pattern)
    return [(group[len(group) // 2], len(group) / len(patterns)) for group in groups.values()]


def spread(patterns, count):
    """At even quantiles."""
    return [patterns[int((i + 0.5) * len(patterns) / count)] for i in range(count)]

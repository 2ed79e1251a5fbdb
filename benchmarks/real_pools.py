"""Picks among real patches with nothing run: `agentttc pick`, and the default's early stop.

The early stop is measured on the pools that one model wrote, through the step flow, with the
patches in several orders. The conversation shows each file, as an agent's would.
"""

import json
import lzma
import random
import subprocess
import sys
import time
from statistics import fmean, median

from common import argument_parser, print_figures, print_table
from parts.gaps import correct_at_top, gap_closed, gap_text
from parts.patterns import ONE_MODEL, POOLS, N
from parts.real_tasks import FORMAT, action_text, heredoc, trace_of

from rig.replayed import replay


def labels_of(rows):
    return [[candidate["correct"] for candidate in row["candidates"]] for row in rows]


def bounds(rows):
    """The draft's accuracy, and a perfect pick's."""
    labels = labels_of(rows)
    return list(map(fmean, labels)), list(map(float, map(any, labels)))


def pick(rows):
    started = time.perf_counter()
    printed = subprocess.check_output([sys.executable, "-m", "agentttc", "pick", POOLS])
    seconds = time.perf_counter() - started
    pairs = list(zip(map(json.loads, printed.splitlines()), labels_of(rows), strict=True))
    picks = {
        "its winner": [float(right[picked["winner"]]) for picked, right in pairs],
        "with ties shared": [correct_at_top(picked["scores"], right) for picked, right in pairs],
    }
    draft, perfect = bounds(rows)
    table = [
        [name, fmean(draft), fmean(p), gap_text(p, draft, perfect)] for name, p in picks.items()
    ]
    print_table(f"agentttc pick, {len(rows)} pools", ["", "draft", "correct", "gap closed"], table)
    closed = gap_closed(picks["its winner"], draft, perfect)[0]
    return {"pick_gap_closed": round(closed, 3), "pick_seconds": round(seconds, 1)}


def step_on(row, candidates, preset):
    messages = [{"role": "user", "content": "Fix it."}]
    for path, text in row["files"].items():
        if text:
            messages.append({"role": "assistant", "content": action_text(f"cat {path}")})
            messages.append({"role": "user", "content": text})
    traces = [trace_of(f"git apply {heredoc(candidate['patch'])}") for candidate in candidates]
    return replay(traces, FORMAT, {"messages": messages}, preset=preset).record


def early_stop(rows, orders):
    correct, sampled = {"default": [], "best": []}, []
    for row in rows:
        count = len(row["candidates"])
        shuffled = [random.Random(seed).sample(row["candidates"], count) for seed in range(orders)]
        for preset, results in correct.items():
            # With all of them sampled, the order only breaks ties.
            tried = shuffled if preset == "default" else shuffled[:3]
            pools = [step_on(row, order, preset).pool for order in tried]
            winners = (order[(p and p.winner) or 0] for order, p in zip(tried, pools, strict=True))
            results.append(fmean(winner["correct"] for winner in winners))
            if preset == "default":
                sampled.append(fmean(len(p.candidates) if p else 1 for p in pools) / count)
    draft, perfect = bounds(rows)
    table = [[name, fmean(p), gap_text(p, draft, perfect)] for name, p in correct.items()]
    title = f"{len(rows)} pools of one model; the draft gets {fmean(draft):.3f}"
    print_table(title, ["preset", "correct", "gap closed"], table)
    default, best = (gap_closed(picked, draft, perfect)[0] for picked in correct.values())
    return {
        "candidate_share": round(fmean(sampled), 3),
        "share_of_bests_gain": round(default / best, 3),
    }


def milliseconds_for_32(rows):
    """Pools are filled up with their own patches, each with a comment of its own."""
    times = []
    for row in rows:
        own = row["candidates"]
        copies = [{"patch": own[i % len(own)]["patch"]} for i in range(N)]
        for number, copy in enumerate(copies[len(own) :]):
            head, plus, tail = copy["patch"].rpartition("\n+")
            copy["patch"] = head + plus + tail.replace("\n", f"  # {number}\n", 1)
        times.append(1000 * step_on(row, copies, "best").seconds.evidence)
    return {"median_ms_for_32": round(median(times), 1), "most_ms_for_32": round(max(times), 1)}


def main():
    quick = argument_parser(__doc__).parse_args().quick
    if not POOLS.exists():
        sys.exit(f"this needs {POOLS}")
    with lzma.open(POOLS) as lines:
        rows = list(map(json.loads, lines))
    of_one = [row for row in rows if row["source"] == ONE_MODEL]
    timing = milliseconds_for_32(of_one)  # First, while the caches are cold.
    print_figures(pick(rows) | early_stop(of_one, 10 if quick else 40) | timing)


if __name__ == "__main__":
    main()

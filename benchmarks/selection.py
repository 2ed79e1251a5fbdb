"""How often each selector picks a correct edit from recorded pools, and what its evidence costs.

Pools go through the product's step flow, with real dry runs in Docker. The judge is the model that
sampled them, on real vLLM. --quick judges with the 135M, and times steps on 3 of its 30 layers.
A pilot's pools are replayed with the evidence that they hold, for accuracy alone.
"""

import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np
from common import SHARED_DATA, argument_parser, print_figures, print_table
from parts import containers, timing
from parts.gaps import gap_closed, gap_text
from parts.pools import DRAFT, as_recorded, drafts_of, set_up, with_dry_runs
from parts.shallow import shallow_model

from agentttc import InputError
from agentttc.labelled.reader import read_pools
from agentttc.rescore.engine import length_of
from agentttc.statistics import paired_difference
from rig import vllm

PARTS = ("accuracy", "django", "judge", "added")
JUDGE = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
DRAFTS = 8
POOLS_TIMED = 3

SELECTORS = {
    "best": {"preset": "best"},
    "the default": {},
    "the default, less the agent's check": {"evidence": {"rerun": False}},
    "the default, no sandbox": {"sandbox": "none"},
    "consilience": {"preset": "consilience"},
    "mean confidence": {"preset": "consilience", "strategy": "mean-confidence"},
}


def by_task(pools, values):
    """The means over each task's pools, since those are not independent."""
    grouped = defaultdict(list)
    for pool, value in zip(pools, values, strict=True):
        grouped[pool.task].append(value)
    return np.array([np.mean(each, axis=0) for each in grouped.values()])


def has_files(pools):
    return all(pool.file is not None for pool in pools)


def results_of(pools, selectors, drafts):
    """By selector, an array with each task's accuracy and tokens."""
    if has_files(pools):
        with containers.small_project() as environment:
            rows = [with_dry_runs(pool, selectors, drafts, environment) for pool in pools]
    else:
        rows = [as_recorded(pool, selectors, drafts) for pool in pools]
    return {name: by_task(pools, [row[name] for row in rows]) for name in rows[0]}


def gain(differences):
    estimate = paired_difference(differences)
    return f"{estimate.value:+.2f} ({estimate.low:.2f} to {estimate.high:.2f})"


def accuracy(pools):
    results = results_of(pools, SELECTORS, DRAFTS)
    draft = results[DRAFT][:, 0]
    perfect = by_task(pools, [max(label or 0 for label in pool.labels) for pool in pools])
    plain = by_task(pools, [sum(map(length_of, pool.pool.candidates)) for pool in pools]).mean()
    rows = [
        [
            name,
            right.mean(),
            gain(right - draft),
            gap_text(right, draft, perfect),
            tokens.mean() / plain,
        ]
        for name, (right, tokens) in ((name, result.T) for name, result in results.items())
    ]
    header = ["pick", "correct", "over the draft", "gap closed", "share of all n's tokens"]
    print_table(f"{len(pools)} pools; a perfect pick gets {perfect.mean():.3f}", header, rows)
    default, best = (
        gap_closed(results[name][:, 0], draft, perfect)[0] for name in ("the default", "best")
    )
    return {
        "default_gap_closed": round(default, 3),
        "best_gap_closed": round(best, 3),
        "default_share_of_bests_gain": round(default / (best or 1), 3),
        "default_token_share": round(results["the default"][:, 1].mean() / plain, 3),
    }


def judge(pools, model):
    with vllm.serve(["--block-size=32", "--max-model-len=4096"], model, plugin=False) as server:
        judged = {
            "judge": {"max_tokens": 48},
            "model": {"name": server.model, "base_url": server.url},
            "deadline": 1e5,
        }
        selectors = {
            "without": {"sandbox": "none"},
            "with": {"sandbox": "none", "evidence": judged},
        }
        results = results_of(pools, selectors, 1)
    without, with_it = (results[name][:, 0] for name in selectors)
    row = [without.mean(), with_it.mean(), gain(with_it - without)]
    print_table(f"{model} as the judge, with no sandbox", ["without", "with", "gain"], [row])
    return {"judge_gain": round((with_it - without).mean(), 3)}


def added(pools, quick):
    rows = []
    with tempfile.TemporaryDirectory() as folder, containers.small_project() as environment:
        model = shallow_model(3, Path(folder)) if quick else vllm.MODEL
        with vllm.serve(vllm.replay_flags(), model) as server:

            def step(pool, replies):
                ran = set_up(pool, environment)
                return timing.added_seconds(server, replies, environment.sandbox, ran)

            spread = pools[:: max(1, len(pools) // POOLS_TIMED)]
            # The first pays for start-up on both sides.
            _, *steps = (step(pool, timing.recorded_replies(pool)) for pool in pools[:1] + spread)
            rows.append(["recorded", *np.mean(steps, axis=0)])
            rows.append(["typical", *step(pools[0], timing.typical_replies())])
    header = ["replies", "the recipe adds", "best adds", "of that, evidence"]
    print_table("Seconds added to a step", header, rows)
    return {f"recipe_over_best_{row[0]}": round(row[1] / row[2], 2) for row in rows}


def main():
    parser = argument_parser(__doc__)
    parser.add_argument("--pools", type=Path, default=SHARED_DATA / "pools.jsonl", metavar="FILE")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    args = parser.parse_args()
    parts, figures = set(args.only), {}
    try:
        pools = list(read_pools(args.pools))
    except InputError as error:
        sys.exit(str(error))
    if not (pools := [p for p in pools if any(p.labels[i] is not None for i in drafts_of(p))]):
        sys.exit(f"{args.pools} holds no pool with labels")
    if not has_files(pools):
        print("For pools with no `file`, these are skipped: judge, added")
        parts -= {"judge", "added"}
    if not SHARED_DATA.exists():
        print("Without ../shared/data, these are skipped: django, added")
        parts -= {"django", "added"}
    if "accuracy" in parts:
        figures |= accuracy(pools)
    if "django" in parts:
        with containers.django() as environment:
            figures["dry_run_32_seconds"] = round(timing.dry_run_seconds(environment), 2)
    if parts & {"judge", "added"}:
        vllm.install()
    if "judge" in parts:
        figures |= judge(pools, vllm.MODEL if args.quick else JUDGE)
    if "added" in parts:
        figures |= added(pools, args.quick)
    print_figures(figures)


if __name__ == "__main__":
    main()

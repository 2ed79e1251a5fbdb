"""How often each selector picks a correct edit from recorded pools, and what its evidence costs.

Pools go through the product's step flow, with real dry runs in Docker. The judge is the model that
sampled them, on real vLLM. --quick judges with the 135M, and times steps on 3 of its 30 layers.
"""

import sys
import tempfile
from pathlib import Path
from statistics import fmean

import numpy as np
from common import SHARED_DATA, argument_parser, print_figures, print_table
from parts import containers, timing
from parts.pools import Remembering, picks, read_pools
from parts.shallow import shallow_model

from agentttc import Selector, TTCConfig
from agentttc.harness.report.statistics import paired_difference
from agentttc.runtime import run_sync
from rig import vllm

PARTS = ("accuracy", "django", "judge", "added")
JUDGE = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
DRAFTS = 8
POOLS_TIMED = 3
NO_RERUN, BEST = "best, less the re-run", "best"


def best(**evidence):
    return {"preset": "best", "evidence": evidence}


SELECTORS = {
    "a random edit": {"strategy": "random", "evidence": {"static": False}},
    "consilience": {"evidence": {"static": False}},
    "mean confidence": {"strategy": "mean-confidence", "evidence": {"static": False}},
    "consilience, static checks": {},
    "dry run": {"evidence": {"dry_run": True}},
    "consensus, no sandbox": {"evidence": {"consensus": True}},
    NO_RERUN: best(rerun=False),
    f"{NO_RERUN}, 32 finalists": best(rerun=False, finalists=32),
    BEST: best(),
    "best, 8 finalists": best(finalists=8),
}
WITH_AND_WITHOUT_JUDGE = {
    "consensus, no sandbox": {"consensus": True},
    BEST: {"dry_run": True, "consensus": True, "rerun": True},
}


def results_of(pools, selectors, drafts, next_token=None):
    """By selector, an array with each pool's accuracy, tokens and seconds."""
    results = {name: [] for name in selectors}
    with containers.small_project() as environment:
        for pool in pools:
            ran, sandbox = pool.set_up(environment), Remembering(environment.sandbox)
            firsts = pool.drafts(drafts)
            for name, settings in selectors.items():
                results[name].append(picks(pool, settings, firsts, sandbox, ran, next_token))
    return {name: np.array(rows) for name, rows in results.items()}


def gain(differences):
    estimate = paired_difference(differences)
    return f"{estimate.value:+.2f} ({estimate.low:.2f} to {estimate.high:.2f})"


def accuracy(pools):
    results = results_of(pools, SELECTORS, DRAFTS)
    one = np.array([fmean(pool.correct) for pool in pools])
    perfect = np.array([any(pool.correct) for pool in pools], dtype=float)
    lengths = [[len(trace.pieces) for trace in pool.traces] for pool in pools]
    rows = [["one sample", round(one.mean(), 3), "", "", 0, round(fmean(map(fmean, lengths))), 0]]
    results["a perfect pick"] = np.column_stack([perfect, list(map(sum, lengths)), 0 * perfect])
    closed, control = {}, results["a random edit"][:, 0]
    for name, result in results.items():
        right, tokens, seconds = result.T
        closed[name] = round((right - one).mean() / ((perfect - one).mean() or 1), 3)
        gains = gain(right - one), gain(right - control)
        costs = round(tokens.mean()), round(seconds.mean(), 2)
        rows.append([name, round(right.mean(), 3), *gains, closed[name], *costs])
    header = ["pick", "correct", "over one sample", "over a random edit", "gap closed"]
    print_table(f"{len(pools)} pools", [*header, "tokens", "evidence, s"], rows)
    return {"gap_closed_dry_run": closed[NO_RERUN], "gap_closed_rerun": closed[BEST]}


def judge(pools, model):
    selectors = {
        (name, judged): {"evidence": evidence | {"judge": judged, "deadline": 1e5}}
        for name, evidence in WITH_AND_WITHOUT_JUDGE.items()
        for judged in (False, True)
    }
    with vllm.serve(["--block-size=32", "--max-model-len=2048"], model, plugin=False) as server:
        selector = Selector(server.model, server.url, TTCConfig(log=None))
        engine = run_sync(selector.replica_for("")).engine
        results = results_of(pools, selectors, 1, engine.next_token)
    rows = []
    for name in WITH_AND_WITHOUT_JUDGE:
        without, judged = results[name, False], results[name, True]
        change = judged - without
        means = without[:, 0].mean(), judged[:, 0].mean()
        rows.append([name, *means, gain(change[:, 0]), change[:, 2].mean()])
    print_table(f"{model} as the judge", ["pick", "without", "with", "gain", "added, s"], rows)
    return {"judge_gain_in_best": round(change[:, 0].mean(), 3)}


def added(pools, quick):
    rows = []
    with tempfile.TemporaryDirectory() as folder, containers.small_project() as environment:
        model = shallow_model(3, Path(folder)) if quick else vllm.MODEL
        with vllm.serve(vllm.replay_flags(), model) as server:

            def step(pool, replies):
                ran = pool.set_up(environment)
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
    parts, pools, figures = set(args.only), read_pools(args.pools), {}
    if not pools:
        sys.exit(f"{args.pools} holds no pool")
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

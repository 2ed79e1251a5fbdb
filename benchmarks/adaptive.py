"""What zip-rc and gambit save, and whether they pick as well as finishing all 32.

1. Labelled pools, replayed. Heads and scorers train on some tasks and are measured on the others.
   The pools came from SmolLM2-1.7B; the hidden states are the 135M model's on the same tokens,
   captured from vLLM once and cached.
2. Gambit on thoughts of about 1,000 tokens: a simulation, with lengths and scores made up.
3. The same lengths forced on real vLLM, for seconds and the controller's share of them.
"""

import asyncio
import random
import tempfile
from collections import defaultdict
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from common import SHARED_DATA, argument_parser, print_figures, print_table
from parts.shallow import shallow_model
from rich.progress import Progress
from transformers import AutoConfig, AutoTokenizer

from agentttc import Selector, TextBlock, TTCConfig
from agentttc.actions.reasoning import Delimited
from agentttc.engines.base import Tokens
from agentttc.engines.server import Endpoint
from agentttc.labelled.reader import read_pools
from agentttc.probes.card import Card, Steps
from agentttc.statistics import paired_difference
from agentttc.strategies.gambit import Gambit
from agentttc.strategies.vote import Vote
from agentttc.strategies.ziprc import RewardThreshold, ZipRC
from agentttc.train.examples import rollouts_of
from agentttc.train.features import gather_examples
from agentttc.train.jobs import TrainingJob
from agentttc.train.metrics import verdict
from agentttc.train.signals import signals_of
from agentttc.train.unseen import strategies_by_task
from rig import vllm as rig
from rig.made_up import random_probe, scored
from rig.replies import fenced, thinking
from rig.simulation import Reply, simulate

POOLS = SHARED_DATA / "pools.jsonl"
CACHE = Path.home() / ".cache" / "agentttc" / "benchmark-features"
N, FOLDS, ORDERS, SEEDS = 32, 4, 8, 40
THOUGHT, SPREAD, ACTION_TOKENS = 1000, 0.4, 24
LIVE_LAYERS = 2
BUDGET = 0.5

# For each probe, the strategies that it drives. The first of each has the defaults.
ARMS = {
    "head": {
        "zip-rc": lambda path: ZipRC(head=path),
        f"zip-rc, budget {BUDGET}": lambda path: ZipRC(head=path, budget=BUDGET),
        "zip-rc, alpha 1": lambda path: ZipRC(head=path, alpha=1),
        "zip-rc, alpha 1, beta 0.05": lambda path: ZipRC(head=path, alpha=1, beta=0.05),
        "zip-rc, alpha 1, beta 0.2": lambda path: ZipRC(head=path, alpha=1, beta=0.2),
        "zip-rc-threshold": lambda path: RewardThreshold(head=path),
    },
    "mlp": {
        "gambit": lambda path: Gambit(scorer=path),
        f"gambit, budget {BUDGET}": lambda path: Gambit(scorer=path, budget=BUDGET),
        # The pools' thoughts are too short for the default's rounds. A fork replays its parent.
        "gambit, rounds forced": lambda path: Gambit(scorer=path, warmup=16, interval=16),
    },
}


class OnlyCached:
    """A source of hidden states that needs no server, once the cache has them."""

    model = rig.MODEL

    async def hidden(self, prompt, replies):
        raise LookupError


def trained_folds(kind, pools, folder):
    job = TrainingJob(list(rollouts_of(pools)), folder, Progress(disable=True), folds=FOLDS)
    try:
        states = asyncio.run(gather_examples(OnlyCached(), job.data, CACHE, job.progress))
    except LookupError:
        with rig.serve() as server:
            _, states = job.capture(Endpoint(server.url), None, CACHE)
    return job.fit(Card(kind=kind, model=rig.MODEL, steps=Steps(every=16)), states, epochs=20)


def replies_of(pool, readings, tokenizer):
    for c, (signals, joints) in zip(pool.pool.candidates, readings, strict=True):
        pieces = tokenizer.batch_decode([[id] for id in c.token_ids])
        tokens = Tokens(c.token_ids, pieces, signals, c.finish, joints=joints)
        thought = Delimited(("```",)).find(pieces) or len(pieces)
        command = c.actions[0][1]["command"] if c.index in pool.edits else None
        yield Reply(tokens, thought, command, pool.labels[c.index])


def orders_of(replies):
    """Shuffles that each start with an edit, as the draft of a fan-out is one."""
    edits = [reply for reply in replies if reply.action and reply.tokens.finish == "stop"]
    for seed in range(ORDERS if edits else 0):
        rng = random.Random(seed)
        draft = rng.choice(edits)
        yield [draft, *rng.sample([reply for reply in replies if reply is not draft], N - 1)]


def finishing_all(strategy):
    """It ranks as `strategy` does, but decodes every candidate whole."""
    shared = {name: getattr(strategy, name) for name in ("name", "needs", "readout", "rank")}
    return SimpleNamespace(search=Vote().search, **shared)


def shown(estimate):
    return f"{estimate.value:+.3f} ({estimate.low:+.3f} to {estimate.high:+.3f})"


def replay_pools(kind, pools, folds):
    """Each arm's results by task, with the fold that has not seen the task."""
    tokenizer = AutoTokenizer.from_pretrained(rig.MODEL)
    default = next(iter(ARMS[kind].values()))(folds)
    fair = strategies_by_task(default, [pool.task for pool in pools])
    readings = asyncio.run(signals_of(pools, default, OnlyCached(), CACHE))
    results = defaultdict(lambda: defaultdict(list))
    for pool, of_pool in zip(pools, readings, strict=True):
        arms = {name: make(fair[pool.task].path) for name, make in ARMS[kind].items()}
        arms[f"all {N}, same {kind}"] = finishing_all(fair[pool.task])
        for order in orders_of(list(replies_of(pool, of_pool, tokenizer))):
            for name, strategy in arms.items():
                results[name][pool.task].append(simulate(strategy, order))
    return results


def judge(kind, pools, folder):
    """Print how the probe and its strategies did on the held-out tasks."""
    card, *_ = trained_folds(kind, pools, folder / kind)
    *arms, (_, everything) = replay_pools(kind, pools, folder / kind).items()
    tasks = sorted(everything)

    def by_task(results, value):
        return np.array([np.mean([value(result) for result in results[task]]) for task in tasks])

    drafts = by_task(everything, lambda result: result.replies[0].correct)
    whole = by_task(everything, lambda result: result.correct)
    plain_tokens = by_task(everything, lambda result: result.decoded).sum()
    rows, figures = [["the draft", drafts.mean(), "", "", ""]], {}
    for name, results in [(f"all {N}, same {kind}", everything), *arms]:
        own = by_task(results, lambda result: result.correct)
        share = by_task(results, lambda result: result.decoded).sum() / plain_tokens
        gain = paired_difference(own - drafts)
        figures[name] = {"tokens": round(float(share), 3), "gain": round(gain.value, 3)}
        rows.append([name, own.mean(), shown(gain), shown(paired_difference(own - whole)), share])
    header = ["", "correct", "over the draft", f"over all {N}", "token share"]
    print_table(f"{len(tasks)} held-out pools, {ORDERS} orders each", header, rows)
    print(f"{kind}: {verdict(card.metrics)} {card.metrics}")
    return card.metrics, figures


def thought_lengths(seed, count):
    return np.random.default_rng(seed).lognormal(np.log(THOUGHT), SPREAD, count).astype(int)


def simulate_long_thoughts(scorer):
    """A fork draws a new length, from those above its own. Scores do not depend on length."""
    rng, lengths, rows = random.Random(0), thought_lengths(0, 20_000), []

    def reply(length):
        return scored([rng.random()] * length, action_tokens=ACTION_TOKENS)

    def branch(parent, length):
        return reply(rng.choice(lengths[lengths >= length]))

    gambit, budgeted = Gambit(scorer=scorer), Gambit(scorer=scorer, budget=BUDGET)
    pools = []
    for _ in range(SEEDS):
        replies = [reply(rng.choice(lengths)) for _ in range(N)]
        ours, plain = simulate(gambit, replies, branch), simulate(finishing_all(gambit), replies)
        draft = len(replies[0].tokens)
        pools.append(replies)
        rows.append(
            [ours.steps, plain.steps, draft, ours.decoded, plain.decoded, ours.rounds, ours.swaps]
        )
    steps, plain_steps, draft, tokens, plain_tokens, rounds, swaps = np.mean(rows, 0)
    on_budget = np.mean([simulate(budgeted, replies, branch).decoded for replies in pools])
    figures = {
        "gambit_latency_share": steps / plain_steps,
        "gambit_latency_share_with_draft": (draft + steps) / (draft + plain_steps),
        "gambit_token_share": tokens / plain_tokens,
        "gambit_long_budget_share": on_budget / plain_tokens,
        "gambit_rounds": rounds,
        "gambit_swap_rounds": swaps,
        "gambit_fewest_rounds": min(row[-2] for row in rows),
    }
    figures = {name: round(float(value), 3) for name, value in figures.items()}
    print_table(f"Simulated long thoughts, {SEEDS} pools", ["", "value"], figures.items())
    return figures


def run_live(folder, repeats):
    """On the 135M model's first layers, so that two CPU cores decode it in minutes."""
    model = shallow_model(LIVE_LAYERS, Path(tempfile.mkdtemp(dir=folder)))
    sizes = (model, AutoConfig.from_pretrained(model).hidden_size)
    scorer = random_probe(folder, "mlp", *sizes, Steps(every=32)).path
    arms = {
        f"all {N}": {"name": "first", "think_first": False},
        "gambit": {"name": "gambit", "scorer": scorer},
        "zip-rc": {"name": "zip-rc", "head": random_probe(folder, "head", *sizes).path},
    }
    format, totals = TextBlock(r"```mswea_bash_command\n(.*?)\n```"), defaultdict(list)
    with rig.serve(rig.replay_flags(), model, AGENTTTC_PROBES=str(folder)) as server:
        for seed in range(repeats):
            lengths = [THOUGHT, *thought_lengths(seed, N - 1)]
            replies = [thinking(" so" * n, fenced("sed -i s/a/b/ app.py")) for n in lengths]
            for name, strategy in arms.items():
                text = server.script(replies, branch=True)
                config = TTCConfig(
                    preset="consilience", n=N, strategy=strategy, log=None, early_start=False
                )
                request = {"messages": [{"role": "user", "content": text}], "max_tokens": 4000}
                step = Selector(model, server.url, config).step(request, format)
                record = asyncio.run(step).record
                assert record.outcome == "selected" and not record.pool.cut, record.error
                seconds, tokens = record.seconds, record.tokens
                forks = sum(move.kind == "fork" for move in record.pool.moves)
                row = [seconds.fanout, seconds.controller, tokens.decoded, tokens.recomputed, forks]
                totals[name].append(row)
    means = {name: np.mean(rows, 0).tolist() for name, rows in totals.items()}
    header = ["", "search, s", "controller, s", "tokens", "recomputed", "forks", "controller share"]
    rows = [[name, *row[:2], *map(round, row[2:]), row[1] / row[0]] for name, row in means.items()]
    print_table(f"Live on vLLM, {LIVE_LAYERS} layers, untrained probes", header, rows)
    return {
        "controller_share": round(max(row[-1] for row in rows[1:]), 5),
        "gambit_live_seconds": round(means["gambit"][0], 1),
        "plain_live_seconds": round(means[f"all {N}"][0], 1),
    }


def main():
    parser = argument_parser(__doc__)
    parser.add_argument("--only", choices=["pools", "simulation", "live"])
    arguments, figures = parser.parse_args(), {}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if arguments.only in (None, "pools") and POOLS.exists():
            pools = list(read_pools(POOLS))
            head, zips = judge("head", pools, folder / "folds")
            scorer, gambits = judge("mlp", pools, folder / "folds")
            figures |= {
                "ziprc_token_share": zips["zip-rc"]["tokens"],
                "ziprc_budget_share": zips[f"zip-rc, budget {BUDGET}"]["tokens"],
                "gambit_budget_share": gambits[f"gambit, budget {BUDGET}"]["tokens"],
                "ziprc_gain_over_draft": zips["zip-rc"]["gain"],
                "gambit_gain_over_draft": gambits["gambit"]["gain"],
                "head_auroc": head["auroc"],
                "scorer_auroc": scorer["auroc"],
                "head_auroc_within_pool": head["auroc_within_pool"],
                "scorer_auroc_within_pool": scorer["auroc_within_pool"],
            }
        if arguments.only in (None, "simulation"):
            scorer = random_probe(folder / "simulated", "mlp", steps=Steps(every=32))
            figures |= simulate_long_thoughts(scorer.path)
        if arguments.only in (None, "live") and rig.is_installed():
            figures |= run_live(folder, repeats=1 if arguments.quick else 3)
    print_figures(figures)


if __name__ == "__main__":
    main()

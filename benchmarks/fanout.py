"""The seconds that a fan-out adds to a step, beside the published recipe's, on one vLLM.

The server's replies are scripted, so every arm decodes the same lengths. Its logprobs, cache,
batching and parsers are real. Prompts are about 200 tokens, to fit a CPU. --quick keeps the
lengths, and cuts the model to 3 of its 30 layers.
"""

import random
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from common import SHARED_DATA, argument_parser, print_figures, print_table
from parts import agreement, patterns, workloads
from parts.arms import N, Ours, Plain, Recipe, its_hub_seconds
from parts.shallow import shallow_model
from parts.workloads import Shape

from rig import vllm

PARTS = ("short", "long", "default", "edits", "episode", "agents", "agreement")
NEED_DATA = PARTS[2:]
QUICK_LAYERS = 3
LONGEST_STEP = 500
OTHER_ODDS = (0.3, 1)
PRESETS = {"default": "default", "exact": "consilience", "fast": "fast"}
CLIENT_KEYS = {"exact": "client_us_per_token", "fast": "fast_client_us_per_token"}
PROMPT = "Fix the bug. " + "The test of this file fails. " * 25


class Bench:
    def __init__(self, server, log):
        self.server, self.log, self.rng = server, log, random.Random(0)
        self.figures = {}

    def script(self, shapes):
        return PROMPT + self.server.script(*(shape.replies(self.rng, N) for shape in shapes))

    def arm(self, name):
        return Ours(self.server, PRESETS[name], self.log) if name in PRESETS else Plain(self.server)

    def steps(self, title, shapes, ours, its_hub=None):
        """Each arm takes each step in turn. The figure is the recipe's added seconds over ours."""
        added, rows = dict.fromkeys(["recipe", *ours], 0.0), []
        for shape in shapes:
            prompt = self.script([shape])
            messages = [{"role": "user", "content": prompt}]
            plain, recipe = Plain(self.server), Recipe(self.server)
            recipe.salt = plain.salt  # It follows that draft, on the same cache.
            draft_seconds, draft_tokens, _ = timed(plain, messages)
            size = f"{shape.thought:.0f} + {shape.action:.0f}"
            rows.append((size, shape.weight, "plain", draft_tokens, draft_seconds, 0.0))
            for name in added:
                arm = recipe if name == "recipe" else self.arm(name)
                seconds, tokens, cpu = timed(arm, messages)
                if name == "recipe":
                    seconds, tokens = seconds + draft_seconds, tokens + draft_tokens
                if title == "long" and name in CLIENT_KEYS:
                    self.figures[CLIENT_KEYS[name]] = round(1e6 * cpu / tokens, 1)
                added[name] += shape.weight * (seconds - draft_seconds)
                rows.append((size, shape.weight, name, tokens, seconds, seconds - draft_seconds))
            if its_hub:
                seconds = its_hub_seconds(its_hub, self.server, prompt)
                rows.append(
                    (size, 1, "its_hub", N * draft_tokens, seconds, seconds - draft_seconds)
                )
                self.figures["its_hub_over_exact"] = round(rows[-1][-1] / added["exact"], 2)
        header = ["thought + action", "weight", "arm", "tokens", "seconds", "added"]
        print_table(title, header, rows)
        self.figures |= {
            f"{title}_{name}": round(added["recipe"] / added[name], 2) for name in ours
        }

    def waves(self, shapes, weighted_patterns):
        """As `steps`, for the default, whose time depends on which of the edits agree."""
        recipe_adds, we_add, rows = 0.0, 0.0, []
        for shape in shapes:
            size = f"{shape.thought:.0f} + {shape.action:.0f}"
            for number, (effects, share) in enumerate(weighted_patterns):
                prompt = self.script([replace(shape, effects=effects)])
                messages, plain = [{"role": "user", "content": prompt}], Plain(self.server)
                if not number:  # The recipe's time does not depend on the pattern.
                    draft, recipe = timed(plain, messages)[0], Recipe(self.server)
                    recipe.salt = plain.salt
                    rows.append((size, shape.weight, "recipe", N, timed(recipe, messages)[0]))
                    recipe_adds += shape.weight * rows[-1][-1]
                added = timed(ours := self.arm("default"), messages)[0] - draft
                we_add += shape.weight * share * added
                sampled = len(ours.model.last_record.pool.candidates)
                rows.append((size, shape.weight * share, "default", sampled, added))
        print_table("waves", ["thought + action", "weight", "arm", "candidates", "added"], rows)
        self.figures["episodes_default"] = round(recipe_adds / we_add, 2)

    def episodes(self, title, shapes, ours, agents=1):
        """Whole episodes, with no time for tools. The figure is our wall-clock over plain's."""
        prompts = [self.script(shapes) for _ in range(agents)]

        def run(name, prompt):
            arm, messages, tokens = self.arm(name), [{"role": "user", "content": prompt}], 0
            for _ in shapes:
                tokens += arm.step(messages)
                messages.append({"role": "assistant", "content": "I ran a command."})
                messages.append({"role": "user", "content": "The test of this file fails. " * 4})
            return tokens

        rows = []
        for name in "plain", *ours:
            start = time.perf_counter()
            with ThreadPoolExecutor(agents) as threads:
                tokens = sum(threads.map(run, [name] * agents, prompts))
            rows.append((name, tokens, time.perf_counter() - start))
        print_table(f"{title}: {len(shapes)} steps", ["arm", "tokens", "seconds"], rows)
        self.figures |= {f"{title}_{row[0]}": round(row[2] / rows[0][2], 2) for row in rows[1:]}


def timed(arm, messages):
    start, cpu = time.perf_counter(), time.process_time()
    tokens = arm.step(messages)
    return time.perf_counter() - start, tokens, time.process_time() - cpu


def time_live(bench, parts, args):
    def scaled(shapes, scale):
        return [shape.scaled(scale) for shape in shapes]

    # The first requests pay for start-up on both sides.
    warm_up = [{"role": "user", "content": bench.script([Shape(22, 16)])}]
    bench.arm("exact").step(warm_up)
    if "short" in parts:
        bench.steps("short", [Shape(40, 400)], ["exact"], args.its_hub)
    if "long" in parts:
        bench.steps("long", [Shape(400, 100)], ["exact", "fast"])
    if not parts & {"default", "edits", "episode", "agents"}:
        return
    episodes = workloads.real_episodes()
    steps = [shape for episode in episodes for shape in episode]
    edits = [shape for shape in steps if shape.edit]
    bench.figures["fanout_share"] = round(len(edits) / len(steps), 3)
    typical = workloads.typical_episode(episodes)
    groups = [shape.within(LONGEST_STEP) for shape in workloads.strata(edits)]
    if "default" in parts:
        real = patterns.agreement_patterns()
        bench.waves(groups, patterns.by_wave(real))
        chosen = iter(patterns.spread(real, sum(shape.edit for shape in typical)))
        episode = [replace(s, effects=next(chosen)) if s.edit else s for s in typical]
        bench.episodes("one_agent", episode, ["default"])
    if "edits" in parts:
        bench.steps("episodes", groups, ["exact", "fast"])
    if "episode" in parts:
        bench.episodes("one_agent", typical, ["fast"])
        bench.episodes("one_agent", scaled(typical, 1 / 4), ["exact"])
        thoughtless = [replace(shape, thought=0) for shape in typical]
        bench.episodes("no_thinking", scaled(thoughtless, 1 / 4), ["exact"])
    if "agents" in parts:
        bench.episodes("eight_agents", scaled(typical, 1 / 16), ["exact"], agents=8)


def replay_pools():
    files = {"long_thoughts": agreement.long_thoughts(), "pools": agreement.sampled_pools()}
    steps = {name: list(agreement.exact_steps(pools)) for name, pools in files.items()}
    rows = [(name, len(each), *agreement.agreement(each)) for name, each in steps.items()]
    shares = ["same winner", "candidates dropped", "tokens of exact's"]
    print_table("fast against exact", ["pools", "replays", *shares], rows)
    curve = [(odds, *agreement.agreement(steps["long_thoughts"], odds=odds)) for odds in OTHER_ODDS]
    print_table("long_thoughts at other odds", ["odds", *shares], curve)
    _, _, same, dropped, _ = min(rows, key=lambda row: row[2])
    return {"fast_agreement": round(same, 3), "fast_dropped": round(dropped, 3)}


def main():
    parser = argument_parser(__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--its-hub", metavar="PYTHON", help="a Python that has its_hub[lm]")
    parser.add_argument("--stock", action="store_true", help="serve without our plugin")
    args = parser.parse_args()
    parts = set(args.only)
    if not SHARED_DATA.exists():
        print(f"Without ../shared/data, these are skipped: {', '.join(NEED_DATA)}")
        parts -= set(NEED_DATA)
    figures = {}
    if parts - {"agreement"}:
        vllm.install()
        with tempfile.TemporaryDirectory() as folder:
            model = shallow_model(QUICK_LAYERS, Path(folder)) if args.quick else vllm.MODEL
            with vllm.serve(vllm.replay_flags(), model, plugin=not args.stock) as server:
                bench = Bench(server, Path(folder) / "log.jsonl")
                time_live(bench, parts, args)
        figures |= bench.figures
    if "agreement" in parts:
        figures |= replay_pools()
    print_figures(figures)


if __name__ == "__main__":
    main()

"""A simulation: the time that the published recipe adds, over the default's, on one H100.

No GPU runs. vLLM's own scheduler serves scripted replies with gpt-oss-120b's format and cache
layout, after prompts of 17,000 tokens, and parts/h100.py prices each of its steps. The replies
have the lengths of real steps, and agree as the edits of real pools do. The cache never evicts,
and there is no workspace, so only agreement settles a step.
"""

import random
import sys
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from statistics import fmean

from common import SHARED_DATA, argument_parser, print_figures, print_table
from parts import h100, patterns, workloads
from parts.arms import N, Ours, Plain

from rig import vllm, weightless
from rig.replies import harmony

PROMPT_TOKENS = 17_000
LONGEST_STEP = 500
AGENTS = 16
ARMS = ("plain", "recipe", "default")


class Agent:
    """It has a long prompt of its own, which each of its steps ends in another way."""

    def __init__(self, server, arm):
        self.server, self.arm = server, arm
        self.client = Ours(server, "default", None) if arm == "default" else Plain(server)
        self.prompt = uuid.uuid4().hex + " code" * PROMPT_TOKENS
        self.candidates = []
        self.step(self.script(workloads.Shape(4, 24, edit=False), random.Random(0)), False)

    def script(self, shape, rng):
        parts = (r.removeprefix("<think>").split("</think>") for r in shape.replies(rng, N))
        return self.server.script([harmony(thought, final=action) for thought, action in parts])

    def step(self, script, edit):
        messages = [{"role": "user", "content": f"{self.prompt} {script}"}]
        self.client.step(messages)
        if edit and self.arm == "recipe":
            self.client.complete(messages, n=N - 1, seed=0)  # Its logprobs are taken to be free.
        elif edit and self.arm == "default":
            self.candidates.append(len(self.client.model.last_record.pool.candidates))


def simulate(server, agents, episodes):
    """Each agent's simulated seconds, when all run their episodes of Shapes at once."""
    rng = random.Random(0)
    scripts = [[agents[0].script(shape, rng) for shape in episode] for episode in episodes]

    def run(agent, episode, own):
        began = time.monotonic()
        for shape, script in zip(episode, own, strict=True):
            agent.step(script, shape.edit)
        return began, time.monotonic()

    server.take_steps()
    with ThreadPoolExecutor(len(agents)) as threads:
        spans = list(threads.map(run, agents, episodes, scripts))
    clock = h100.clock(server.take_steps())
    return [clock(ended) - clock(began) for began, ended in spans]


def idle(server, edits, agreement):
    """Mean seconds for an edit step, of each group of lengths with each pattern of agreement."""
    groups = [shape.within(LONGEST_STEP) for shape in workloads.strata(edits)]
    for arm in ARMS:
        agent, seconds, sampled = Agent(server, arm), 0.0, 0.0
        cases = patterns.by_wave(agreement) if arm == "default" else [(agreement[0], 1)]
        for shape in groups:
            for effects, share in cases:
                (taken,) = simulate(server, [agent], [[replace(shape, effects=effects)]])
                seconds += taken * share * shape.weight / len(edits)
                sampled += share / len(groups) * agent.candidates[-1] if agent.candidates else 0
        yield seconds, sampled


def busy(server, episode, agreement, scale):
    """Mean seconds for an episode. Each agent starts at another of its steps."""
    count = AGENTS * sum(shape.edit for shape in episode)
    effects = iter(random.Random(0).sample(patterns.spread(agreement, count), count))
    episodes = [
        [
            replace(shape.scaled(scale), effects=next(effects) if shape.edit else ())
            for shape in episode[first:] + episode[:first]
        ]
        for first in (number % len(episode) for number in range(AGENTS))
    ]
    for arm in ARMS:
        agents = [Agent(server, arm) for _ in range(AGENTS)]
        seconds = fmean(simulate(server, agents, episodes))
        yield seconds, fmean([size for agent in agents for size in agent.candidates] or [0])


def report(title, results):
    (plain, _), (recipe, _), (ours, sampled) = results
    rows = [("plain", 1, plain, ""), ("recipe", N, recipe, recipe - plain)]
    rows.append(("default", sampled, ours, ours - plain))
    print_table(f"Simulated: {title}", ["arm", "candidates", "seconds", "added"], rows)
    return round((recipe - plain) / (ours - plain), 2)


def main():
    parser = argument_parser(__doc__)
    parser.add_argument("--only", choices=["idle", "agents"])
    args, figures = parser.parse_args(), {}
    if not SHARED_DATA.exists():
        sys.exit("This needs the real episodes and pools in ../shared/data.")
    vllm.install()
    episodes, agreement = workloads.real_episodes(), patterns.agreement_patterns()
    with weightless.shared(["gpt_oss"]) as servers:
        server = servers["gpt_oss"]
        if args.only != "agents":
            edits = [shape for episode in episodes for shape in episode if shape.edit]
            results = idle(server, edits, agreement)
            figures["simulated_h100_idle"] = report("an edit step on an idle H100", results)
        if args.only != "idle":
            scale = 1 / 4 if args.quick else 1
            results = busy(server, workloads.typical_episode(episodes), agreement, scale)
            title = f"an episode, with {AGENTS} agents on one H100"
            figures["simulated_h100_16_agents"] = report(title, results)
    print_figures(figures)


if __name__ == "__main__":
    main()

"""Replies of given lengths, and the lengths that real agents' steps have."""

import json
import math
import statistics
from bisect import bisect
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

from common import SHARED_DATA

from agentttc.actions import Action
from agentttc.pool import MIN_REASONING_TOKENS
from agentttc.strategies.prune import Prune
from agentttc.trigger import DEFAULT_TRIGGER

ACTION_REGEX = r"```sh\n(.*?)\n```"
CHARACTERS_PER_TOKEN = 4
# Of log length among siblings: about that of the recorded long thoughts.
SPREAD = 0.35
# One token each. What they say does not change the time that they take.
WORDS = "the a value line file test code must change so we fix this is in of to it".split()  # noqa: SIM905
THINK_TAG_TOKENS, FENCE_TOKENS = 2, 19


@dataclass(frozen=True)
class Shape:
    """A step's lengths in tokens. `lead` is the share of an edit that precedes its first write."""

    thought: float
    action: float
    lead: float = 0.0
    edit: bool = True
    # How many steps of its length it stands for.
    weight: float = 1
    # A number for each edit's effect. With none, the edits hold only comments.
    effects: Sequence[int] = ()

    @property
    def tokens(self):
        return self.thought + self.action

    def scaled(self, scale):
        return replace(self, thought=self.thought * scale, action=self.action * scale)

    def within(self, tokens):
        """No longer than `tokens`, and weighted to stand for as much decoding as before."""
        scale = min(1, tokens / self.tokens)
        return replace(self.scaled(scale), weight=self.weight / scale)

    def replies(self, rng, n):
        """The draft at the nominal length, and siblings at even quantiles of the spread."""
        normal = statistics.NormalDist(-(SPREAD**2) / 2, SPREAD)
        factors = [math.exp(normal.inv_cdf((i + 0.5) / (n - 1))) for i in range(n - 1)]
        pairs = zip(rng.sample(factors, n - 1), rng.sample(factors, n - 1), strict=True)
        replies = [self._reply(rng, *pair) for pair in [(1, 1), *(pairs if self.edit else ())]]
        for index, effect in enumerate(self.effects):
            replies[index] = replies[index].replace("\nE\n", f"\nx={effect}\nE\n")
        return replies

    def _reply(self, rng, thought_factor, action_factor):
        def words(count):
            return "".join(f" {word}" for word in rng.choices(WORDS, k=max(0, round(count))))

        body = self.action * action_factor - FENCE_TOKENS
        if self.edit:
            rest = words(body * (1 - self.lead))
            command = f"#{words(body * self.lead)}\ncat >src/a.py <<E\n#{rest}\nE"
        else:
            command = f"grep -n x app.py #{words(body)}"
        thought = words(self.thought * thought_factor - THINK_TAG_TOKENS)
        return f"<think>{thought}</think>```sh\n{command}\n```"


def real_episodes():
    """Each recorded episode as Shapes. Its edits are the steps that our trigger fans out."""
    with (SHARED_DATA / "episodes.jsonl").open() as lines:
        return [list(_shapes(json.loads(line)["steps"])) for line in lines]


def _shapes(steps):
    history = []
    for step in steps:
        action = Action(step["tool"], step["arguments"])
        thought = len(step["thought"] or "") / CHARACTERS_PER_TOKEN
        thought += step["hidden_reasoning_tokens"] or 0
        edit = DEFAULT_TRIGGER.assess([action], history).critical
        lead = _lead(action, history) if edit else 0.0
        yield Shape(thought, len(json.dumps(action.arguments)) / CHARACTERS_PER_TOKEN, lead, edit)
        history.append(action)


def _lead(action, history):
    key, text = list(action.arguments.items())[-1]
    for share in (twentieths / 20 for twentieths in range(1, 20)):
        partial = action.arguments | {key: str(text)[: int(len(str(text)) * share)]}
        if DEFAULT_TRIGGER.foresee([Action(action.tool, partial)], history):
            return share
    return 1.0


def strata(shapes):
    """Groups that a search treats alike, each as its weighted mean.

    Thoughts too short to score and too short to cut have one each. The rest form two, by length,
    with equal tokens.
    """
    floor = Prune().min_tokens
    groups = [
        [s for s in shapes if s.thought < MIN_REASONING_TOKENS],
        [s for s in shapes if MIN_REASONING_TOKENS <= s.thought < floor],
    ]
    rest = sorted((s for s in shapes if s.thought >= floor), key=lambda s: s.tokens)
    totals = list(accumulate(s.tokens for s in rest))
    middle = bisect(totals, totals[-1] / 2)
    return [
        Shape(
            statistics.fmean(s.thought for s in group),
            statistics.fmean(s.action for s in group),
            statistics.fmean([s.lead for s in group], [s.action for s in group]),
            weight=len(group),
        )
        for group in [*groups, rest[:middle], rest[middle:]]
    ]


def edit_share(shapes):
    return sum(s.tokens for s in shapes if s.edit) / sum(s.tokens for s in shapes)


def typical_episode(episodes):
    """Of those near the median length, the one whose edits have the most typical share of it."""
    median = statistics.median(sum(s.tokens for s in episode) for episode in episodes)
    near = [e for e in episodes if median / 1.5 <= sum(s.tokens for s in e) <= median * 1.5]
    overall = edit_share([shape for episode in episodes for shape in episode])
    return min(near, key=lambda episode: abs(edit_share(episode) - overall))

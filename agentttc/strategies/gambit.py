"""Gambit (arXiv 2608.08020), which swaps weak thoughts for forks of strong ones, and STEP."""

import math
from collections.abc import Iterator
from itertools import accumulate
from pathlib import Path
from typing import Literal

from pydantic import Field, NonNegativeInt, PositiveInt

from agentttc.engines.base import Capabilities
from agentttc.pool import Candidate, Pool
from agentttc.probes.signals import STEP_SCORE
from agentttc.strategies.base import Goal, Plan, Share, finish_all
from agentttc.strategies.budget import final_lengths, tokens_left
from agentttc.strategies.tournament import Entrant, hold_round
from agentttc.strategies.trained import ProbePath, Trained
from agentttc.strategies.vote import by_weighted_vote

# In a shorter thought, a round would come before the scores say anything.
SHORTEST_TOURNAMENT = 256
OVER_BUDGET = "lowest score past the budget of live tokens"


class ByStepScores(Trained):
    setting, kinds, command = "scorer", ("mlp", "sequence"), "agentttc train scorer"

    scorer: ProbePath | None = None
    """The file of a step scorer that was trained for the model."""
    live_tokens: PositiveInt | None = None
    """Past this many tokens in the siblings that are decoding, the lowest scorer stops."""

    @property
    def path(self) -> Path | None:
        return self.scorer

    def appraise(self, candidate: Candidate) -> float | None:
        """Set its score: the mean over its steps, inherited ones included."""
        tokens = candidate.tokens
        values = tokens.signals.get(STEP_SCORE, [])
        # The end of the thought is a step too, so that a short one has a score.
        ends = {*self.card.steps.ends(tokens.ids), candidate.reasoning_end or len(values)}
        scores = [values[end] for end in sorted(ends) if end < len(values)]
        if not scores and tokens.finish:
            scores = values[-1:]
        scores = [score for score in scores if math.isfinite(score)]
        candidate.score = math.fsum(scores) / len(scores) if scores else None
        return candidate.score

    def over_budget(self, running: list[Candidate], budget: int | None) -> list[Candidate]:
        excess = sum(len(c.tokens) for c in running) - (budget or math.inf)
        if excess <= 0:
            return []
        stopped = []
        for candidate in sorted(running, key=lambda c: (self.appraise(c) or 0.0, -c.index))[:-1]:
            if excess > 0:
                stopped.append(candidate)
                excess -= len(candidate.tokens)
        return stopped

    def rank(self, pool: Pool) -> list[Candidate]:
        scores = [score for c in pool.candidates if (score := self.appraise(c)) is not None]
        voters = [c for c in pool.candidates if c.state == "passed"]
        for voter in voters:
            if voter.score is None:
                voter.score = min(scores, default=None)
        return by_weighted_vote(voters)


class StepPruning(ByStepScores):
    """STEP: prune the lowest scorer whenever memory runs short, and never refill."""

    name: Literal["step"] = "step"

    def search(self, pool: Pool) -> Iterator[Plan]:
        while True:
            budget = self.live_tokens
            if not budget and pool.draft.tokens.finish:
                budget = len(pool.candidates) * len(pool.draft.tokens) // 2
            drop = {c.index: OVER_BUDGET for c in self.over_budget(_running(pool), budget)}
            yield Plan(finish_all(pool, but=drop), drop)


class Gambit(ByStepScores):
    name: Literal["gambit"] = "gambit"
    budget: Share | None = None
    """The tokens to decode, as a share of those of all n replies. It takes that share of n."""
    swap: PositiveInt | None = None
    """The most candidates that a round replaces. None is an eighth of n."""
    warmup: NonNegativeInt | None = None
    """Its own tokens before a candidate may be a parent. None scales with the draft's thought."""
    interval: PositiveInt | None = None
    """Tokens between rounds. None scales with the draft's thought."""
    floor: float = Field(default=0.0, ge=0, le=1)
    """A round drops the candidates past their warm-up that score below this."""
    stop_after: float = Field(default=0.5, gt=0, le=1)
    """The share of n that must end normally before the vote."""

    @property
    def needs(self) -> Capabilities:
        return Capabilities(resume=True, signals=self.readout.signals)

    def schedule(self, thought: int) -> tuple[int, int]:
        """The warm-up and the tokens between rounds, for a draft that thought for so long."""
        warmup = min(max(round(0.4 * thought), 64), 12_000) if self.warmup is None else self.warmup
        return warmup, self.interval or min(max(16 * round(thought / 256), 32), 200)

    def search(self, pool: Pool) -> Iterator[Plan]:
        # A narrower tournament meets a budget whatever the lengths, and takes no longer.
        n = max(1, round(len(pool.candidates) * (self.budget or 1)))
        unused = {c.index: "beyond the budget" for c in pool.candidates[n:]}
        if unused:
            yield Plan(finish_all(pool, but=unused), unused)
        thought = pool.draft.reasoning_end or 0
        warmup, interval = self.schedule(thought)
        has_rounds = thought >= SHORTEST_TOURNAMENT or self.warmup is not None
        # The draft is one of those that end, so it cannot be the only one.
        enough = max(2, math.ceil(self.stop_after * n)) if has_rounds else math.inf
        next_round, pruned = max(warmup, 1), set(unused)
        while True:
            running = _running(pool)
            ended = 1 + sum(c.tokens.finish == "stop" for c in pool.candidates[1:])
            if ended >= enough:
                drop = {c.index: f"{ended} candidates had ended" for c in running}
            else:
                drop = {c.index: OVER_BUDGET for c in self.over_budget(running, self.live_tokens)}
            parents: list[int] = []
            clock = max((len(c.tokens) for c in running if c.index not in drop), default=0)
            if has_rounds and clock >= next_round:
                next_round = clock + interval
                entrants = self._entrants(pool, warmup, pruned, drop)
                losers, parents = hold_round(
                    entrants, n - 1, self.swap or max(n // 8, 1), self.floor
                )
                pruned.update(losers)
                drop |= {c.index: losers[c.index] for c in running if c.index in losers}
                parents = self._affordable(
                    pool, parents, [c for c in running if c.index not in drop]
                )
            children = range(len(pool.candidates), len(pool.candidates) + len(parents))
            yield Plan(
                finish_all(pool, but=drop) | dict.fromkeys(children, Goal.WHOLE), drop, parents
            )

    def _affordable(self, pool: Pool, parents: list[int], running: list[Candidate]) -> list[int]:
        """Those of the parents whose children the budget covers, once the running have ended."""
        if self.budget is None:
            return parents
        lengths = final_lengths(pool.candidates)
        rest = {c: length - len(c.tokens) for c, length in lengths.items()}
        left = tokens_left(pool, self.budget, lengths) - sum(rest[c] for c in running)
        costs = accumulate(rest[pool.candidates[parent]] for parent in parents)
        return [parent for parent, cost in zip(parents, costs, strict=True) if cost <= left]

    def _entrants(
        self, pool: Pool, warmup: int, pruned: set[int], stopping: dict[int, str]
    ) -> list[Entrant]:
        """A sibling that failed, or stopped at the budget, is a ghost."""
        entrants = []
        for c in pool.candidates[1:]:
            if not c.tokens.finish and c.index not in pruned:
                ghost = c.state != "open" or c.index in stopping
                # A ghost with no score would hold its place for ever.
                score = (self.appraise(c) or 0.0) if ghost else self.appraise(c)
                mature = len(c.tokens) - c.inherited >= warmup
                entrants.append(Entrant(c.index, score, mature, ghost, c.reasoning_end is None))
        return entrants


def _running(pool: Pool) -> list[Candidate]:
    return [c for c in pool.candidates[1:] if c.state == "open" and not c.tokens.finish]

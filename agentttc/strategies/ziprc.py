"""ZIP-RC (arXiv 2512.01457): run the candidates whose expected gain is worth their tokens."""

from collections.abc import Iterator
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveInt

from agentttc.engines.base import Capabilities
from agentttc.pool import Candidate, Pool
from agentttc.probes.card import GRID_KINDS
from agentttc.probes.grid import Floats
from agentttc.strategies.base import Goal, Plan, Share, finish_all
from agentttc.strategies.budget import allowance_by_head
from agentttc.strategies.trained import ProbePath, Trained
from agentttc.strategies.utility import Utility

# A decision costs the square of the candidates that it weighs, so it takes the best so many.
_MAX_WEIGHED = 64


class ByExpectedReward(Trained):
    setting, kinds, command = "head", GRID_KINDS, "agentttc train zip-rc"

    head: ProbePath | None = None
    """The file of a ZIP-RC head that was trained for the model."""
    interval: PositiveInt = 32
    """Tokens between two decisions."""
    window: PositiveInt = 32
    """How many of a candidate's last predictions are averaged."""

    @property
    def path(self) -> Path | None:
        return self.head

    def appraise(self, candidate: Candidate) -> Floats | None:
        """Score the candidate by its smoothed joint, and return that, if it has one."""
        recent = np.array(candidate.tokens.joints[-self.window :]).reshape(-1, self.card.grid.cells)
        if not len(recent := recent[np.isfinite(recent[:, 0])]):
            return None
        joint: Floats = recent.mean(0)
        candidate.score = round(float(self.card.grid.expected_reward(joint)), 6)
        return joint

    def rank(self, pool: Pool) -> list[Candidate]:
        for candidate in pool.candidates:
            self.appraise(candidate)
        return super().rank(pool)


class ZipRC(ByExpectedReward):
    name: Literal["zip-rc"] = "zip-rc"
    budget: Share | None = None
    """The most to decode, as a share of the tokens of all n replies. None leaves it to `beta`."""
    alpha: float = Field(default=0.1, ge=0, le=1)
    """What counts as cost: 1 prices total tokens, and 0 latency."""
    beta: NonNegativeFloat = 0.01
    """The reward that one reply's worth of cost must buy. A larger one spends less."""
    inertia: NonNegativeFloat = 0.0005
    """What a change of plan must gain, beyond paying for the tokens that it prefills again."""

    @property
    def needs(self) -> Capabilities:
        return Capabilities(resume=True, signals=self.readout.signals)

    def search(self, pool: Pool) -> Iterator[Plan]:
        # Each chosen candidate's length when it was chosen.
        chosen: dict[Candidate, int] = {}
        joints: dict[Candidate, tuple[int, Floats | None]] = {}
        settled = None
        while True:
            before, settled = settled, [(c.state, c.tokens.finish) for c in pool.candidates]
            advanced = any(len(c.tokens) - start >= self.interval for c, start in chosen.items())
            if advanced or settled != before:
                for c in pool.candidates:
                    if c not in joints or joints[c][0] != len(c.tokens):
                        joints[c] = len(c.tokens), self.appraise(c)
                known = {c: joint for c, (_, joint) in joints.items() if joint is not None}
                chosen = {c: len(c.tokens) for c in self._choose(pool, known, set(chosen))}
            resting = {c.index for c in pool.candidates if not (c in chosen or c.tokens.finish)}
            run = finish_all(pool, but=resting)
            if run or pool.draft.state == "open":
                yield Plan(run)
            else:
                paused = [c.index for c in pool.candidates if c.state == "open" and c.tokens]
                yield Plan({}, dict.fromkeys(paused, "not worth its cost"))

    def _choose(
        self, pool: Pool, joints: dict[Candidate, Floats], running: set[Candidate]
    ) -> list[Candidate]:
        grid = self.card.grid
        waiting = [c for c in pool.candidates[1:] if c.state == "open" and not c.tokens.finish]
        # A slot that has not started has the prompt's joint, which came with the first token.
        firsts = (joint for joint in pool.draft.tokens.joints[:1] if np.isfinite(joint[0]))
        root = next(firsts, np.full(grid.cells, 1 / grid.cells))
        table = np.array([joints.get(c, root) for c in waiting]).reshape(-1, grid.cells)
        decoded = sum(len(c.tokens) for c in pool.candidates)
        length = (decoded + grid.expected_length(table).sum()) / len(pool.candidates)
        weighed = np.sort(np.argsort(-grid.expected_reward(table), kind="stable")[:_MAX_WEIGHED])
        waiting = [waiting[place] for place in weighed]
        # The draft runs to its end in any case, so it counts as finished.
        done = [
            c for c in pool.candidates if c.alive and (c.tokens.finish == "stop" or not c.index)
        ]
        secured = max((c.score or 0.0 for c in done), default=None)

        paused = [bool(c.tokens) and c not in running for c in waiting]
        resumes = np.array([pool.resume_cost(len(c.tokens)) for c in waiting], float) * paused
        utility = Utility(
            grid, table[weighed], secured, max(length, 1), self.alpha, self.beta, resumes
        )
        allowance = np.inf
        if self.budget:
            rest = {c: float(grid.expected_length(joint)) for c, joint in joints.items()}
            allowance = allowance_by_head(pool, self.budget, rest)
        choice = utility.best(allowance)
        members = [place for place, c in enumerate(waiting) if c in running]
        affordable = members and utility.tokens(members) <= allowance
        if not affordable or utility.of(members).max() + self.inertia < choice.utility:
            members = choice.members
        return [waiting[place] for place in members]


class RewardThreshold(ByExpectedReward):
    """The paper's ablation: no utility, only a cut for good. The draft always survives it."""

    name: Literal["zip-rc-threshold"] = "zip-rc-threshold"
    threshold: float = Field(default=0.4, ge=0, le=1)
    """A sibling is dropped once its expected reward falls below this."""

    def search(self, pool: Pool) -> Iterator[Plan]:
        tested: dict[int, int] = {}
        while True:
            drop = {}
            for index, goal in finish_all(pool).items():
                candidate = pool.candidates[index]
                due = len(candidate.tokens) - tested.get(index, 0) >= self.interval
                if index and due and goal is Goal.WHOLE:
                    tested[index] = len(candidate.tokens)
                    self.appraise(candidate)
                    if candidate.score is not None and candidate.score < self.threshold:
                        drop[index] = f"expected reward below {self.threshold:g}"
            yield Plan(finish_all(pool, but=drop), drop)

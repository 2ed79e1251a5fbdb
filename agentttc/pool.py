"""The candidates of one critical step: the state that strategies read and the search writes."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from agentttc.actions import Action, Message
from agentttc.engines.base import CONFIDENCE, Tokens
from agentttc.findings import Findings

MIN_REASONING_TOKENS = 20

Scope = Literal["reasoning", "full", "per-candidate"]
State = Literal["open", "passed", "rejected", "dropped", "failed"]


class Segment(NamedTuple):
    """The leading tokens of a candidate that its score is taken from."""

    scope: Literal["reasoning", "full"]
    length: int


@dataclass(eq=False)
class Candidate:
    index: int
    tokens: Tokens = field(default_factory=Tokens)
    reasoning_end: int | None = None
    # "open" until it is checked as an action (passed, rejected), given up, or lost.
    state: State = "open"
    note: str = ""
    message: Message | None = None
    actions: list[Action] = field(default_factory=list)
    # A fork starts with `inherited` of its parent's tokens.
    parent: int | None = None
    inherited: int = 0
    # Set by the strategy. Higher is better; None ranks last.
    score: float | None = None
    findings: Findings = field(default_factory=Findings)

    @property
    def alive(self) -> bool:
        return self.state in ("open", "passed")

    @property
    def decoded(self) -> int:
        """The tokens that were decoded for it, which a fork's inherited ones were not."""
        return len(self.tokens) - self.inherited

    def signal(self, name: str = CONFIDENCE, length: int | None = None) -> NDArray[np.float64]:
        """The usable values among the first `length`."""
        values = np.array(self.tokens.signals.get(name, [])[:length], dtype=np.float64)
        return values[np.isfinite(values)]


@dataclass
class Pool:
    # The draft is first. It may still be streaming.
    candidates: list[Candidate]
    scope: Scope
    seed: int
    # How many candidates should pass, so that evidence has a choice.
    finalists: int = 1
    # The tokens that the engine prefills again to resume a candidate of some length.
    resume_cost: Callable[[int], int] = lambda decoded: 0

    @classmethod
    def around(
        cls, draft: Candidate, n: int, scope: Scope | Literal["auto"], seed: int, finalists: int
    ) -> Self:
        """The draft, and room for its siblings."""
        pool = cls([draft], scope_for(scope, draft), seed, finalists)
        pool.grow_to(n)
        return pool

    def grow_to(self, size: int) -> None:
        self.candidates += map(Candidate, range(len(self.candidates), size))

    @property
    def draft(self) -> Candidate:
        return self.candidates[0]

    def segment(self, candidate: Candidate) -> Segment | None:
        """What to score, or None until all of it is decoded."""
        thought = candidate.reasoning_end
        if self.scope != "full" and thought is not None and thought >= MIN_REASONING_TOKENS:
            return Segment("reasoning", thought)
        if self.scope == "reasoning" and (thought is not None or candidate.tokens.finish):
            return Segment("reasoning", 0)  # Too short to score, so it ranks last.
        return Segment("full", len(candidate.tokens)) if candidate.tokens.finish else None


def scope_for(setting: Scope | Literal["auto"], draft: Candidate) -> Scope:
    if setting != "auto":
        return setting
    return "reasoning" if (draft.reasoning_end or 0) >= MIN_REASONING_TOKENS else "full"

"""A strategy decides what to decode next, and then ranks. It does no I/O."""

from abc import ABC, abstractmethod
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum
from typing import Annotated, ClassVar

from pydantic import Field

from agentttc.engines.base import Capabilities, Readout
from agentttc.pool import Candidate, Pool
from agentttc.seams import Part

TopK = Annotated[int, Field(ge=1, le=100)]
Share = Annotated[float, Field(gt=0, le=1)]

WHOLE_TEXT = "scored"


class Goal(Enum):
    THOUGHT = "decode with signals until the reasoning ends"
    WHOLE = "decode with signals until the reply ends"
    ACTION = "finish without signals, then pass or reject the action"


@dataclass(frozen=True)
class Plan:
    """What should be happening now. Candidates left out of `run` pause; an empty one stops."""

    run: Mapping[int, Goal]
    # Candidates to give up for good, each with the reason.
    drop: Mapping[int, str] = field(default_factory=dict)
    # Each gets a child, at the end of the pool, which `run` may already name.
    fork: Sequence[int] = ()
    # False where no decision reads a candidate before it reaches its goal.
    follows_tokens: bool = True


class Strategy(Part, ABC):
    top_k: TopK = 5
    """How many of a token's likeliest alternatives its confidence is taken over."""

    # False if it can rank the replies of a server that gives no logprobs.
    reads_signals: ClassVar[bool] = True

    @property
    def readout(self) -> Readout:
        return Readout(self.top_k)

    @property
    def needs(self) -> Capabilities:
        return Capabilities(resume=False, signals=self.readout.signals)

    @abstractmethod
    def search(self, pool: Pool) -> Iterator[Plan]:
        """Yield a plan, and another each time that the pool has changed."""

    @property
    def can_search_in_waves(self) -> bool:
        """Whether `search` may be called again on a pool that has grown. If not, it gets all n."""
        return False

    def is_informative(self, pool: Pool) -> bool:
        """Whether the ranking says enough about this pool to count beside evidence."""
        return True

    def score_windows(self, length: int) -> dict[str, slice]:
        """The named stretches of so many scored tokens that the score comes from."""
        return {WHOLE_TEXT: slice(0, length)}

    def rank(self, pool: Pool) -> list[Candidate]:
        """The candidates that passed, best first. A search may have been cut short."""
        return best_first(c for c in pool.candidates if c.state == "passed")


def best_first(candidates: Iterable[Candidate]) -> list[Candidate]:
    return sorted(candidates, key=lambda c: score_order(c.score, c.index))


def score_order(score: float | None, index: int) -> tuple[bool, float, int]:
    """The highest score sorts first. Ties go to the lowest index, never to the first to arrive."""
    return score is None, -(score or 0.0), index


def finish_all(pool: Pool, but: Container[int] = ()) -> dict[int, Goal]:
    """Goals that decode every candidate whole, with signals, and check it."""
    return {
        c.index: Goal.ACTION if c.tokens.finish else Goal.WHOLE
        for c in pool.candidates
        if c.state == "open" and c.index not in but
    }

"""Majority and weighted votes over equal actions."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from typing import ClassVar, Literal, TypeVar

from agentttc.pool import Candidate, Pool
from agentttc.strategies.base import Plan, Strategy, best_first, finish_all

Answer = TypeVar("Answer", bound=Hashable)


class Vote(Strategy):
    name: Literal["vote"] = "vote"

    reads_signals: ClassVar = False

    def search(self, pool: Pool) -> Iterator[Plan]:
        while True:
            yield Plan(finish_all(pool), follows_tokens=False)

    def rank(self, pool: Pool) -> list[Candidate]:
        voters = [c for c in pool.candidates if c.state == "passed"]
        totals = tally((answer_of(c), 1.0) for c in voters)
        for candidate in voters:
            candidate.score = totals[answer_of(candidate)]
        return best_first(voters)


def answer_of(candidate: Candidate) -> tuple[bytes, ...]:
    return tuple(action.key for action in candidate.actions)


def tally(votes: Iterable[tuple[Answer | None, float]]) -> dict[Answer, float]:
    """Each answer's total weight, largest first. Ties go to the answer seen first."""
    totals: dict[Answer, float] = defaultdict(float)
    for answer, weight in votes:
        if answer is not None:
            totals[answer] += weight
    return dict(sorted(totals.items(), key=lambda total: -total[1]))


def by_weighted_vote(voters: Iterable[Candidate]) -> list[Candidate]:
    """Scores, which must not be negative, are the weights, and order each answer's members."""
    voters = sorted(voters, key=lambda c: c.index)
    totals = tally((answer_of(c), c.score or 0.0) for c in voters)
    place = {answer: place for place, answer in enumerate(totals)}
    return sorted(best_first(voters), key=lambda c: place[answer_of(c)])

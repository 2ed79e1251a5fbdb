"""One round of Gambit's tournament."""

from collections.abc import Sequence
from typing import NamedTuple


class Entrant(NamedTuple):
    number: int
    score: float | None
    # It has decoded the warm-up's worth of tokens itself.
    mature: bool
    # A ghost decodes no more, but keeps its place and its score until a round prunes it.
    ghost: bool = False
    # A fork made within the action would only copy its parent.
    thinking: bool = True

    @property
    def may_branch(self) -> bool:
        return self.mature and self.thinking and not self.ghost


class Round(NamedTuple):
    # Each with the reason.
    pruned: dict[int, str]
    # Each gets one child.
    parents: list[int]


def hold_round(entrants: Sequence[Entrant], capacity: int, swap: int, floor: float) -> Round:
    """Fills free places with children of the best, or else swaps the worst for them."""
    scores = {e: e.score for e in entrants if e.score is not None}
    ranked = sorted(scores, key=lambda e: -scores[e])
    survivor = next((e for e in ranked if not e.ghost), None)
    low = [e for e in ranked if e.mature and scores[e] < floor and e != survivor]
    pruned = {e.number: "below the floor" for e in low}
    ranked = [e for e in ranked if e.number not in pruned]
    room = capacity - len(entrants) + len(pruned)
    if room <= 0:
        # A swap is zero-sum: it prunes only as many as can be replaced.
        room = min(swap, len(ranked) // 2)
        while room and sum(e.may_branch for e in ranked[:-room]) < room:
            room -= 1
        ranked, losers = ranked[: len(ranked) - room], ranked[len(ranked) - room :]
        pruned |= {e.number: "lost a swap" for e in losers}
    return Round(pruned, [e.number for e in ranked if e.may_branch][:room])

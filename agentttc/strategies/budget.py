"""A budget is a share of the tokens that decoding all n replies whole would take."""

from collections.abc import Mapping, Sequence

from agentttc.pool import Candidate, Pool
from agentttc.probes.signals import EXPECTED_LENGTH

# How much longer a reply is taken to get, if no other has come as far. This suits lengths whose
# logarithm has a spread of about 0.4.
_GROWTH = 1.3


def final_lengths(candidates: Sequence[Candidate]) -> dict[Candidate, float]:
    """The length that each would reach: the mean of those that have gone past where it is.

    That is Kaplan and Meier's estimate. The mean of the finished alone would be too low, since
    short replies finish first.
    """
    lengths: dict[Candidate, float] = {}
    for candidate in sorted(candidates, key=lambda c: -len(c.tokens)):
        so_far = len(candidate.tokens)
        if candidate.tokens.finish:
            lengths[candidate] = so_far
            continue
        # A fork says nothing of the stretch that it inherited.
        further = [end for c, end in lengths.items() if c.inherited <= so_far < len(c.tokens)]
        lengths[candidate] = sum(further) / len(further) if further else _GROWTH * so_far
    return lengths


def tokens_left(pool: Pool, budget: float, lengths: Mapping[Candidate, float]) -> float:
    """Of the budget, less what has been decoded and the rest of the draft, which always ends."""
    plain = sum(length for c, length in lengths.items() if c.parent is None)
    return budget * plain - lengths[pool.draft] - sum(c.decoded for c in pool.candidates[1:])


def allowance_by_head(pool: Pool, budget: float, rest: Mapping[Candidate, float]) -> float:
    """The tokens left, as a head counts them that foresees `rest` for each started candidate.

    ZIP-RC pauses the replies that it foresees to be long, so `final_lengths` would be too low.
    """
    scale = _true_over_foreseen(pool)
    lengths = {
        c: len(c.tokens) + (0 if c.tokens.finish else scale * rest.get(c, 0))
        for c in pool.candidates
        if c.tokens or not c.index
    }
    mean = sum(lengths.values()) / len(lengths)
    return tokens_left(pool, budget, dict.fromkeys(pool.candidates, mean) | lengths) / scale


def _true_over_foreseen(pool: Pool) -> float:
    """A head can be far out on a task that it has not seen, as the finished replies show."""
    true = foreseen = 0.0
    for candidate in pool.candidates:
        if candidate.tokens.finish and len(rest := candidate.signal(EXPECTED_LENGTH)):
            true += len(candidate.tokens) / 2
            foreseen += rest.mean()
    return true / foreseen if foreseen else 1.0

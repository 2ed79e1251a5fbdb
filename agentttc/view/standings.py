"""The order of a pool's candidates, and why each loser lost."""

from agentttc.log.records import CandidateRecord, PoolRecord
from agentttc.strategies.base import score_order


def total_of(candidate: CandidateRecord) -> float | None:
    return candidate.evidence.total if candidate.evidence else None


def ranked(pool: PoolRecord) -> list[CandidateRecord]:
    """The winner; those that it outranked, by their terms or else their score; then the rest."""

    def standing(c: CandidateRecord) -> tuple[object, ...]:
        total = total_of(c)
        by_score = score_order(c.score if total is None else total, c.index)
        return c.index != pool.winner, c.fate != "outranked", total is None, by_score

    return sorted(pool.candidates, key=standing)


def reason_for(pool: PoolRecord, candidate: CandidateRecord) -> str:
    """Empty only for a winner that nothing spoke against."""
    if candidate.note or candidate.index == pool.winner:
        return candidate.note
    if pool.winner is None:
        return "not tried: the step did not end as an edit"
    if candidate.fate == "unfinished":
        return f"not tried: {f'limits.{pool.cut}' if pool.cut else 'the search'} ended it early"
    winner = pool.candidates[pool.winner]
    if winner.evidence and candidate.evidence:
        return _by_evidence(winner, candidate)
    tried = candidate.actions and not winner.evidence
    return ("" if tried else "not tried: ") + _by_strategy(pool, winner, candidate)


def _by_evidence(winner: CandidateRecord, loser: CandidateRecord) -> str:
    assert winner.evidence and loser.evidence
    best, own = winner.evidence, loser.evidence
    if best.total is None or own.total is None:  # The first logs have no terms.
        return f"evidence put it behind the winner: {', '.join(own.summary()) or 'no findings'}"
    if own.total >= best.total:
        first = "the earlier candidate" if winner.index else "the draft"
        return f"a tie, which {first} wins" if own.total == best.total else "the search failed"
    gaps = sorted((own.terms.get(term, 0) - value, term) for term, value in best.terms.items())
    return "behind on " + ", ".join(f"{term} by {-gap:.3g}" for gap, term in gaps if gap < 0)


def _by_strategy(pool: PoolRecord, winner: CandidateRecord, loser: CandidateRecord) -> str:
    name = (pool.settings.get("strategy") or {}).get("name", "the strategy")
    if loser.scored_tokens == 0:
        return f"too short for {name} to score"
    if loser.score is None or winner.score is None or loser.score > winner.score:
        return f"{name} did not rank it first"
    if loser.score == winner.score:
        return f"a tie on {name}, which the earlier candidate wins"
    return f"behind on {name} by {winner.score - loser.score:.3g}"

"""One score for each finalist: a weighted sum of named terms. It does no I/O."""

from collections.abc import Iterable, Mapping, Sequence

from agentttc.evidence.base import Terms
from agentttc.evidence.settings import STRATEGY_TERM
from agentttc.pool import Candidate, Pool

# Sums that differ by less are a tie, in whatever order they were added.
_DECIMALS = 4


def finalists_of(pool: Pool, ranked: Sequence[Candidate]) -> list[Candidate]:
    """The strategy's best, and the draft, which is finished anyway; none if there is no choice."""
    if pool.finalists == 1 or len(ranked) < 2:
        return []
    return [c for place, c in enumerate(ranked) if place < pool.finalists or c is pool.draft]


def strategy_term(ranked: Sequence[Candidate]) -> Terms:
    """From 1 for the strategy's first to 0 for its last. By place: its scores have no unit."""
    values: list[float] = []
    for place, candidate in enumerate(ranked):
        tied = place and candidate.score == ranked[place - 1].score
        values.append(values[-1] if tied else 1 - place / max(1, len(ranked) - 1))
    return {STRATEGY_TERM: values}


def rank_by_score(
    contenders: Sequence[Candidate], terms: Iterable[Terms], weights: Mapping[str, float]
) -> list[Candidate]:
    """Best first, each with its terms and total noted. The draft wins a tie."""
    for contender in contenders:
        contender.findings.terms = {}
    for name, values in (item for each in terms for item in each.items()):
        for contender, value in zip(contenders, values, strict=True):
            # Adding 0.0 turns the negative zero of an unused penalty into a plain one.
            contender.findings.terms[name] = round(weights[name] * value, _DECIMALS) + 0.0
    for contender in contenders:
        contender.findings.total = round(sum(contender.findings.terms.values()), _DECIMALS)
    ranked = sorted(contenders, key=lambda c: (-(c.findings.total or 0), c.index))
    for contender in ranked:
        contender.findings.lost_on = _deciding_term(ranked[0], contender)
    return ranked


def explain(winner: Candidate, finalists: Sequence[Candidate]) -> str:
    """The winner's terms, and the one that put it above the draft, or else its nearest rival."""
    terms = ", ".join(f"{term} {value:+.2f}" for term, value in winner.findings.terms.items())
    said = f"its score of {winner.findings.total:.2f} is the highest ({terms})"
    rivals = [finalist for finalist in finalists if finalist.findings.lost_on]
    if not rivals:
        tied = any(c is not winner and not c.findings.objection for c in finalists)
        return f"{said}; " + ("it came first in a tie" if tied else "it had no rival")
    rival = max(rivals, key=lambda c: (not c.index, c.findings.total))
    name = f"candidate {rival.index}" if rival.index else "the draft"
    return f"{said}; {rival.findings.lost_on} decided against {name}"


def _deciding_term(winner: Candidate, loser: Candidate) -> str | None:
    best, own = winner.findings, loser.findings
    if best.total == own.total:
        return None
    return max(best.terms, key=lambda term: best.terms[term] - own.terms[term])

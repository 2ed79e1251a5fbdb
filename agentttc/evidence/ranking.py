"""From findings to an order. It does no I/O, so a replay of the log gives the same one."""

from collections import Counter
from collections.abc import Sequence

from agentttc.pool import Candidate, Pool


def finalists_of(pool: Pool, ranked: Sequence[Candidate]) -> list[Candidate]:
    """The strategy's best, and the draft, which is finished anyway; none if there is no choice."""
    if pool.finalists == 1 or len(ranked) < 2:
        return []
    return [c for place, c in enumerate(ranked) if place < pool.finalists or c is pool.draft]


def by_evidence(finalists: Sequence[Candidate]) -> list[Candidate]:
    """Those that may win, best first. With none, the draft stands."""
    return _unrejected(finalists) or _last_resort(finalists)


def _unrejected(finalists: Sequence[Candidate]) -> list[Candidate]:
    """Those that no dry run rejected, best first. The strategy's order settles ties."""
    ranked = sorted((c for c in finalists if not c.findings.objection), key=_standing)
    preferred = [c for c in ranked if (c.findings.preference or 0) > 0.5]
    return preferred + [c for c in ranked if c not in preferred]


def _last_resort(finalists: Sequence[Candidate]) -> list[Candidate]:
    """Where all were rejected, the draft stands unless only others left a sound edit behind.

    They may all end with a test that fails for another reason.
    """
    sound = [c for c in finalists if c.findings.dry_run and c.findings.dry_run.sound]
    return [c for c in sound if not c.index] or sound


def pair_to_judge(finalists: Sequence[Candidate]) -> list[Candidate]:
    """The best finalists of the two best effects; none if a check has told them apart."""
    best: dict[object, Candidate] = {}
    for candidate in _unrejected(finalists):
        effect = candidate.findings.effect
        best.setdefault(effect.id if effect else candidate, candidate)
    pair = list(best.values())[:2]
    return pair if len(pair) == 2 and len(set(map(_checks_passed, pair))) == 1 else []


def count_votes(finalists: Sequence[Candidate]) -> int:
    """Give each finalist the votes for its effect. Returns the number of distinct effects."""
    voters = [(c.findings, c.findings.effect.id) for c in finalists if c.findings.effect]
    votes = Counter(effect for _, effect in voters)
    for findings, effect in voters:
        findings.votes = votes[effect]
    return len(votes)


def _checks_passed(candidate: Candidate) -> int:
    return sum(candidate.findings.checks or ())


def _standing(candidate: Candidate) -> tuple[int, bool, int, int]:
    passed, findings = _checks_passed(candidate), candidate.findings
    if not (findings.votes and findings.effect):
        return -passed, False, 0, 0
    # Of edits that pass alike, the smallest has the least room to break what no check covers.
    size = findings.effect.size if passed else 0
    return -passed, bool(findings.effect.doubt), -findings.votes, size

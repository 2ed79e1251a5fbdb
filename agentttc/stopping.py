"""When a step is settled, so that more candidates would not change the pick. It does no I/O."""

import statistics
from collections import Counter
from collections.abc import Sequence

from pydantic import Field

from agentttc.evidence.base import Evidence
from agentttc.pool import Candidate, Pool
from agentttc.settings import Settings

STRAGGLER = "a straggler"
CHECK_PASSES = "a failing check now passes"

# Under this many tokens a reply is never worth giving up.
SHORTEST_STRAGGLER = 256


class WaveSettings(Settings):
    first: int = Field(default=6, ge=2)
    """The pool's size after the first wave, the draft included. Each later wave doubles it."""
    first_when_idle: int = Field(default=12, ge=2)
    """The same on a server with room to spare, where a wide wave takes little longer."""
    agreeing: int = Field(default=2, ge=2)
    """So many edits with the same effect settle a step."""
    patience: float | None = Field(default=3.0, ge=1)
    """Give up a reply at this multiple of the median length, once most of its wave has ended."""


def reason_to_stop(
    ranked: Sequence[Candidate], kinds: Sequence[Evidence], settings: WaveSettings
) -> str | None:
    """`ranked` is best first. To break nothing is no reason: most wrong edits break nothing."""
    if not ranked or not _is_clean(leader := ranked[0]):
        return None
    by_kind = leader.findings.results
    wanted = [result for kind in kinds if kind.must_pass for result in by_kind.get(kind.name, ())]
    mends, all_pass = any(r.mended for r in wanted), all(r.passes for r in wanted)
    if mends and all_pass and not any(r.broken for each in by_kind.values() for r in each):
        return CHECK_PASSES
    if not (mends or all_pass):
        return None  # However many agree, a later edit may be the one that passes.
    effects = Counter(c.findings.effect.id for c in ranked if c.findings.effect and _is_clean(c))
    most = max(effects.values(), default=0)
    return f"{most} edits have the same effect" if most >= settings.agreeing else None


def stragglers(pool: Pool, settings: WaveSettings) -> dict[int, str]:
    """Only replies far longer than any that has ended, so that length decides no pick."""
    ended = [len(c.tokens) for c in pool.candidates if c.tokens.finish]
    running = [c for c in pool.candidates if c.state == "open" and not c.tokens.finish]
    if settings.patience is None or not pool.draft.tokens.finish or len(ended) < 2 * len(running):
        return {}
    limit = max(settings.patience * statistics.median(ended), 2 * max(ended), SHORTEST_STRAGGLER)
    return {c.index: STRAGGLER for c in running if len(c.tokens) > limit}


def _is_clean(candidate: Candidate) -> bool:
    return min(candidate.findings.terms.values(), default=0) >= 0

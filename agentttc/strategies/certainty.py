"""Self-Certainty: prefer the reply whose distributions are furthest from uniform."""

from typing import Literal

from pydantic import NonNegativeFloat

from agentttc.engines.base import Readout
from agentttc.pool import Candidate, Pool
from agentttc.probes.signals import LOGIT_SIGNALS, SELF_CERTAINTY
from agentttc.strategies.scored import Scored
from agentttc.strategies.vote import answer_of, tally


class SelfCertainty(Scored):
    name: Literal["self-certainty"] = "self-certainty"
    borda: NonNegativeFloat | None = None
    """Rank r of n gives its action (n - r) ** borda votes. None takes the best score."""
    with_confidence: bool = False
    """Log each token's confidence too, so that other strategies can replay the pool."""

    @property
    def readout(self) -> Readout:
        signals = LOGIT_SIGNALS if self.with_confidence else frozenset({SELF_CERTAINTY})
        return Readout(self.top_k, signals)

    def score(self, pool: Pool, candidate: Candidate) -> bool:
        if (segment := pool.segment(candidate)) is None:
            return False
        certainty = candidate.signal(SELF_CERTAINTY, segment.length)
        candidate.score = float(certainty.mean()) if len(certainty) else None
        return True

    @property
    def decodes_whole(self) -> bool:
        return super().decodes_whole or self.borda is not None

    def rank(self, pool: Pool) -> list[Candidate]:
        ranked = super().rank(pool)
        if self.borda is None:
            return ranked
        votes = [(len(ranked) - place) ** self.borda for place in range(len(ranked))]
        totals = tally(zip(map(answer_of, ranked), votes, strict=True))
        return sorted(ranked, key=lambda c: -totals[answer_of(c)])

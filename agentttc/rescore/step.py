"""One step of a selector on recorded replies, by the real search, waves and score."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from agentttc.config import TTCConfig
from agentttc.engines.base import CONFIDENCE
from agentttc.evidence.score import finalists_of
from agentttc.pool import Candidate, Pool
from agentttc.probes.signals import ProbeReading
from agentttc.rescore.engine import BOUNDARY, NotInLogError
from agentttc.rescore.recording import Recording, Rulings
from agentttc.rescore.review import KnownEvidence, RecordedReview
from agentttc.rescore.whole import WholeEngine, WholeReply
from agentttc.step.replicas import Replica
from agentttc.step.search import Search, append
from agentttc.step.waves import Waves
from agentttc.strategies import Strategy
from agentttc.strategies.trained import Trained

_FORKS_REPEAT = "a fork could only repeat its parent's reply, so any gain from forking is missed"
_NO_CONFIDENCE = "no confidence was recorded, so edits were ranked by evidence alone"


@dataclass(frozen=True)
class ReplayedStep:
    """Candidates are named by their places in the recorded pool."""

    draft: int
    winner: int
    tokens: int
    sampled: int = 1
    # Why it was settled short of n, if it was.
    stopped: str | None = None
    # Those that the score ranked, in the order that settles a tie, each with its weighted terms.
    contenders: Sequence[tuple[int, dict[str, float]]] = ()
    caveats: Sequence[str] = ()


@dataclass(frozen=True)
class Replayer:
    """One selector on one pool."""

    recording: Recording
    config: TTCConfig
    replies: Sequence[WholeReply]
    rulings: Rulings
    evidence: KnownEvidence
    caveats: list[str]

    @classmethod
    async def of(
        cls, recording: Recording, config: TTCConfig, signals: Sequence[ProbeReading] | None
    ) -> Self:
        """Raises NotInLogError if the strategy reads a signal that the replies lack."""
        strategy, replies, caveats = config.strategy, recording.replies, []
        evidence = await recording.evidence_for(config)
        if absent := ", ".join(evidence.absent):
            caveats.append(f"this evidence was not recorded, and so did not count: {absent}")
        if signals is not None:
            replies = list(map(WholeReply.of, recording.record.candidates, signals))
        elif config.n > 1 and strategy.reads_signals:
            caveats += _check_signals(strategy, recording, has_evidence=bool(evidence.kinds))
        return cls(recording, config, replies, recording.rulings(config), evidence, caveats)

    async def step(self, order: Sequence[int], seed: int) -> ReplayedStep:
        """The first reply is the draft, and the others are sampled in their order."""
        config, strategy, kinds = self.config, self.config.strategy, self.evidence.kinds
        replies = [self.replies[place] for place in order[: config.n]]
        n, draft, first = len(replies), replies[0], Candidate(0)
        if n == 1 or not self.rulings.check_draft(first, draft):
            return ReplayedStep(order[0], order[0], len(draft.ids))
        append(first, draft.stretch(0, len(draft.ids)), BOUNDARY)
        pool = Pool.around(first, 1, config.scope, seed, config.evidence.finalists if kinds else 1)
        engine = WholeEngine(replies, pool)
        replica = Replica(engine, asyncio.Semaphore(config.limits.in_flight))

        def place_of(candidate: Candidate) -> int:
            return engine.reply_of(candidate).record.index

        async def check(sibling: Candidate) -> None:
            await self.rulings.check_sibling(sibling, engine.reply_of(sibling), draft, search)

        context = self.recording.context()
        review = RecordedReview(context, self.evidence, config.evidence.weights, place_of)
        waves = None
        if config.waves and kinds and strategy.can_search_in_waves:
            waves = Waves(config.waves, n, review, replica)
        else:
            pool.grow_to(n)
            review.prepare()
        search = Search(pool, BOUNDARY, config, check)
        search.end_draft(first, 0)
        await search.run(replica, {}, waves.run if waves else None)
        ranked, scored = strategy.rank(pool), []
        if finalists := finalists_of(pool, ranked) or list(review.finalists):
            ranked = scored = await review.rank(finalists, strategy.is_informative(pool))
        advice = sum(self.recording.advice.get(kind, 0) for kind in review.started)
        return ReplayedStep(
            draft=order[0],
            winner=place_of(next(iter(ranked), first)),
            tokens=sum(c.decoded for c in pool.candidates) + advice,
            sampled=sum(bool(c.decoded or c.tokens.finish) for c in pool.candidates),
            stopped=waves.stopped if waves else None,
            contenders=[(place_of(c), c.findings.terms) for c in pool.candidates if c in scored],
            caveats=self.caveats + [_FORKS_REPEAT] * (len(pool.candidates) > n),
        )


def _check_signals(strategy: Strategy, recording: Recording, has_evidence: bool) -> list[str]:
    """Returns the caveats of a strategy that can make do with the recorded signals."""
    if isinstance(strategy, Trained):
        raise NotInLogError(f"the {strategy.setting}'s signals; give --url, or --model")
    for name in sorted(strategy.needs.signals):
        if not any(np.isfinite(reply.signals.get(name, [])).any() for reply in recording.replies):
            if name == CONFIDENCE and has_evidence:
                return [_NO_CONFIDENCE]
            raise NotInLogError(f"the signal {name}")
    wanted = strategy.top_k
    if (recorded := recording.record.settings.get("strategy", {}).get("top_k", wanted)) == wanted:
        return []
    if "top_k" in strategy.model_fields_set:
        raise NotInLogError(f"confidence over the top {wanted}; it has the top {recorded}")
    return [f"confidence was over the top {recorded}, as recorded, and not the top {wanted}"]

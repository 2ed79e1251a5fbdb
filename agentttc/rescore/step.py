"""One step of a selector on recorded replies, by the real search, waves and score."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, field

from agentttc.config import TTCConfig
from agentttc.evidence.score import finalists_of
from agentttc.pool import Candidate, Pool
from agentttc.rescore.engine import BOUNDARY
from agentttc.rescore.recording import Recording, Rulings
from agentttc.rescore.review import KnownEvidence, RecordedReview
from agentttc.rescore.whole import WholeEngine, WholeReply
from agentttc.step.replicas import Replica
from agentttc.step.search import Search, append
from agentttc.step.waves import Waves


@dataclass(frozen=True)
class ReplayedStep:
    """Candidates are named by their places in the recorded pool."""

    draft: int
    winner: int
    tokens: int
    sampled: int = 1
    # Why it was settled short of n, if it was.
    stopped: str | None = None
    forks: int = 0
    # Those that the score ranked, in the order that settles a tie, each with its weighted terms.
    contenders: list[tuple[int, dict[str, float]]] = field(default_factory=list)


@dataclass(frozen=True)
class Replayer:
    """One selector on one pool."""

    recording: Recording
    config: TTCConfig
    rulings: Rulings
    evidence: KnownEvidence

    async def step(self, replies: Sequence[WholeReply], seed: int) -> ReplayedStep:
        """The first reply is the draft, and the others are sampled in their order."""
        config, strategy, kinds = self.config, self.config.strategy, self.evidence.kinds
        n, draft, first = min(config.n, len(replies)), replies[0], Candidate(0)
        if n == 1 or not self.rulings.check_draft(first, draft):
            return ReplayedStep(draft.record.index, draft.record.index, len(draft.ids))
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
        advice = self.recording.advice_tokens * review.asked_the_model
        return ReplayedStep(
            draft=draft.record.index,
            winner=place_of(next(iter(ranked), first)),
            tokens=sum(c.decoded for c in pool.candidates) + advice,
            sampled=sum(bool(c.decoded or c.tokens.finish) for c in pool.candidates),
            stopped=waves.stopped if waves else None,
            forks=len(pool.candidates[n:]),
            contenders=[(place_of(c), c.findings.terms) for c in pool.candidates if c in scored],
        )

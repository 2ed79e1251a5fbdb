"""One step's fan-out: it starts the search, has the finalists reviewed, and gives one result."""

import asyncio
import logging
import random
import time
from collections.abc import Sequence
from dataclasses import dataclass

from agentttc.actions import Action, History
from agentttc.actions.reasoning import Boundary, boundary_of
from agentttc.config import TTCConfig
from agentttc.engines.base import ChatRequest, Draft
from agentttc.errors import describe
from agentttc.evidence.advisor import Advisor, Seat
from agentttc.evidence.context import StepContext
from agentttc.evidence.review import Review
from agentttc.evidence.sandbox import Workspace
from agentttc.evidence.score import finalists_of
from agentttc.findings import EvidenceReport
from agentttc.log.records import MoveRecord
from agentttc.pool import Candidate, Pool, scope_for
from agentttc.step.fitting import check_can_rank, for_siblings, learn_default_sampling
from agentttc.step.replicas import Replica
from agentttc.step.rules import WinnerRules
from agentttc.step.search import Cut, Observer, Search, append
from agentttc.step.waves import Waves
from agentttc.trigger import Trigger

logger = logging.getLogger(__name__)

# The draft is assessed again when it has grown by this much, which keeps the total cost linear.
_GROWTH_BETWEEN_LOOKS = 1.25


@dataclass(frozen=True)
class FanoutResult:
    pool: Pool
    # None if the siblings started early, and the draft then turned out to be no edit.
    winner: Candidate | None
    # Why the draft stands, if something went wrong.
    failure: str | None
    cut: Cut | None
    # Why no more candidates were sampled, if the step was settled short of n.
    stopped: str | None
    moves: list[MoveRecord]
    finalists: Sequence[Candidate]
    reports: list[EvidenceReport]
    # Tokens decoded for no candidate of the pool: written checks, the judge, a false start.
    other_tokens: int
    started_at: float
    controller_seconds: float
    evidence_seconds: float


class Fanout:
    def __init__(
        self,
        replica: Replica,
        request: ChatRequest,
        history: History,
        trigger: Trigger,
        config: TTCConfig,
        workspace: Workspace,
        advisor_seat: Seat,
        observer: Observer | None = None,
    ) -> None:
        self._replica, self._history, self._trigger = replica, history, trigger
        self._config, self._observer = config, observer
        self._request = for_siblings(request, replica.engine, config)
        self._rules = WinnerRules(history, trigger, config)
        self._advisor = Advisor(advisor_seat, self._request)
        evidence = config.evidence
        self._kinds = evidence.kinds(has_sandbox=workspace.sandbox is not None)
        step = StepContext(
            history,
            self._rules.edits,
            workspace,
            self._advisor,
            evidence.timeout,
            evidence.deadline,
        )
        self._review = Review(step, self._kinds, evidence.weights)
        self._waves: Waves | None = None
        if config.waves and self._kinds and config.strategy.can_search_in_waves:
            self._waves = Waves(config.waves, config.n, self._review, replica)
        self._search: Search | None = None
        self._task: asyncio.Task[None] | None = None
        self._winner: Candidate | None = None
        self._failure: str | None = None
        self._started_at = self._next_look = 0.0
        self._wasted_tokens = 0

    def watch(self, draft: Draft) -> None:
        """Start the siblings as soon as a streaming draft is known to be critical."""
        try:
            if not self._search and self._is_foreseen(draft):
                first, boundary = self._first_candidate(draft)
                if first.reasoning_end is not None:  # That settles the pool's scope.
                    self._start(first, boundary)
        except Exception as error:  # An early start is only a saving, and must not cost the draft.
            logger.debug("cannot read the draft so far: %r", error)

    async def finish(self, draft: Draft, actions: list[Action], seconds: float) -> None:
        """Choose the winner, given the critical draft and the time that it took."""
        check_can_rank(self._replica.engine, self._config, has_evidence=bool(self._kinds))
        first, boundary = self._first_candidate(draft)
        first.message, first.actions = draft.message, actions
        self._rules.check_draft(first)
        search = await self._search_for(first, boundary)
        search.end_draft(first, seconds)
        try:
            assert self._task
            await self._task
            self._winner = next(iter(await self._rank(search.pool)), first)
        except Exception as error:  # Whatever went wrong, the agent can still have the draft.
            self._failure, self._winner = describe(error), first
        learn_default_sampling(self._request, self._replica.engine, search.pool)
        siblings = search.pool.candidates[1:]
        if (
            not self._failure
            and siblings
            and all(sibling.state == "failed" for sibling in siblings)
        ):
            self._failure = f"every sibling failed: {siblings[0].note}"
        if self._failure:
            logger.warning("the search failed, so the draft stands: %s", self._failure)
        elif search.cut:
            logger.warning("ttc.limits.%s cut the search short; the best so far wins", search.cut)

    async def close(self) -> FanoutResult | None:
        """Abort whatever still runs. None if no sibling was ever started."""
        if not (search := self._search):
            return None
        await self._stop_search()
        await self._review.close()
        return FanoutResult(
            pool=search.pool,
            winner=self._winner,
            failure=self._failure,
            cut=search.cut,
            stopped=self._waves.stopped if self._waves else None,
            moves=search.moves.records,
            finalists=self._review.finalists,
            reports=self._review.reports,
            other_tokens=self._advisor.decoded.total() + self._wasted_tokens,
            started_at=self._started_at,
            controller_seconds=search.controller_seconds,
            evidence_seconds=self._review.seconds,
        )

    def _is_foreseen(self, draft: Draft) -> bool:
        actions = self._history.placed(self._history.format.parse_partial(draft.message))
        if not actions or (size := sum(len(action.key) for action in actions)) < self._next_look:
            return False
        self._next_look = size * _GROWTH_BETWEEN_LOOKS
        return self._trigger.foresee(actions, self._history)

    def _first_candidate(self, draft: Draft) -> tuple[Candidate, Boundary]:
        tokens, openers = draft.tokens(), self._history.format.openers(draft.message)
        boundary = boundary_of(tokens.pieces, draft.message, openers)
        first = Candidate(0)
        append(first, tokens, boundary)
        return first, boundary

    async def _search_for(self, first: Candidate, boundary: Boundary) -> Search:
        """The early one, unless the draft's stream broke and its retry is scored otherwise."""
        if early := self._search:
            if early.pool.scope == scope_for(self._config.scope, first):
                return early
            await self._stop_search()
            self._wasted_tokens = sum(candidate.decoded for candidate in early.pool.candidates)
        return self._start(first, boundary)

    def _start(self, first: Candidate, boundary: Boundary) -> Search:
        request, config = self._request, self._config
        # A seeded request repeats its pools, yet each of its steps gets other seeds.
        seed = request.get("seed")
        source = None if seed is None else f"{seed}/{len(request['messages'])}"
        finalists = config.evidence.finalists if self._kinds else 1
        size = 1 if self._waves else config.n
        pool = Pool.around(
            first,
            size,
            config.scope,
            random.Random(source).getrandbits(31),
            finalists,
        )

        async def check(sibling: Candidate) -> None:
            await self._rules.check_sibling(sibling, search)

        self._started_at = self._started_at or time.monotonic()
        if not self._waves:
            self._review.prepare()
        search = self._search = Search(pool, boundary, config, check, self._observer)
        self._task = asyncio.create_task(
            search.run(self._replica, request, self._waves.run if self._waves else None)
        )
        return search

    async def _stop_search(self) -> None:
        assert self._task
        self._task.cancel()
        await asyncio.gather(self._task, return_exceptions=True)

    async def _rank(self, pool: Pool) -> list[Candidate]:
        strategy = self._config.strategy
        ranked = strategy.rank(pool)
        if not (finalists := finalists_of(pool, ranked) or list(self._review.finalists)):
            return ranked
        return await self._review.rank(finalists, strategy.is_informative(pool))

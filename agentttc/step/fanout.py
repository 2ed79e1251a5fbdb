"""One step's fan-out: its pool, the rules that a winner must meet, and the search's lifetime."""

import asyncio
import logging
import random
import time

from agentttc.actions import Action, ActionFormat, History
from agentttc.actions.reasoning import Boundary, boundary_of
from agentttc.config import TTCConfig
from agentttc.engines.base import ChatRequest, Draft
from agentttc.errors import describe
from agentttc.evidence.base import StepContext
from agentttc.evidence.ranking import by_evidence, finalists_of
from agentttc.evidence.review import review
from agentttc.evidence.sandbox import Workspace
from agentttc.evidence.static import flaw_in
from agentttc.findings import EvidenceReport
from agentttc.pool import Candidate, Pool, scope_for
from agentttc.step.replicas import Replica
from agentttc.step.search import Observer, Search, append
from agentttc.trigger import DEFAULT_TRIGGER, Edits, Trigger
from agentttc.trigger.keywords import kind_of

logger = logging.getLogger(__name__)

# The draft is judged again when it has grown by this much, which keeps the total cost linear.
_GROWTH_BETWEEN_LOOKS = 1.25


class Fanout:
    def __init__(
        self,
        replica: Replica,
        request: ChatRequest,
        format: ActionFormat,
        trigger: Trigger,
        config: TTCConfig,
        workspace: Workspace,
        observer: Observer | None = None,
    ) -> None:
        self.history = History(request["messages"], format)
        self.search: Search | None = None
        self.started_at: float | None = None
        self.failure: str | None = None
        self.case: StepContext | None = None
        self.gatherings: list[EvidenceReport] = []
        self._replica = replica
        self._request = request
        self._format = format
        self._trigger = trigger
        # Evidence reads actions with this parser, whichever trigger judges them.
        self._edits = trigger if isinstance(trigger, Edits) else DEFAULT_TRIGGER
        self._config = config
        self._workspace = workspace
        self._observer = observer
        self._task: asyncio.Task[None] | None = None
        self._next_look = 0.0

    def watch(self, draft: Draft) -> None:
        """Start the siblings as soon as a streaming draft is known to be critical."""
        if self.search or not (actions := self._format.parse_partial(draft.message)):
            return
        if (size := sum(len(action.key) for action in actions)) < self._next_look:
            return
        self._next_look = size * _GROWTH_BETWEEN_LOOKS
        if self._trigger.foresee(actions, self.history):
            first, boundary = self._first_candidate(draft)
            if first.reasoning_end is not None:  # That settles the pool's scope.
                self._start(first, boundary)

    async def finish(self, draft: Draft, actions: list[Action], seconds: float) -> Candidate:
        """The winner, given the critical draft and the time that it took. It may be the draft."""
        first, boundary = self._first_candidate(draft)
        first.message, first.actions = draft.message, actions
        _settle(first, self._flaw_in(first))
        search = self.search or self._start(first, boundary)
        search.end_draft(first, seconds)
        try:
            assert self._task
            await self._task
            winner = next(iter(await self._rank(search.pool)), first)
        except Exception as error:  # Whatever went wrong, the agent can still have the draft.
            self.failure, winner = describe(error), first
        siblings = search.pool.candidates[1:]
        if not self.failure and all(sibling.state == "failed" for sibling in siblings):
            self.failure = f"every sibling failed: {siblings[0].note}"
        if self.failure:
            logger.warning("the search failed, so the draft stands: %s", self.failure)
        elif search.cut:
            logger.warning("ttc.limits.%s cut the search short; the best so far wins", search.cut)
        return winner

    async def abort(self) -> None:
        if self._task:
            self._task.cancel()
            await asyncio.gather(self._task, return_exceptions=True)

    async def _rank(self, pool: Pool) -> list[Candidate]:
        ranked = self._config.strategy.rank(pool)
        if not (finalists := finalists_of(pool, ranked)):
            return ranked
        self.case = StepContext(
            finalists,
            self._config.evidence,
            self._request,
            self.history,
            self._edits,
            self._replica.engine,
            self._workspace,
        )
        self.gatherings = await review(self.case)
        return by_evidence(finalists)

    def _first_candidate(self, draft: Draft) -> tuple[Candidate, Boundary]:
        tokens = draft.tokens()
        boundary = boundary_of(tokens.pieces, draft.message, self._format.openers(draft.message))
        first = Candidate(0)
        append(first, tokens, boundary)
        return first, boundary

    def _start(self, first: Candidate, boundary: Boundary) -> Search:
        request, config = self._request, self._config
        if request.get("temperature") == 0:
            request = request | {"temperature": config.temperature}
        # A seeded request repeats its pools, yet each of its steps gets other seeds.
        source = (
            None if (seed := request.get("seed")) is None else f"{seed}/{len(request['messages'])}"
        )
        siblings = [Candidate(index) for index in range(1, config.n)]
        pool = Pool(
            [first, *siblings],
            scope_for(config.scope, first),
            random.Random(source).getrandbits(31),
            config.evidence.finalists_needed,
        )
        self.search = Search(pool, boundary, config, self._check, self._observer)
        self.started_at = time.monotonic()
        self._task = asyncio.create_task(self.search.run(self._replica, request))
        return self.search

    async def _check(self, candidate: Candidate) -> None:
        candidate.actions = self._format.parse(candidate.message or {})
        _settle(candidate, await self._objection_to(candidate) or self._flaw_in(candidate))

    def _flaw_in(self, candidate: Candidate) -> str | None:
        flaw = self._config.evidence.static and flaw_in(
            candidate.actions, self._edits, self.history
        )
        return f"static check: {flaw}" if flaw else None

    async def _objection_to(self, candidate: Candidate) -> str | None:
        if self._config.filter == "same-kind" and candidate.actions:
            assert self.search
            await self.search.draft_ended.wait()
            same = kind_of(candidate.actions) == kind_of(self.search.pool.draft.actions)
            return None if same else "not of the draft's kind"
        if candidate.tokens.finish != "stop":
            return "cut off at the length limit"
        if not candidate.actions:
            return "does not parse as an action"
        verdict = self._trigger.assess(candidate.actions, self.history)
        return None if verdict.critical else f"not an edit: {verdict.reason}"


def _settle(candidate: Candidate, objection: str | None) -> None:
    candidate.state, candidate.note = ("rejected", objection) if objection else ("passed", "")

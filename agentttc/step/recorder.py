"""Collects what happens in a step, and turns it into the step's record."""

import asyncio
import time
import uuid
from dataclasses import asdict

from agentttc.config import TTCConfig
from agentttc.engines.base import ChatRequest, Draft
from agentttc.errors import describe
from agentttc.log.records import (
    CandidateRecord,
    Fate,
    Outcome,
    PoolRecord,
    StepRecord,
    StepSeconds,
    TokenCounts,
    TriggerRecord,
)
from agentttc.pool import Candidate, Pool
from agentttc.step.fanout import Fanout
from agentttc.step.search import Search
from agentttc.strategies.scored import OUTRANKED
from agentttc.trigger import Verdict

_SETTINGS = {"n", "strategy", "trigger", "evidence", "scope", "filter", "temperature", "limits"}


class Recorder:
    def __init__(
        self,
        episode: str,
        model: str,
        engine: str,
        request: ChatRequest,
        config: TTCConfig,
        fanout: Fanout,
    ) -> None:
        self.parsed = False
        self.verdict: Verdict | None = None
        self.winner: Candidate | None = None
        self.error: BaseException | None = None
        self._episode, self._model, self._engine = episode, model, engine
        self._step = sum(message.get("role") == "assistant" for message in request["messages"])
        self._config = config
        self._fanout = fanout
        self._draft: Draft | None = None
        self._time, self._started = time.time(), time.monotonic()
        self._drafted: float | None = None

    def drafted(self, draft: Draft) -> None:
        self._draft, self._drafted = draft, time.monotonic()

    @property
    def draft_seconds(self) -> float:
        return (self._drafted or time.monotonic()) - self._started

    def record(self) -> StepRecord:
        search = self._fanout.search
        return StepRecord(
            id=uuid.uuid4().hex,
            episode=self._episode,
            step=self._step,
            time=self._time,
            model=self._model,
            engine=self._engine,
            outcome=self._outcome(),
            error=describe(self.error) if self.error else self._fanout.failure,
            trigger=TriggerRecord(**asdict(self.verdict)) if self.verdict else None,
            tokens=self._tokens(),
            seconds=self._seconds(),
            pool=self._pool(search) if search else None,
        )

    def _outcome(self) -> Outcome:
        if self.error:
            return "cancelled" if isinstance(self.error, asyncio.CancelledError) else "error"
        if self.winner:
            return "fallback" if self._fanout.failure else "selected"
        if not self.parsed:
            return "unparsable"
        return "draft" if self.verdict and self.verdict.critical else "routine"

    def _tokens(self) -> TokenCounts:
        usage = self._draft.response["usage"] if self._draft else {}
        draft = usage.get("completion_tokens") or (len(self._draft.tokens()) if self._draft else 0)
        siblings = self._fanout.search.pool.candidates[1:] if self._fanout.search else []
        judged = self._fanout.case.decoded if self._fanout.case else 0
        return TokenCounts(
            prompt=usage.get("prompt_tokens", 0),
            draft=draft,
            reply=len(self.winner.tokens) if self.winner and self.winner.index else draft,
            decoded=draft + judged + sum(len(c.tokens) - c.inherited for c in siblings),
            recomputed=sum(c.tokens.prefilled for c in siblings),
        )

    def _seconds(self) -> StepSeconds:
        draft = self.draft_seconds
        seconds = StepSeconds(total=time.monotonic() - self._started, draft=draft)
        if fanned_out := self._fanout.started_at:
            seconds.fanout = seconds.total - draft
            seconds.head_start = max(0.0, self._started + draft - fanned_out)
        if search := self._fanout.search:
            seconds.controller = search.controller_seconds
        seconds.evidence = sum(gathering.seconds for gathering in self._fanout.gatherings)
        return seconds

    def _pool(self, search: Search) -> PoolRecord:
        pool = search.pool
        return PoolRecord(
            settings=self._config.model_dump(mode="json", include=_SETTINGS),
            scope=pool.scope,
            seed=pool.seed,
            winner=self.winner.index if self.winner else None,
            why=self._why(search),
            cut=search.cut,
            candidates=[self._candidate(pool, candidate) for candidate in pool.candidates],
            moves=search.moves.records,
            evidence=self._fanout.gatherings,
        )

    def _why(self, search: Search) -> str:
        if not self.winner:
            return "the siblings were aborted: the step did not end as an edit"
        if self._fanout.failure:
            return "the search failed, so the draft stands"
        why = self._merits(self.winner, search.pool)
        if lacking := [each.kind for each in self._fanout.gatherings if not each.available]:
            why += f"; unavailable: {', '.join(lacking)}"
        return why + (f"; limits.{search.cut} cut the search short" if search.cut else "")

    def _merits(self, winner: Candidate, pool: Pool) -> str:
        if winner.state != "passed" or winner.findings.objection:
            if winner.index:
                return "no candidate passed, but this one left a sound edit behind"
            return "no candidate passed, so the draft stands"
        why = f"{self._config.strategy.name} ranked it first of those that passed"
        if found := winner.findings.summary():
            why = f"evidence ranked it first ({', '.join(found)})"
        if (score := winner.score) is not None:
            scores = [c.score for c in pool.candidates if c.score is not None]
            place = 1 + sum(other > score for other in scores)
            why += f": its score, {score:.4g}, is number {place} of {len(scores)}"
        return why

    def _candidate(self, pool: Pool, candidate: Candidate) -> CandidateRecord:
        segment = pool.segment(candidate)
        case, objection = self._fanout.case, candidate.findings.objection
        note = f"dry run: {objection}" if objection else candidate.note
        return CandidateRecord(
            index=candidate.index,
            fate=self._fate(candidate),
            note="" if note == OUTRANKED else note,
            score=candidate.score,
            scope=segment.scope if segment else None,
            scored_tokens=segment.length if segment else None,
            reasoning_end=candidate.reasoning_end,
            finish=candidate.tokens.finish,
            parent=candidate.parent,
            inherited=candidate.inherited,
            token_ids=candidate.tokens.ids,
            pieces=candidate.tokens.pieces,
            signals=candidate.tokens.signals,
            message=candidate.message,
            actions=[(tool, dict(arguments)) for tool, arguments in candidate.actions],
            evidence=candidate.findings if case and candidate in case.finalists else None,
        )

    def _fate(self, candidate: Candidate) -> Fate:
        if candidate is self.winner:
            return "won"
        if candidate.findings.objection:
            return "rejected"
        if candidate.state == "passed" or candidate.note == OUTRANKED:
            return "outranked"
        return "unfinished" if candidate.state == "open" else candidate.state

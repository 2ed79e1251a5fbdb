"""Collects what happens in a step, and turns it into the step's record."""

import asyncio
import logging
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager

from agentttc.actions import Action
from agentttc.config import TTCConfig
from agentttc.engines.base import ChatRequest, Draft
from agentttc.errors import describe
from agentttc.evidence.score import explain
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
from agentttc.pool import Candidate
from agentttc.secrets import redact
from agentttc.step.fanout import FanoutResult
from agentttc.step.fitting import NothingToRankByError
from agentttc.strategies.scored import OUTRANKED
from agentttc.trigger import Verdict

logger = logging.getLogger(__name__)

_SETTINGS = {
    "n",
    "strategy",
    "trigger",
    "evidence",
    "waves",
    "scope",
    "filter",
    "temperature",
    "limits",
}


class Recorder:
    def __init__(
        self, episode: str, model: str, engine: str, request: ChatRequest, config: TTCConfig
    ) -> None:
        self.actions: list[Action] = []  # The draft's.
        self.parsed = False
        self.verdict: Verdict | None = None
        self.error: BaseException | None = None
        self._episode, self._model, self._engine = episode, model, engine
        self._step = sum(message.get("role") == "assistant" for message in request["messages"])
        self._config = config
        self._draft: Draft | None = None
        self._time, self._started = time.time(), time.monotonic()
        self._drafted: float | None = None
        self._failure: str | None = None

    def drafted(self, draft: Draft) -> None:
        self._draft, self._drafted = draft, time.monotonic()

    @property
    def draft_seconds(self) -> float:
        return (self._drafted or time.monotonic()) - self._started

    @contextmanager
    def keeping_the_draft(self) -> Iterator[None]:
        """Once there is a draft, a fault of ours is recorded, and the agent gets the draft."""
        try:
            yield
        except NothingToRankByError:
            raise
        except Exception as error:
            self._failure = describe(error)
            logger.warning("the step failed, so the draft stands: %s", self._failure)

    def record(self, fanout: FanoutResult | None) -> StepRecord:
        failure = self._failure or (fanout.failure if fanout else None)
        record = StepRecord(
            id=uuid.uuid4().hex,
            episode=self._episode,
            step=self._step,
            time=self._time,
            model=self._model,
            engine=self._engine,
            outcome=self._outcome(fanout, failure),
            error=describe(self.error) if self.error else failure,
            trigger=TriggerRecord(**vars(self.verdict)) if self.verdict else None,
            tokens=self._tokens(fanout),
            seconds=self._seconds(fanout),
        )
        try:
            record.pool = self._pool(fanout) if fanout else None
            given = fanout.winner.actions if fanout and fanout.winner else self.actions
            record.action = "" if self.error else "\n\n".join(map(str, given))
        except Exception as error:  # Another package's strategy may have left anything in it.
            logger.warning("the pool could not be recorded: %s", describe(error))
        return record

    def _outcome(self, fanout: FanoutResult | None, failure: str | None) -> Outcome:
        if self.error:
            return "cancelled" if isinstance(self.error, asyncio.CancelledError) else "error"
        if failure:
            return "fallback"
        if fanout and fanout.winner and (self.parsed or fanout.winner.index):
            return "selected"
        if not self.parsed:
            return "unparsable"
        return "draft" if self.verdict and self.verdict.critical else "routine"

    def _tokens(self, fanout: FanoutResult | None) -> TokenCounts:
        usage = self._draft.response["usage"] if self._draft else {}
        draft = usage.get("completion_tokens") or (len(self._draft.tokens()) if self._draft else 0)
        prompt = usage.get("prompt_tokens", 0)
        tokens = TokenCounts(prompt=prompt, draft=draft, reply=draft, decoded=draft)
        if fanout:
            siblings = fanout.pool.candidates[1:]
            if fanout.winner and fanout.winner.index:
                tokens.reply = len(fanout.winner.tokens)
            tokens.decoded += fanout.other_tokens + sum(c.decoded for c in siblings)
            tokens.recomputed = sum(c.tokens.prefilled for c in siblings)
        return tokens

    def _seconds(self, fanout: FanoutResult | None) -> StepSeconds:
        draft = self.draft_seconds
        seconds = StepSeconds(total=time.monotonic() - self._started, draft=draft)
        if fanout:
            seconds.fanout = seconds.total - draft
            seconds.head_start = max(0.0, self._started + draft - fanout.started_at)
            seconds.controller = fanout.controller_seconds
            seconds.evidence = fanout.evidence_seconds
        return seconds

    def _pool(self, fanout: FanoutResult) -> PoolRecord:
        pool = fanout.pool
        return PoolRecord(
            settings=redact(self._config.model_dump(mode="json", include=_SETTINGS)),
            scope=pool.scope,
            seed=pool.seed,
            winner=fanout.winner.index if fanout.winner else None,
            why=self._why(fanout),
            cut=fanout.cut,
            stopped=fanout.stopped,
            candidates=[_candidate(fanout, candidate) for candidate in pool.candidates],
            moves=fanout.moves,
            evidence=fanout.reports,
        )

    def _why(self, fanout: FanoutResult) -> str:
        if not fanout.winner:
            return "the siblings were aborted: the step did not end as an edit"
        if fanout.failure:
            return "the search failed, so the draft stands"
        why = self._merits(fanout.winner, fanout)
        if lacking := [report.kind for report in fanout.reports if not report.available]:
            why += f"; unavailable: {', '.join(lacking)}"
        if fanout.stopped:
            why += (
                f"; stopped at {len(fanout.pool.candidates)} of {self._config.n}: {fanout.stopped}"
            )
        return why + (f"; limits.{fanout.cut} cut the search short" if fanout.cut else "")

    def _merits(self, winner: Candidate, fanout: FanoutResult) -> str:
        if winner.state != "passed" or winner.findings.objection:
            return "no candidate passed, so the draft stands"
        if winner.findings.total is not None:
            return explain(winner, fanout.finalists)
        why = f"{self._config.strategy.name} ranked it first of those that passed"
        if (score := winner.score) is not None:
            scores = [c.score for c in fanout.pool.candidates if c.score is not None]
            place = 1 + sum(other > score for other in scores)
            why += f": its score, {score:.4g}, is number {place} of {len(scores)}"
        return why


def _candidate(fanout: FanoutResult, candidate: Candidate) -> CandidateRecord:
    segment = fanout.pool.segment(candidate)
    note = candidate.findings.objection or candidate.note
    return CandidateRecord(
        index=candidate.index,
        fate="won" if candidate is fanout.winner else _fate(candidate),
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
        evidence=candidate.findings if candidate in fanout.finalists else None,
    )


def _fate(loser: Candidate) -> Fate:
    if loser.findings.objection:
        return "rejected"
    if loser.state == "passed" or loser.note == OUTRANKED:
        return "outranked"
    return "unfinished" if loser.state == "open" else loser.state

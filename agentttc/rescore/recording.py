"""What a selector may know of a labelled pool, which is all but the labels. Worked out once."""

from collections.abc import Sequence
from functools import cached_property

from agentttc.actions import Action, ActionFormat, History, TextBlock, ToolCalls
from agentttc.config import TTCConfig
from agentttc.engines.base import Tokens
from agentttc.evidence.advisor import Advisor
from agentttc.evidence.base import Evidence
from agentttc.evidence.context import StepContext
from agentttc.evidence.review import Review
from agentttc.evidence.sandbox import Workspace
from agentttc.evidence.settings import EvidenceSettings
from agentttc.findings import DryRun, Findings
from agentttc.labelled.records import LabelledPool
from agentttc.pool import Candidate
from agentttc.rescore.review import FROM_TEXT, KnownEvidence, has_failing_check
from agentttc.rescore.whole import WholeReply, draft_of
from agentttc.step.reading import read_draft
from agentttc.step.rules import STATIC_CHECK, WinnerRules
from agentttc.step.search import Search
from agentttc.trigger import DEFAULT_TRIGGER


class Recording:
    def __init__(self, labelled: LabelledPool) -> None:
        self.record, self.model = labelled.pool, labelled.model
        self.replies = [WholeReply.of(candidate) for candidate in self.record.candidates]
        # Plain rows may hold token ids alone.
        self.has_text = any(candidate.message for candidate in self.record.candidates)
        siblings = sum(len(reply.ids) for reply in self.replies[1:])
        draft = labelled.tokens.draft or len(self.replies[0].ids)
        # By kind, what the model was asked for. Checks may be written after their report is.
        self.advice = {report.kind: report.tokens for report in self.record.evidence}
        rest = labelled.tokens.decoded - draft - siblings - sum(self.advice.values())
        self.advice["written"] = self.advice.get("written", 0) + max(0, rest)
        self.history = History(labelled.request.get("messages") or [], _format_of(labelled))
        self._rulings: dict[object, Rulings] = {}
        self._from_text: dict[int, Findings] | None = None

    def rulings(self, config: TTCConfig) -> "Rulings":
        key = (repr(config.trigger), config.filter, config.evidence.static)
        if key not in self._rulings:
            self._rulings[key] = Rulings(self, config)
        return self._rulings[key]

    def context(self) -> StepContext:
        """One that can run nothing, and ask nobody."""
        advisor, patience = Advisor(None, {}), _VOTE_ALONE.deadline
        return StepContext(self.history, DEFAULT_TRIGGER, Workspace(), advisor, patience, patience)

    async def evidence_for(self, config: TTCConfig) -> KnownEvidence:
        """`auto` has a sandbox if the pool had one."""
        could_run = {report.kind: report.available for report in self.record.evidence}
        may_run = config.sandbox.name != "none"
        kinds = config.evidence.kinds(may_run and "dry_run" in could_run) if self.has_text else []
        usable = (kind for kind in kinds if may_run or not kind.needs_sandbox)
        findings = {kind.name: self._recorded for kind in usable if could_run.get(kind.name)}
        if "dry_run" not in findings:
            for kind in (kind for kind in kinds if kind.name in FROM_TEXT):
                findings[kind.name] = await self._worked_out()
        wanted = (k for k in config.evidence.kinds(may_run) if may_run or not k.needs_sandbox)
        absent = [k.name for k in wanted if k.name not in findings.keys() | could_run.keys()]
        lacking = [k for k in absent if isinstance(config.evidence.switches.get(k), Evidence)]
        if sum(not candidate.note for candidate in self.record.candidates) < 2:
            absent = []  # All the others were rejected, so there was nothing to compare.
        failing = "dry_run" in findings and has_failing_check(kinds, self.context())
        return KnownEvidence(kinds, findings, absent, lacking, failing)

    @cached_property
    def _recorded(self) -> dict[int, Findings]:
        findings = {}
        for candidate in self.record.candidates:
            if candidate.evidence:
                findings[candidate.index] = candidate.evidence
            elif candidate.note.startswith(STATIC_CHECK):
                # That check rejects only what surely fails, so a dry run would have too.
                failure = DryRun(seconds=0, objection=candidate.note)
                findings[candidate.index] = Findings(dry_run=failure)
        return findings

    async def _worked_out(self) -> dict[int, Findings]:
        """The effects and their likeness, as a step with no sandbox reads them."""
        if self._from_text is None:
            candidates = [
                Candidate(each.index, actions=self.history.read(each.message or {}))
                for each in self.record.candidates
            ]
            kinds = _VOTE_ALONE.kinds(has_sandbox=False)
            await Review(self.context(), kinds, _VOTE_ALONE.weights).rank(candidates, False)
            self._from_text = {candidate.index: candidate.findings for candidate in candidates}
        return self._from_text


class Rulings:
    """What one trigger, filter and static check make of each reply, as a draft or a sibling."""

    def __init__(self, recording: Recording, config: TTCConfig) -> None:
        self._history, self._has_text, self._config = recording.history, recording.has_text, config
        self._trigger = config.trigger.for_model(recording.model)
        self._rules = WinnerRules(self._history, self._trigger, config)
        self._drafts: dict[int, Candidate | None] = {}
        self._siblings: dict[tuple[int, int | None], Candidate] = {}

    def check_draft(self, draft: Candidate, reply: WholeReply) -> bool:
        """Whether it starts a fan-out."""
        if (place := reply.record.index) not in self._drafts:
            ruled, is_critical = _unread(reply), True
            if self._has_text:
                reading = read_draft(draft_of(reply), self._history, self._trigger, self._config)
                ruled.actions, is_critical = reading.actions, reading.verdict.critical
                self._rules.check_draft(ruled)
            self._drafts[place] = ruled if is_critical else None
        if known := self._drafts[place]:
            _apply(known, draft)
        return bool(known)

    async def check_sibling(
        self, sibling: Candidate, reply: WholeReply, draft: WholeReply, search: Search
    ) -> None:
        key = reply.record.index, draft.record.index if self._config.filter != "critical" else None
        if key not in self._siblings:
            ruled = _unread(reply)
            if self._has_text:
                await self._rules.check_sibling(ruled, search)
            self._siblings[key] = ruled
        _apply(self._siblings[key], sibling)


_VOTE_ALONE = EvidenceSettings.model_validate(["consensus"])


def _format_of(labelled: LabelledPool) -> ActionFormat:
    tools: Sequence[dict[str, object]] = labelled.request.get("tools") or ()
    return TextBlock(labelled.action_regex) if labelled.action_regex else ToolCalls(tools)


def _unread(reply: WholeReply) -> Candidate:
    """With no text to go by, a reply passes if it ended, and its tokens stand for its action."""
    record = reply.record
    return Candidate(
        record.index,
        Tokens(finish=record.finish),
        state="passed" if record.finish == "stop" else "rejected",
        message=record.message,
        actions=[Action("reply", {"token_ids": reply.ids})],
    )


def _apply(ruled: Candidate, candidate: Candidate) -> None:
    candidate.message, candidate.actions = ruled.message, ruled.actions
    candidate.state, candidate.note = ruled.state, ruled.note

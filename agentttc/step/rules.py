"""The rules that a candidate must meet, by itself, before it can win."""

from agentttc.actions import History
from agentttc.config import TTCConfig
from agentttc.evidence.static import flaw_in
from agentttc.pool import Candidate
from agentttc.step.search import Search
from agentttc.trigger import DEFAULT_TRIGGER, Edits, Trigger
from agentttc.trigger.keywords import kind_of

STATIC_CHECK = "static check"


class WinnerRules:
    def __init__(self, history: History, trigger: Trigger, config: TTCConfig) -> None:
        # Evidence reads actions with this parser, whichever trigger assesses them.
        self.edits = trigger if isinstance(trigger, Edits) else DEFAULT_TRIGGER
        self._history, self._trigger, self._config = history, trigger, config

    def check_draft(self, draft: Candidate) -> None:
        # The paper's filter takes the draft as it is.
        objection = _malformation(draft) if self._config.filter == "critical" else None
        _settle(draft, objection or self._flaw_in(draft))

    async def check_sibling(self, sibling: Candidate, search: Search) -> None:
        sibling.actions = self._history.read(sibling.message or {})
        _settle(sibling, await self._objection_to(sibling, search) or self._flaw_in(sibling))

    def _flaw_in(self, candidate: Candidate) -> str | None:
        if not self._config.evidence.static:
            return None
        flaw = flaw_in(candidate.actions, self.edits, self._history)
        return flaw and f"{STATIC_CHECK}: {flaw}"

    async def _objection_to(self, sibling: Candidate, search: Search) -> str | None:
        if self._config.filter == "same-kind" and sibling.actions:
            await search.draft_ended.wait()
            same = kind_of(sibling.actions) == kind_of(search.pool.draft.actions)
            return None if same else "not of the draft's kind"
        if malformation := _malformation(sibling):
            return malformation
        verdict = self._trigger.assess(sibling.actions, self._history)
        return None if verdict.critical else f"not an edit: {verdict.reason}"


def _malformation(candidate: Candidate) -> str | None:
    if candidate.tokens.finish != "stop":
        return "cut off at the length limit"
    return None if candidate.actions else "does not parse as an action"


def _settle(candidate: Candidate, objection: str | None) -> None:
    candidate.state, candidate.note = ("rejected", objection) if objection else ("passed", "")

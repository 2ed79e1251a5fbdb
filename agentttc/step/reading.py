"""What a finished draft is: an action, a final answer, or a malformed reply."""

from typing import NamedTuple

from agentttc.actions import Action, History
from agentttc.actions.intent import intended_actions, is_final_answer
from agentttc.config import TTCConfig
from agentttc.engines.base import Draft
from agentttc.trigger import Trigger, Verdict

_FINAL_ANSWER = Verdict(False, "a final answer, with no action")
_NO_ACTION = Verdict(False, "the draft does not parse as an action")


class DraftReading(NamedTuple):
    actions: list[Action]
    # Whether the agent would take the reply.
    parsed: bool
    verdict: Verdict


def read_draft(draft: Draft, history: History, trigger: Trigger, config: TTCConfig) -> DraftReading:
    """A malformed edit is critical, so that a sound sibling can replace it."""
    message = draft.message
    if actions := history.read(message):
        return DraftReading(actions, True, trigger.assess(actions, history))
    if intended := history.placed(intended_actions(message, history.format)):
        verdict = trigger.assess(intended, history)
        if verdict.critical and config.filter == "critical":  # The paper lets it through.
            reason = f"malformed, but plainly {verdict.reason}"
            return DraftReading([], False, Verdict(True, reason, verdict.paths, verdict.lines))
    ended = draft.response["choices"][0].get("finish_reason") == "stop"
    if ended and not intended and is_final_answer(message, history.format):
        return DraftReading([], True, _FINAL_ANSWER)
    return DraftReading([], False, _NO_ACTION)

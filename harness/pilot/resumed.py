"""mini's agent, taken up in the middle of an episode with one candidate as its next reply."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from minisweagent import Environment
from minisweagent.agents.default import DefaultAgent
from minisweagent.exceptions import InterruptAgentFlow

from agentttc.actions import Message
from agentttc.adapters.mini import TTCModel
from agentttc.errors import ContextWindowExceededError
from agentttc.log.records import CandidateRecord


class ResumedAgent(DefaultAgent):
    model: TTCModel

    def __init__(
        self,
        history: Sequence[Message],
        reply: CandidateRecord,
        model: TTCModel,
        environment: Environment,
        settings: dict[str, Any],
    ) -> None:
        super().__init__(model, environment, **settings)
        self._history, self._reply = history, reply
        self._resumed = False

    def act(self) -> None:
        """Run the candidate's commands, and no more."""
        with suppress(InterruptAgentFlow):
            for action in self.query()["extra"]["actions"]:
                self.env.execute(action)

    def submission(self, task: str) -> str:
        """Run them, and go on to the episode's end."""
        with suppress(ContextWindowExceededError):  # The agent's own doing, as in a run.
            return str(self.run(task)["submission"])
        return ""

    def query(self) -> Message:
        if self._resumed:
            return dict(super().query())
        self._resumed, self.messages = True, list(self._history)
        # The steps already taken count towards the agent's limit, the malformed ones too.
        self.n_calls = 1 + sum(map(_is_step, self._history))
        message = self._reply.message or {}
        actions = self.model.parse_actions(message, self._reply.finish or "stop")
        return dict(self.add_messages(message | {"extra": {"actions": actions}})[0])

    def save(self, path: Path | None, *extra: dict[str, Any]) -> dict[str, Any]:
        return {}  # mini would serialize the episode at every step.


def _is_step(message: Message) -> bool:
    interrupt = (message.get("extra") or {}).get("interrupt_type")
    return message.get("role") == "assistant" or interrupt == "FormatError"

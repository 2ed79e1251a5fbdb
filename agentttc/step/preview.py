"""Shows a streaming agent the draft's reasoning and prose. Only the action waits for the choice."""

from collections.abc import Callable
from typing import Literal

from agentttc.actions import ActionFormat, Message, text_of
from agentttc.actions.reasoning import THINK_END, reasoning_fields
from agentttc.engines.base import ChatResponse, Draft
from agentttc.errors import ServerUnavailableError
from agentttc.step.prose import prose_finder

TextField = Literal["reasoning", "content"]
# Takes the reply so far, and more of its text.
Show = Callable[[ChatResponse, TextField, str], None]

_HALF_A_CHARACTER = "\ufffd"


def texts_in(message: Message) -> dict[TextField, str]:
    """In the order in which they are sent: clients take the first content as a thought's end."""
    reasoning = reasoning_fields(message).get("reasoning", "")
    return {"reasoning": reasoning, "content": text_of(message)}


class Preview:
    """What is shown cannot be taken back, so only text that continues it is ever added."""

    def __init__(self, format: ActionFormat, show: Show, with_reasoning: bool = True) -> None:
        self._format, self._show, self._with_reasoning = format, show, with_reasoning
        self._shown: dict[TextField, str] = {"reasoning": "", "content": ""}
        self._prose, self._content = prose_finder(format), ""

    def watch(self, draft: Draft) -> None:
        texts = texts_in(draft.message)
        texts["content"] = self._prose_in(texts["content"])
        for field, text in texts.items():
            self._extend(draft.response, field, text.rstrip(_HALF_A_CHARACTER))

    def finish(self, response: ChatResponse) -> Message:
        """Show the rest of the chosen reply. Returns the message as the agent now has it."""
        message: Message = response["choices"][0]["message"]
        texts = texts_in(message)
        if not texts["content"].startswith(self._shown["content"]):
            texts["content"] = self._with_action_of(message)
        for field, text in texts.items():
            self._extend(response, field, text)
        unreasoned = {key: value for key, value in message.items() if "reasoning" not in key}
        reasoning = reasoning_fields({"reasoning": self._shown["reasoning"]})
        return unreasoned | reasoning | {"content": self._shown["content"]}

    def _prose_in(self, content: str) -> str:
        if not content.startswith(self._content):  # The draft's stream broke, and began again.
            self._prose = prose_finder(self._format)
        self._content = content
        return content[: self._prose.end_in(content)]

    def _extend(self, response: ChatResponse, field: TextField, text: str) -> None:
        shown = self._shown[field]
        wanted = field == "content" or self._with_reasoning
        if wanted and len(text) > len(shown) and text.startswith(shown):
            self._shown[field] = text
            self._show(response, field, text[len(shown) :])

    def _with_action_of(self, message: Message) -> str:
        """The prose that was shown, and after it the action of a reply that began otherwise."""
        shown, text = self._shown["content"], text_of(message)
        if message.get("tool_calls"):
            return shown if shown.strip() else shown + text
        actions = self._format.parse(message)
        for answer in (text.partition(THINK_END)[2], text):
            action = answer[prose_finder(self._format).end_in(answer) :]
            for gap in ("" if shown.endswith("\n") else "\n", "\n\n", f"\n{THINK_END}\n"):
                joined = shown + gap + action
                if actions and self._format.parse({"content": joined}) == actions:
                    return joined
        raise ServerUnavailableError(
            "the server broke off its reply, and its second began otherwise; ask again"
        )

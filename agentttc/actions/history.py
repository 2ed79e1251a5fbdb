"""The conversation so far, as actions."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain

from agentttc.actions.action import Action
from agentttc.actions.formats import ActionFormat, Message, ToolCalls, text_of
from agentttc.actions.styles import TextActions
from agentttc.actions.typed_tools import as_call, last_opened, with_open_file

# SWE-agent ends each observation with this.
_OPEN_FILE = re.compile(r"^\(Open file: (.+)\)$", re.MULTILINE)
_TRAILER = 2000
_SIGNS_OF_TYPED_TOOLS = ("end_of_edit", "(Open file: ")


@dataclass(frozen=True)
class History:
    """The agent's earlier actions, oldest first. Nothing is parsed until it is iterated."""

    messages: Sequence[Message]
    format: ActionFormat

    def __iter__(self) -> Iterator[Action]:
        return iter(self._actions)

    def read(self, reply: Message) -> list[Action]:
        """The actions of the next reply; none if the agent would reject it."""
        return self.placed(self.format.parse(reply))

    def placed(self, actions: Sequence[Action]) -> list[Action]:
        """Actions of the next reply, with the file that the agent has open where they mean it."""
        return with_open_file(self._calls(actions), lambda: self._open_file(self.by_message))

    @cached_property
    def by_message(self) -> list[list[Action]]:
        """The actions of each message."""
        format = self.format
        parse = format.parse_earlier if isinstance(format, ToolCalls) else format.parse
        found: list[list[Action]] = []
        open_file = partial(self._open_file, found)
        for message in self.messages:
            is_reply = message.get("role") == "assistant"
            found.append(with_open_file(self._calls(parse(message)), open_file) if is_reply else [])
        return found

    @cached_property
    def requests(self) -> list[str]:
        """The user's own messages, as against those that report what an action did."""
        texts, answers_action = [], False
        for message, actions in zip(self.messages, self.by_message, strict=True):
            if message.get("role") == "assistant":
                answers_action = bool(actions) and not message.get("tool_calls")
            elif message.get("role") == "user" and not answers_action:
                texts.append(text_of(message))
        return texts

    def _calls(self, actions: Sequence[Action]) -> Sequence[Action]:
        return list(map(as_call, actions)) if actions and self._has_typed_tools else actions

    @cached_property
    def _has_typed_tools(self) -> bool:
        """In any other agent's shell those commands fail, so they must not count as edits."""
        if isinstance(self.format, ToolCalls) and len(self.format.tools) > 1:
            return False
        if isinstance(self.format, TextActions) and "untagged" in self.format.styles:
            return True
        prompt = "".join(map(text_of, self.messages[:2]))
        return any(sign in prompt for sign in _SIGNS_OF_TYPED_TOOLS)

    def _open_file(self, earlier: list[list[Action]]) -> str:
        """After the messages whose actions these are. The agent's own word comes first."""
        last = text_of(self.messages[len(earlier) - 1]) if earlier else ""
        if said := _OPEN_FILE.findall(last[-_TRAILER:]):
            return "" if said[-1] == "n/a" else str(said[-1])
        return last_opened(chain.from_iterable(earlier))

    @cached_property
    def _actions(self) -> list[Action]:
        return [action for actions in self.by_message for action in actions]

"""What an agent does with a reply: the actions in it, and whether they parse."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import orjson
from pydantic_core import from_json

from agentttc.actions.action import Action as Action
from agentttc.actions.schemas import fits

Message = dict[str, Any]
_Check = Callable[[Mapping[str, Any], Mapping[str, Any]], bool]

_TOOL_CALL_OPENERS = ("<tool_call>", "<function=", "[TOOL_CALLS]", "<|python_tag|>")
_LITERAL_PREFIX = re.compile(r"(?:(?:[^\\.^$*+?{}\[\]|()]|\\\W)(?![*?{]))*")


class ActionFormat(Protocol):
    def parse(self, message: Message) -> list[Action]:
        """The reply's actions; none if the agent would reject the reply."""

    def parse_partial(self, message: Message) -> list[Action]:
        """The actions so far of a reply that is still streaming."""

    def openers(self, message: Message) -> tuple[str, ...]:
        """Text that starts an action, in replies that are written like this one."""


@dataclass(frozen=True)
class ToolCalls:
    """Actions are tool calls. `tools` holds the request's tool definitions."""

    tools: Sequence[Mapping[str, Any]]
    required: bool = False
    """Whether the agent rejects a reply with no action. If not, that is its final answer."""

    def parse(self, message: Message) -> list[Action]:
        return self._checked(message, lambda *call: _has_required(*call) and fits(*call))

    def parse_earlier(self, message: Message) -> list[Action]:
        """Agents forgive much that a schema forbids, so such a call may well have run."""
        return self._checked(message, _has_required)

    def parse_partial(self, message: Message) -> list[Action]:
        return _calls(message, lambda text: from_json(text, allow_partial="trailing-strings"))

    def openers(self, message: Message) -> tuple[str, ...]:
        return _TOOL_CALL_OPENERS

    def _checked(self, message: Message, check: _Check) -> list[Action]:
        actions = _calls(message, orjson.loads)
        return actions if all(self._passes(action, check) for action in actions) else []

    def _passes(self, action: Action, check: _Check) -> bool:
        for tool in self.tools:
            function = tool.get("function") or {}
            if function.get("name") == action.tool:
                return check(action.arguments, function.get("parameters") or {})
        return False


def _calls(message: Message, decode: Callable[[str], Any]) -> list[Action]:
    try:
        actions = [
            Action(call["function"]["name"], decode(call["function"]["arguments"]))
            for call in message.get("tool_calls") or ()
        ]
    except (ValueError, KeyError, TypeError):
        return []
    return actions if all(isinstance(action.arguments, dict) for action in actions) else []


def _has_required(arguments: Mapping[str, Any], schema: Mapping[str, Any]) -> bool:
    match schema:
        case {"required": list(required), "properties": dict(properties)}:
            pass
        case {"required": list(required)}:
            properties = {}
        case _:
            return True
    # A property's schema may also be a bare `true`.
    texts = {k for k, v in properties.items() if isinstance(v, dict) and v.get("type") == "string"}
    return all(
        name in arguments and (name not in texts or isinstance(arguments[name], str))
        for name in required
        if isinstance(name, str)
    )


@dataclass(frozen=True)
class TextBlock:
    """The action is a shell command: the one match of `pattern` in the reply's text."""

    pattern: str
    required: bool = False
    """Whether the agent rejects a reply with no action. If not, that is its final answer."""

    def parse(self, message: Message) -> list[Action]:
        return actions if len(actions := self.parse_each(message)) == 1 else []

    def parse_each(self, message: Message) -> list[Action]:
        commands = re.findall(self.pattern, text_of(message), re.DOTALL)
        return [Action("bash", {"command": command.strip()}) for command in commands]

    def parse_partial(self, message: Message) -> list[Action]:
        opening, command, _ = self.pattern.partition("(.*?)")
        if (actions := self.parse(message)) or not command or "(" in opening.replace("(?:", ""):
            return actions
        match = re.search(opening + "(.+)", text_of(message), re.DOTALL)
        return [Action("bash", {"command": match[1].lstrip()})] if match else []

    def openers(self, message: Message) -> tuple[str, ...]:
        literal = _LITERAL_PREFIX.match(self.pattern)
        if literal and literal[0].strip():
            return (re.sub(r"\\(\W)", r"\1", literal[0]),)
        match = re.search(self.pattern, text_of(message), re.DOTALL)
        lead = match.string[match.start() : match.start(match.lastindex or 0)] if match else ""
        return (lead.strip(),) if lead.strip() else ()


def text_of(message: Message) -> str:
    content = message.get("content") or ""
    if isinstance(content, str):
        return content
    return "".join(part.get("text", "") for part in content if isinstance(part, dict))

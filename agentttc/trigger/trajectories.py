"""The replies in what agents save.

That is chat messages (OpenAI's and Anthropic's), Responses items, and the files of mini-swe-agent,
SWE-agent, OpenHands, Codex and Claude Code, or ATIF.
"""

import json
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any, NamedTuple

from agentttc.actions import Action, ActionFormat, Message, TextBlock
from agentttc.actions.styles import TextActions
from agentttc.trigger.agent_editors import openhands_cell, swe_agent_command

# For trajectories from before mini-swe-agent kept the actions that it parsed.
_FENCED = TextBlock(r"```(?:bash|mswea_bash_command)\s*\n(.*?)\n```")
# The fields that hold a conversation. SWE-agent has two, and its history has the calls as made.
_CONVERSATIONS = ("messages", "history", "trajectory", "steps")
_ENTRY_FIELDS = {"role", "type", "source", "object", "action", "record_type", "instructions"}
_OPENHANDS_ASIDES = ("system", "recall", "change_agent_state", "condensation", "null")


class _Piece(NamedTuple):
    """What one entry holds of a reply."""

    reply: object  # Equal in the pieces of one reply.
    calls: Sequence[Action | None] = ()  # None is a call whose arguments do not parse.
    message: Message | None = None  # Its text may hold actions.


def is_entry(value: Any) -> bool:
    return isinstance(value, dict) and not _ENTRY_FIELDS.isdisjoint(value)


def entries_of(value: Any) -> list[Any] | None:
    """None unless `value` is a whole trajectory."""
    places = map(value.get, _CONVERSATIONS) if isinstance(value, dict) else [value]
    lists = [place for place in places if isinstance(place, list)]
    return next(filter(None, lists), []) if lists else None


def replies_in(entries: Sequence[Any], from_mini: bool = False) -> Iterator[list[Action]]:
    """The actions of each of the model's replies."""
    pieces = list(_pieces(entries))
    # An agent that calls tools runs nothing that a reply only quotes.
    formats: list[ActionFormat] = [_FENCED] if from_mini else [TextActions(), _FENCED]
    formats = [] if any(piece.calls for piece in pieces) else formats
    for _, group in groupby(pieces, lambda piece: piece.reply):
        calls: list[Action | None] = []
        for piece in group:
            written = (each.parse(piece.message or {}) for each in formats)
            calls += piece.calls or next(filter(None, written), [])
        yield [] if None in calls else [call for call in calls if call]


def arguments_in(value: Any) -> dict[str, Any] | None:
    """Chat APIs give the arguments as JSON in a string."""
    try:
        value = json.loads(value) if isinstance(value, str) else value
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def _pieces(entries: Sequence[Any]) -> Iterator[_Piece]:
    turn = 0  # Responses items name no reply: those between two inputs are one.
    for number, entry in enumerate(entries, 1):
        try:
            # Early OpenHands paired each action with its observation.
            item = _unwrapped(entry[0] if isinstance(entry, list) else entry)
            if item.get("role") == "user" or str(item.get("type")).endswith("_output"):
                turn = number
            if piece := _piece(item, number, -turn):
                yield piece
        except (AttributeError, LookupError, TypeError):
            raise ValueError(f"entry {number} is not a chat message or an agent's event") from None


def _unwrapped(entry: Any) -> dict[str, Any]:
    """Codex and Claude Code keep the API's own objects inside theirs."""
    match entry:
        case {"type": "response_item", "payload": {**inner}}:
            return inner  # type: ignore[return-value]
        case {"type": "assistant", "message": {**inner}}:
            return {"role": "assistant", **inner}  # type: ignore[dict-item]
    if not is_entry(entry):
        raise TypeError
    return dict(entry)


def _piece(item: dict[str, Any], number: int, turn: int) -> _Piece | None:
    match item:
        case {"is_demo": True}:
            return None
        case {"object": "response", "output": [*output]}:
            return _Piece(number, _parsed_by_mini(item) or _calls_in(output))
        case {"role": "assistant", "content": [{"type": "output_text"}, *_]}:
            return _Piece(turn, (), item)
        case {"type": "function_call" | "custom_tool_call" | "local_shell_call"}:
            return _Piece(turn, _calls_in([item]))
        case {"role": "assistant"}:
            # Claude Code saves each block of a reply apart, under the reply's id.
            reply = item.get("id") if isinstance(item.get("content"), list) else None
            return _Piece(reply or number, _calls_of_message(item), item)
        case {"source": "agent", "step_id": _}:
            calls = _calls_in(item.get("tool_calls") or ())
            return _Piece(number, calls, {"content": item.get("message")})
        case {"source": "agent", "action": {**arguments}, "tool_name": str(tool)}:
            return _Piece(item.get("llm_response_id") or number, [_call(tool, arguments)])
        case {"source": "agent", "action": str(action)} if action not in _OPENHANDS_ASIDES:
            return _openhands_event(item, number)
        case {"action": str(command)} if "source" not in item and "role" not in item:
            return _Piece(number, [swe_agent_command(command)])
    return None


def _calls_of_message(message: Message) -> list[Action | None]:
    blocks = content if isinstance(content := message.get("content"), list) else []
    if calls := _calls_in([*(message.get("tool_calls") or ()), *blocks]):
        return calls
    command = message.get("action")  # SWE-agent's, where the model calls no tools.
    return [swe_agent_command(command)] if command else _parsed_by_mini(message)


def _parsed_by_mini(message: Message) -> list[Action | None]:
    return [_bash(each["command"]) for each in (message.get("extra") or {}).get("actions") or ()]


def _openhands_event(event: dict[str, Any], number: int) -> _Piece:
    source = event.get("tool_call_metadata") or {}
    response = source.get("model_response") or {}
    for choice in response.get("choices") or ():
        for call in choice["message"].get("tool_calls") or ():
            if call["id"] == source.get("tool_call_id"):
                return _Piece(response.get("id") or number, _calls_in([call]))
    if (action := event["action"]) == "message":
        return _Piece(number)
    arguments = event.get("args") or {}
    if action == "run_ipython":
        return _Piece(number, openhands_cell(arguments["code"]))
    tool = "editor" if action == "edit" and arguments.get("command") else action
    return _Piece(number, [_call(tool, arguments)])


def _calls_in(items: Sequence[Any]) -> list[Action | None]:
    calls = []
    for item in items:
        match item:
            case (
                {"function": {"name": tool, "arguments": arguments}}
                | {"type": "function_call", "name": tool, "arguments": arguments}
                | {"type": "tool_use", "name": tool, "input": arguments}
                | {"function_name": tool, "arguments": arguments}
            ):
                calls.append(_call(str(tool), arguments))
            case {"type": "custom_tool_call", "name": str(tool), "input": text}:
                calls.append(_call(tool, {"input": text}))
            case {"type": "local_shell_call", "action": arguments}:
                calls.append(_call("local_shell", arguments))
    return calls


def _call(tool: str, given: Any) -> Action | None:
    if (arguments := arguments_in(given)) is None:
        return None
    # Terminus types its commands into a terminal.
    return _bash(arguments["keystrokes"]) if "keystrokes" in arguments else Action(tool, arguments)


def _bash(command: str) -> Action:
    return Action("bash", {"command": command})

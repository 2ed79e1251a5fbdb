"""Reads saved steps for `agentttc detect`: JSON Lines of tool calls, or a trajectory."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, NamedTuple

from agentttc.actions import Action, Message, TextBlock
from agentttc.errors import InputError

_ROW = '{"tool": "bash", "arguments": {"command": "ls"}}'
# For trajectories from before mini-swe-agent kept the actions that it parsed.
_FENCED = TextBlock(r"```(?:bash|mswea_bash_command)\s*\n(.*?)\n```")


class DetectedStep(NamedTuple):
    actions: list[Action]
    history: Iterable[Action]
    label: dict[str, Any]
    """What ties the verdict to its place in the file."""


def read_steps(data: bytes, name: str) -> list[DetectedStep]:
    try:
        text = re.sub(r"\r\n?", "\n", data.decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{name}, line {line}: not UTF-8 text; save it as UTF-8") from None
    steps: list[DetectedStep] = []
    for line, value in _values(text, name):
        try:
            match value:
                case [{"tool": _}, *_]:
                    steps += (_row(row, {"step": step}) for step, row in enumerate(value, 1))
                case {"messages": [*messages]} | [*messages]:
                    steps += _trajectory(messages)
                case _:
                    steps.append(_row(value, {"line": line}))
        except ValueError as error:
            raise InputError(f"{name}, line {line}: {error}") from None
    return steps


def _values(text: str, name: str) -> Iterator[tuple[int, Any]]:
    """Each JSON value and its first line: a row has one line, and a trajectory many."""
    decoder, start = json.JSONDecoder(), re.compile(r"[^\s\ufeff]")
    line, counted, end = 1, 0, 0
    while found := start.search(text, end):
        line += text.count("\n", counted, found.start())
        counted = found.start()
        try:
            value, end = decoder.raw_decode(text, counted)
        except (ValueError, RecursionError) as error:
            # A row that is cut short is only noticed on the next line.
            if text[counted:].partition("\n")[0].strip() in ("{", "["):
                line = getattr(error, "lineno", line)
            cause = getattr(error, "msg", "too deep or too long").removesuffix(" at")
            raise InputError(
                f"{name}, line {line}: not valid JSON ({cause}); give a trajectory,"
                f" or one row a line such as {_ROW}"
            ) from None
        yield line, value


def _row(row: Any, place: dict[str, Any]) -> DetectedStep:
    if not isinstance(row, dict) or not isinstance(row.get("tool"), str):
        raise ValueError(f"a row needs a `tool` name, as in {_ROW}")
    if (arguments := _arguments(row.get("arguments"))) is None:
        raise ValueError(f"`arguments` must be an object, as in {_ROW}")
    label = place | ({"id": row["id"]} if "id" in row else {})
    return DetectedStep([Action(row["tool"], arguments)], [], label)


def _trajectory(messages: list[Any]) -> Iterator[DetectedStep]:
    history: list[Action] = []
    step = 0
    for number, message in enumerate(messages, 1):
        try:
            if message["role"] != "assistant":
                continue
            actions = _actions(message)
        except (AttributeError, KeyError, TypeError):
            raise ValueError(
                f"entry {number} is not a chat message; give a trajectory,"
                f" or one row a line such as {_ROW}"
            ) from None
        step += 1
        yield DetectedStep(actions, islice(history, len(history)), {"step": step})
        history += actions


def _actions(message: Message) -> list[Action]:
    if calls := message.get("tool_calls"):
        functions = [call["function"] for call in calls]
        pairs = [(str(each["name"]), _arguments(each["arguments"])) for each in functions]
        actions = [Action(tool, arguments) for tool, arguments in pairs if arguments is not None]
        return actions if len(actions) == len(calls) else []
    if (parsed := (message.get("extra") or {}).get("actions")) is not None:
        return [Action("bash", {"command": action["command"]}) for action in parsed]
    return _FENCED.parse(message)


def _arguments(value: Any) -> dict[str, Any] | None:
    """Chat APIs give the arguments as JSON in a string."""
    try:
        value = json.loads(value) if isinstance(value, str) else value
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None

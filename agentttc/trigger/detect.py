"""Reads saved steps for `agentttc detect`: JSON Lines of tool calls, or trajectories."""

import json
import re
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from agentttc.actions import Action
from agentttc.errors import InputError
from agentttc.trigger.agent_editors import with_open_files
from agentttc.trigger.parse.tools import TOOLS, Tool, look_up
from agentttc.trigger.tracer import EarlierActions
from agentttc.trigger.trajectories import arguments_in, entries_of, is_entry, replies_in

_ROW = '{"tool": "bash", "arguments": {"command": "ls"}}'
# In a folder, the first of these sets that finds a file is read. A run holds other JSON too.
_FILE_NAMES = (
    ("*.traj.json", "*.traj", "trajectory.json", "output.jsonl"),
    ("*.json", "*.jsonl"),
)


class DetectedStep(NamedTuple):
    actions: list[Action]
    history: Iterable[Action]
    label: dict[str, Any]
    """What ties the verdict to its place in the file."""


def steps_at(path: Path) -> Iterator[DetectedStep]:
    """Of a file, of the trajectories in a folder, or for `-` of standard input."""
    if str(path) == "-":
        yield from read_steps(sys.stdin.buffer.read(), "-")
    elif not path.is_dir():
        yield from _steps_of_file(path)
    else:
        found = (
            sorted(file for name in names for file in path.rglob(name)) for names in _FILE_NAMES
        )
        if not (files := next(filter(None, found), None)):
            raise InputError(f"{path} holds no trajectory; give a run's folder, or a file")
        for file in files:
            place = {"file": str(file.relative_to(path))}
            yield from (
                step._replace(label=place | step.label) for step in _steps_of_file(file, True)
            )


def _steps_of_file(path: Path, one_of_many: bool = False) -> list[DetectedStep]:
    try:
        return read_steps(path.read_bytes(), str(path), one_of_many)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}; check the path") from None


def read_steps(data: bytes, name: str, one_of_many: bool = False) -> list[DetectedStep]:
    """Among many files, one with no action is an episode that failed, and no error."""
    try:
        text = re.sub(r"\r\n?", "\n", data.decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{name}, line {line}: not UTF-8 text; save it as UTF-8") from None
    steps: list[DetectedStep] = []
    values, line = _values(text, name), 0
    for line, value in values:
        try:
            match value:
                case {"tool": _}:
                    steps.append(_row(value, {"line": line}))
                case [{"tool": _}, *_]:
                    steps += (_row(row, {"step": step}) for step, row in enumerate(value, 1))
                case _ if (entries := entries_of(value)) is not None:
                    steps += _trajectory(entries, value if isinstance(value, dict) else {})
                case _ if is_entry(value) and not steps:  # A session, with one entry a line.
                    steps += _trajectory([value, *(later for _, later in values)], {})
                case _:
                    steps.append(_row(value, {"line": line}))
        except ValueError as error:
            raise InputError(f"{name}, line {line}: {error}") from None
    if line and not (one_of_many or any(step.actions for step in steps)):
        raise no_actions_in(name)
    return steps


def no_actions_in(name: str) -> InputError:
    return InputError(
        f"{name} holds no action in a form that detect knows, so it cannot be priced; "
        f"give one row a line such as {_ROW}"
    )


def unknown_tools(steps: Sequence[DetectedStep], own: Mapping[str, Tool]) -> Counter[str]:
    """The calls that are taken as routine only because nothing says what their tool does."""
    table = {**TOOLS, **{name.lower(): tool for name, tool in own.items()}}
    return Counter(
        tool
        for step in steps
        for tool, arguments in step.actions
        if tool.lower() not in table and look_up(table, tool, arguments).does == "nothing"
    )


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
    if (arguments := arguments_in(row.get("arguments"))) is None:
        raise ValueError(f"`arguments` must be an object, as in {_ROW}")
    label = place | ({"id": row["id"]} if "id" in row else {})
    return DetectedStep([Action(row["tool"], arguments)], [], label)


def _trajectory(entries: list[Any], about: dict[str, Any]) -> Iterator[DetectedStep]:
    label = {"id": about["instance_id"]} if "instance_id" in about else {}
    history: list[Action] = []
    replies = with_open_files(replies_in(entries, "trajectory_format" in about))
    for step, actions in enumerate(replies, 1):
        yield DetectedStep(actions, EarlierActions(history, len(history)), label | {"step": step})
        history += actions

"""SWE-agent's tools, which are typed like shell commands and act on the file that it has open."""

import re
import shlex
from collections.abc import Callable, Iterable
from typing import Any

from agentttc.actions.action import Action

_TYPED = re.compile(r"\s*(open|create|edit|insert|goto|scroll_up|scroll_down)(?=\s|$)")
_LINES = re.compile(
    r" +(\d{1,6}):(\d{1,6}) *(?:<< *'\w+')?\n(.*?)(?:^end_of_edit *$|\Z)", re.DOTALL | re.MULTILINE
)
_OPENS = ("open", "create")
_ON_OPEN_FILE = ("edit", "insert", "goto", "scroll_up", "scroll_down")
_PATHS = ("path", "filename", "file_path", "filePath")


def as_call(action: Action) -> Action:
    """The call that a shell command stands for, if it is one of these tools."""
    command = action.arguments.get("command")
    if action.tool != "bash" or not isinstance(command, str):
        return action
    if not (typed := _TYPED.match(command)):
        return action
    arguments = _arguments(typed[1], command[typed.end() :])
    return action if arguments is None else Action(typed[1], arguments)


def _arguments(name: str, text: str) -> dict[str, Any] | None:
    if name == "edit" and (lines := _LINES.match(text)):
        span = {"start_line": int(lines[1]), "end_line": int(lines[2])}
        return span | {"replacement_text": lines[3]}
    match name, _words(text):
        case "open", [path] | [path, _] if not path.startswith("-") and "://" not in path:
            return {"path": path}
        case "create", [path]:
            return {"path": path, "content": "\n"}
        case "edit", [search, replace, *every] if len(every) < 2:
            return {"replace_all": "".join(every).title(), "search": search, "replace": replace}
        case "insert", [text, *line] if len(line) < 2:
            return {"line": "".join(line), "text": text}
        case "goto" | "scroll_up" | "scroll_down", [] | [_]:
            return {}
    return None


def _words(text: str) -> list[str] | None:
    """A quote that is left open is closed, since the reply may be cut off or still streaming."""
    for closer in ("", "'", '"'):
        try:
            return shlex.split(text + closer)
        except ValueError:
            continue
    return None


def with_open_file(actions: Iterable[Action], open_file: Callable[[], str]) -> list[Action]:
    """The calls, each naming its file. `open_file` is asked only if one needs it."""
    calls: list[Action] = []
    path = ""
    for call in actions:
        lacks_path = call.tool in _ON_OPEN_FILE and not _path_in(call)
        if lacks_path and (path := last_opened(calls) or path or open_file()):
            call = Action(call.tool, {"path": path, **call.arguments})
        calls.append(call)
    return calls


def last_opened(actions: Iterable[Action]) -> str:
    calls = reversed(list(actions))
    return next((_path_in(call) for call in calls if call.tool in _OPENS), "")


def _path_in(call: Action) -> str:
    return next((path for key in _PATHS if isinstance(path := call.arguments.get(key), str)), "")

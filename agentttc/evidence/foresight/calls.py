"""A call of any tool, as either a shell command or operations on files."""

import re
import shlex
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from agentttc.actions import Action
from agentttc.evidence.foresight.gaps import UnforeseeableError
from agentttc.evidence.foresight.portable.operations import EVERY, FIRST, Operation
from agentttc.evidence.foresight.portable.patches import read_patch
from agentttc.trigger import Edits
from agentttc.trigger.parse import Tool, tools
from agentttc.trigger.parse.patches import is_patch

_ALL = ("replace_all", "replaceAll", "replace-all", "allow_multiple", "all")
_COUNTS = ("expected_replacements", "expected_occurrences")
_PATTERNS = ("use_regex", "regex", "is_regex", "ignore_case")
_BLOCK = re.compile(
    r"^[<-]{3,9} SEARCH>?\n(?::start_line:.*\n(?::end_line:.*\n)?-{5,9}\n)?"
    r"((?:.*\n)*?)={5,9}\n((?:.*\n)*?)[>+]{3,9} REPLACE$",
    re.MULTILINE,
)
_MAX_BLOCKS = 100


class ToolUse(NamedTuple):
    folder: str = ""
    command: str = ""
    operations: Sequence[Operation] = ()
    viewed: str = ""
    """The file that a reading tool shows."""

    def in_folder(self) -> str:
        moves = self.folder and self.command
        return f"cd {shlex.quote(self.folder)} || exit\n{self.command}" if moves else self.command


def read_call(action: Action, trigger: Edits) -> ToolUse:
    """Raises EditError if the tool would refuse the call whatever the files hold."""
    arguments = action.arguments
    tool = trigger.tool_of(action)
    does, folder, path, code = tools.understand(tool, arguments)
    match does:
        case "shell":
            return ToolUse(folder, code or _listed_command(tool, arguments))
        case "python":
            return ToolUse(folder, f"python3 -c {shlex.quote(code)}")
        case "read":
            return ToolUse(folder, viewed=path)
        case "patch":
            headless = path and code.lstrip().startswith("@@")
            patch = f"--- {path}\n+++ {path}\n{code}" if headless else code
            return ToolUse(folder, operations=read_patch(patch))
        case "nothing" if not path:
            return ToolUse()
    if not path or does == "nothing":
        raise UnforeseeableError
    if does == "delete":
        return ToolUse(folder, operations=[Operation("delete", path)])
    if does == "write":
        text = _text(arguments, tool.text, *tools.WHOLE)
        appends = arguments.get("append") is True or arguments.get("mode") == "append"
        return ToolUse(folder, operations=[Operation("append" if appends else "write", path, text)])
    edits = [each for edit in tools.edits_in(arguments) for each in _edit(tool, path, edit)]
    if not edits:
        raise UnforeseeableError
    if action.tool == "edit_file" and arguments.keys() == {"path", "old_str", "new_str"}:
        edits = [_as_block(path, _line(arguments["old_str"]), _line(arguments["new_str"]))]
    return ToolUse(folder, operations=edits)


def _listed_command(tool: Tool, arguments: Mapping[str, Any]) -> str:
    for name in filter(None, (tool.text, *tools.CODE)):
        words = arguments.get(name)
        if isinstance(words, list) and all(isinstance(word, str) for word in words):
            return "\n".join(words) if name == "commands" or len(words) == 1 else shlex.join(words)
    raise UnforeseeableError


def _edit(tool: Tool, path: str, edit: Mapping[str, Any]) -> list[Operation]:
    if any(edit.get(name) for name in _PATTERNS):
        raise UnforeseeableError
    if "replacement_text" in edit:
        first, last = integer(edit, "start_line"), integer(edit, "end_line")
        if first is None or last is None or not 0 < first <= last + 1:
            raise UnforeseeableError
        text = _text(edit, "replacement_text")
        return [Operation("insert", path, text, number=first - 1, removed=last - first + 1)]
    if "text" in edit and edit.keys() <= {"path", "line", "text"}:  # SWE-agent's `insert`.
        line = integer(edit, "line")
        return [Operation("insert", path, _text(edit, "text"), number=-1 if line is None else line)]
    if (line := integer(edit, "insert_line")) is not None and not tools.string(edit, *tools.OLD):
        return [Operation("insert", path, _text(edit, tool.text, *tools.NEW), number=line)]
    if any(isinstance(edit.get(name), str) for name in tools.OLD):
        old, new = tools.string(edit, *tools.OLD), tools.string(edit, tool.text, *tools.NEW)
        if not old:  # Tools take that as leave to create the file.
            return [Operation("write", path, new)]
        every = any(edit.get(name) in (True, "true", "True") for name in _ALL)
        # A tool that calls it `search` takes the first match, where the others want only one.
        count = EVERY if every else integer(edit, *_COUNTS) or (FIRST if "search" in edit else 1)
        return [Operation("replace", path, new, old, count)]
    diff = tools.string(edit, tool.text, "diff")
    if 0 < diff.count(" SEARCH") <= _MAX_BLOCKS and not is_patch(diff):
        return [_as_block(path, old, new) for old, new in _BLOCK.findall(diff)]
    if edit.keys() == {"path", "content"}:  # A fenced block, which loses its last line ending.
        return [Operation("write", path, _line(_text(edit, "content").removesuffix("\n")))]
    raise UnforeseeableError


def _as_block(path: str, old: str, new: str) -> Operation:
    """A search-replace block changes the first match, and appends if it searches for nothing."""
    if not old.strip():
        return Operation("append", path, new)
    if new:  # The old text may end in mid-line, or be a last line with no ending.
        old, new = old[:-1], new[:-1]
    return Operation("replace", path, new, old, FIRST)


def _line(text: object) -> str:
    return f"{text}\n" if text else ""


def _text(arguments: Mapping[str, Any], *names: str | None) -> str:
    if not any(name and isinstance(arguments.get(name), str) for name in names):
        raise UnforeseeableError
    return tools.string(arguments, *names)


def integer(arguments: Mapping[str, Any], *names: str) -> int | None:
    """Agents that write their calls as text give numbers as strings."""
    values = (str(arguments.get(name)).strip() for name in names)
    return next((int(value) for value in values if re.fullmatch(r"-?[0-9]{1,9}", value)), None)

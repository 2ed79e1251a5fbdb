"""What we know of each tool that agents call. The `tools` setting adds to this table."""

from collections.abc import Mapping
from typing import Any, Literal

from agentttc.settings import Settings
from agentttc.trigger.parse.effects import UNKNOWN, Input, changed_lines
from agentttc.trigger.parse.patches import apply_patch, is_patch
from agentttc.trigger.parse.python import run_python
from agentttc.trigger.parse.shell import Shell
from agentttc.trigger.parse.streams import NOTHING

Role = Literal["nothing", "shell", "python", "patch", "editor", "read", "write", "edit", "delete"]


class Tool(Settings):
    does: Role
    """What a call of the tool does."""
    path: str | None = None
    """The argument that names the file, if it is not a usual one."""
    text: str | None = None
    """The argument that holds the command, code, patch or new text, if it is not a usual one."""


def _known(does: Role, names: str) -> dict[str, Tool]:
    return dict.fromkeys(names.split(), Tool(does=does))


TOOLS: Mapping[str, Tool] = {
    **_known(
        "shell",
        "bash sh shell terminal exec execute execute_bash execute_command exec_command run"
        " run_command run_shell_command run_terminal_cmd run_in_terminal shell_command local_shell",
    ),
    **_known("python", "python execute_code execute_ipython_cell run_python code_interpreter"),
    **_known("patch", "apply_patch applypatch"),
    **_known(
        "editor",
        "str_replace_editor str_replace_based_edit_tool str_replace_based_editor file_editor"
        " text_editor editor",
    ),
    **_known("read", "read read_file view view_file open open_file goto scroll_up scroll_down"),
    **_known("write", "write write_file write_to_file create create_file save_file"),
    **_known(
        "edit",
        "edit edit_file multiedit multi_edit notebookedit patch replace replace_in_file apply_diff"
        " replace_string_in_file search_replace search_and_replace str_replace insert"
        " insert_content insert_edit_into_file",
    ),
    **_known("delete", "delete_file remove_file"),
}

_PATHS = ("path", "file_path", "filePath", "filepath", "target_file", "absolute_path", "filename")
_MORE_PATHS = ("file", "file_name", "notebook_path", "relative_path")
CODE = ("command", "cmd", "commands", "script", "code", "input", "patch", "patchText", "diff")
WHOLE = ("content", "file_text", "contents", "text")
OLD = ("old_str", "old_string", "oldString", "oldText", "old_text", "search")
NEW = ("new_str", "new_string", "newString", "newText", "new_text", "replace", "insert_text")
_OTHER_TEXT = ("new_source", "code_edit", "diff", "replacement_text", *WHOLE)
_FOLDERS = ("workdir", "cwd", "working_directory", "directory", "dir_path")
_EDITOR_COMMANDS: dict[str, Role] = {
    "view": "read",
    **dict.fromkeys(("create", "write"), "write"),
    **dict.fromkeys(("str_replace", "insert"), "edit"),
}


def look_up(table: Mapping[str, Tool], name: str, arguments: Mapping[str, Any]) -> Tool:
    """By name, without a namespace such as `functions.` or `mcp__files__`; else by arguments."""
    name = name.lower()
    if tool := table.get(name) or table.get(name.rpartition(".")[2].rpartition("__")[2]):
        return tool
    if string(arguments, *_PATHS):
        if string(arguments, "command") in _EDITOR_COMMANDS:
            return TOOLS["editor"]
        if not arguments.keys().isdisjoint(OLD):
            return TOOLS["edit"]
    return TOOLS["bash"] if string(arguments, "command", "cmd") else Tool(does="nothing")


def understand(tool: Tool, arguments: Mapping[str, Any]) -> tuple[Role, str, str, str]:
    """What this call does, in which folder, to which file, and with what command or code."""
    does, code = tool.does, string(arguments, tool.text, *CODE)
    if does == "editor":
        does = _EDITOR_COMMANDS.get(string(arguments, "command"), "nothing")
    if does in ("shell", "edit") and is_patch(code):
        does = "patch"
    path = string(arguments, tool.path, *_PATHS, *_MORE_PATHS)
    return does, string(arguments, *_FOLDERS), path, code


def call(shell: Shell, tool: Tool, arguments: Mapping[str, Any]) -> None:
    effects = shell.effects
    does, folder, path, code = understand(tool, arguments)
    shell.cwd = shell.path(folder)
    path = shell.path(path)
    match does:
        case "shell" if code:
            effects.command = code
            shell.run(code)
        case "shell":
            _run_list(shell, tool, arguments)
        case "python":
            run_python(shell, code)
        case "patch":
            effects.inputs.append(Input("apply_patch", code))
            apply_patch(effects, shell.cwd, code, path)
        case "read":
            effects.read(path)
        case "write":
            effects.add(path, "write", content=string(arguments, tool.text, *WHOLE))
        case "edit":
            # Some editors change whichever file is open.
            path = path or f"{UNKNOWN}file"
            effects.add(path, "edit", sum(_lines(tool, edit) for edit in edits_in(arguments)))
        case "delete":
            effects.add(path, "delete")


def _run_list(shell: Shell, tool: Tool, arguments: Mapping[str, Any]) -> None:
    for name in filter(None, (tool.text, *CODE)):
        if isinstance(words := arguments.get(name), list):
            words = [word for word in words if isinstance(word, str)]
            if name == "commands" or len(words) == 1:
                shell.run("\n".join(words))
            else:
                shell.call(words, NOTHING)


def edits_in(arguments: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    edits = arguments.get("edits")
    if not isinstance(edits, list):
        return [arguments]
    return [edit for edit in edits if isinstance(edit, dict)]


def _lines(tool: Tool, edit: Mapping[str, Any]) -> int:
    return changed_lines(string(edit, *OLD), string(edit, tool.text, *NEW, *_OTHER_TEXT))


def string(arguments: Mapping[str, Any], *names: str | None) -> str:
    for name in names:
        if name and isinstance(value := arguments.get(name), str):
            return value
    return ""

"""The editors that early SWE-agent and OpenHands call from a shell or Python, as tool calls."""

import re
from collections.abc import Iterable, Iterator

from agentttc.actions import Action

_COMMAND = re.compile(r"(open|create)\s+['\"]?([^\s'\"]+).*|(edit|insert)\s(.*)", re.DOTALL)
_SKILL = re.compile(
    r"^(create_file|append_file|edit_file\w*|insert_content_at_line)\(\s*(?:\w+=)?['\"]([^'\"]+)",
    re.MULTILINE,
)


def swe_agent_command(command: str) -> Action:
    if not (found := _COMMAND.fullmatch(command.strip())):
        return Action("bash", {"command": command})
    return (
        Action(found[1], {"path": found[2]}) if found[1] else Action(found[3], {"text": found[4]})
    )


def openhands_cell(code: str) -> list[Action]:
    skills = [
        Action("create" if skill == "create_file" else "edit", {"path": path})
        for skill, path in _SKILL.findall(code)
    ]
    return skills or [Action("python", {"code": code})]


def with_open_files(replies: Iterable[list[Action]]) -> Iterator[list[Action]]:
    """SWE-agent's edits name no file: they change the one that was opened last."""
    opened = {}
    for reply in replies:
        actions = []
        for tool, arguments in reply:
            if tool in ("open", "create"):
                opened = {"path": arguments.get("path") or arguments.get("filename")}
            nameless = tool in ("edit", "insert") and "path" not in arguments
            actions.append(Action(tool, {**opened, **arguments} if nameless else arguments))
        yield actions

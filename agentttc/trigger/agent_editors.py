"""The editors that early SWE-agent and OpenHands call from a shell or Python, as tool calls."""

import re
from collections.abc import Iterable, Iterator
from functools import partial

from agentttc.actions import Action
from agentttc.actions.typed_tools import as_call, last_opened, with_open_file

_SKILL = re.compile(
    r"^(create_file|append_file|edit_file\w*|insert_content_at_line)\(\s*(?:\w+=)?['\"]([^'\"]+)",
    re.MULTILINE,
)


def swe_agent_command(command: str) -> Action:
    return as_call(Action("bash", {"command": command}))


def openhands_cell(code: str) -> list[Action]:
    skills = [
        Action("create" if skill == "create_file" else "edit", {"path": path})
        for skill, path in _SKILL.findall(code)
    ]
    return skills or [Action("python", {"code": code})]


def with_open_files(replies: Iterable[list[Action]]) -> Iterator[list[Action]]:
    """SWE-agent's edits name no file: they change the one that was opened last."""
    opened = ""
    for reply in replies:
        yield with_open_file(reply, partial(str, opened))
        opened = last_opened(reply) or opened

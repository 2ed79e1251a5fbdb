"""The first words of an episode's task, by which a person can tell it from the others."""

import re
from collections.abc import Sequence

from agentttc.actions import Message, text_of
from agentttc.secrets import scrub

_LENGTH = 80
# What agents put around the user's words.
_ASIDE = re.compile(r"<(system-reminder|environment_\w+)>.*?(?:</\1>|\Z)", re.DOTALL)
_TASK = re.compile(r"<(task|pr_description|issue_description)>(.*?)(?:</\1>|\Z)", re.DOTALL)
_PREAMBLE = re.compile(r"^\s*(Consider the following PR description|Please solve this issue):")


def title_of(messages: Sequence[Message], secrets: Sequence[str] = ()) -> str | None:
    """Of an episode's first request. The task comes last there, after any examples and rules."""
    for message in reversed(messages):
        if message.get("role") != "user":
            continue
        text = _ASIDE.sub(" ", scrub(text_of(message), secrets))  # A cut secret would be missed.
        text = _PREAMBLE.sub("", task[2] if (task := _TASK.search(text)) else text)
        if words := " ".join(text.split(maxsplit=_LENGTH)[:_LENGTH]):
            words = words.encode(errors="replace").decode()
            return words if len(words) <= _LENGTH else words[:_LENGTH].rsplit(" ", 1)[0] + "…"
    return None

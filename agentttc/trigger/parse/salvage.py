"""Edits that bad quoting hides. They would fail, which makes a second sample worth the most."""

import re
from typing import TYPE_CHECKING

from agentttc.trigger.parse.python import run_python
from agentttc.trigger.parse.streams import NOTHING
from agentttc.trigger.parse.words import unquote

if TYPE_CHECKING:
    from agentttc.trigger.parse.shell import Shell

_INLINE_PYTHON = re.compile(r"""(?:^|&& )python[\d.]* -c (?P<quote>"|')(?P=quote){0,2}""", re.M)
_IN_PLACE = re.compile(r"\w+ -\w{0,8}i")
_PATH = re.compile(r"[\w.-]{0,99}/[\w./-]{1,250}\.\w{1,8}")


def salvage(shell: "Shell", command: str, broken: bool) -> None:
    if inline := _INLINE_PYTHON.search(command):
        code = command[inline.end() :].rstrip().rstrip(inline["quote"])
        if inline["quote"] in code:
            run_python(shell.subshell(), unquote(code))
    elif broken:
        for part in command.split(" && "):
            # However the script of an in-place edit is quoted, its file is the last word.
            words = part.split()
            if (
                len(words) > 3
                and _IN_PLACE.match(part)
                and _PATH.fullmatch(part.rpartition(" ")[2])
            ):
                shell.call([*words[:2], "script", words[-1]], NOTHING)

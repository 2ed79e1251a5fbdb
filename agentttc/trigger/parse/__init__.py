"""Parses an action into the files that it reads and writes. Nothing is ever run."""

from collections.abc import Mapping

from agentttc.actions import Action
from agentttc.trigger.parse import commands, scripts
from agentttc.trigger.parse import tools as _tools
from agentttc.trigger.parse.effects import UNKNOWN, Effects, TooComplexError, Write
from agentttc.trigger.parse.programs import PROGRAMS, Program
from agentttc.trigger.parse.shell import Shell
from agentttc.trigger.parse.tools import TOOLS, Tool

MAX_SIZE = 2 << 20
_WORK_PER_CHARACTER = 24

__all__ = [
    "MAX_SIZE",
    "PROGRAMS",
    "TOOLS",
    "UNKNOWN",
    "Effects",
    "Program",
    "Tool",
    "Write",
    "effects_of",
]


def effects_of(
    action: Action,
    programs: Mapping[str, Program] = PROGRAMS,
    tools: Mapping[str, Tool] = TOOLS,
) -> Effects:
    size = sum(map(_size, action.arguments.values()))
    if size > MAX_SIZE:
        return Effects(trouble=f"over {MAX_SIZE >> 20} MiB")
    effects = Effects()
    effects.budget += _WORK_PER_CHARACTER * size
    shell = Shell(effects, programs)
    try:
        _tools.call(shell, _tools.look_up(tools, action.tool, action.arguments), action.arguments)
        _plan(shell)
    except RecursionError:
        effects.trouble = "nested too deeply"
    except TooComplexError as error:
        effects.trouble = str(error)
    return effects


def _plan(shell: Shell) -> None:
    """Follow each script and patch that the action saves for later."""
    effects = shell.effects
    for path, text in effects.contents.items():
        if text and path not in effects.ran and scripts.language(path, text):
            later = Effects(budget=effects.budget)
            commands.run_file(Shell(later, shell.programs, shell.cwd), path, text)
            effects.planned += later.writes
            effects.budget = later.budget


def _size(value: object) -> int:
    if isinstance(value, list):
        return sum(len(item) for item in value if isinstance(item, str))
    return len(value) if isinstance(value, str) else 0

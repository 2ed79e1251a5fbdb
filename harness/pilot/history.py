"""Finding an episode's edits, and running its commands again to get back to one of them."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from minisweagent import Environment

from agentttc.actions import Action, ActionFormat, History, Message
from agentttc.adapters.mini.workspace import results_in
from agentttc.evidence.checks.noise import steady_lines
from agentttc.evidence.sandbox import Result
from agentttc.trigger import DEFAULT_TRIGGER

# What these print follows the disk's order or the clock, and says little about the files' text.
_UNSTEADY_PROGRAMS = {"date", "df", "du", "find", "grep", "ls", "ps", "rg", "stat", "tree"}
# The share of an output's lines that must come again.
_SAME_LINES = 0.8


def is_edit(reply: Message, history: History) -> bool:
    return (
        bool(actions := history.read(reply)) and DEFAULT_TRIGGER.assess(actions, history).critical
    )


def edits_in(messages: Sequence[Message], format: ActionFormat) -> list[int]:
    """The positions of the replies that selection would have sampled siblings for."""
    earlier: list[Action] = []
    positions = []
    for position, actions in enumerate(History(messages, format).by_message):
        if actions and DEFAULT_TRIGGER.assess(actions, earlier).critical:
            positions.append(position)
        earlier += actions
    return positions


def replay(messages: Sequence[Message], environment: Environment) -> str:
    """Run the history's commands. Returns how the first that went otherwise differed, if any."""
    for number, then in enumerate(results_in(messages), 1):
        if difference := _difference(then, environment.execute({"command": then.command})):
            return f"command {number} {difference}"
    return ""


def _difference(then: Result, now: dict[str, Any]) -> str:
    exit_code = None if now["exception_info"] else now["returncode"]
    if exit_code != then.exit_code:
        return f"now has {_ending(exit_code)}, and had {_ending(then.exit_code)}"
    programs = DEFAULT_TRIGGER.effects_of(Action("bash", {"command": then.command})).programs
    if exit_code is None or programs & _UNSTEADY_PROGRAMS:
        return ""
    before, after = (Counter(steady_lines(output)) for output in (then.output, now["output"]))
    alike = (before & after).total() >= _SAME_LINES * max(before.total(), after.total())
    return "" if alike else "now prints something else"


def _ending(exit_code: int | None) -> str:
    return "a timeout" if exit_code is None else f"exit code {exit_code}"

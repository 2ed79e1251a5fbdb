"""What evidence needs of a mini-swe-agent run, which gives a model class no environment.

The agent asks its environment for template variables and then at once its model, before the first
step. The sandbox is handed over between those two calls, so agents that share a thread never
get each other's.
"""

import threading
from collections.abc import Iterator, Sequence

from agentttc.actions import Message
from agentttc.evidence.sandbox import Result, Sandbox

_offered = threading.local()


def offer_sandbox(sandbox: Sandbox | None) -> None:
    _offered.sandbox = sandbox


def take_sandbox() -> Sandbox | None:
    sandbox: Sandbox | None = vars(_offered).pop("sandbox", None)
    return sandbox


def results_in(messages: Sequence[Message]) -> Iterator[Result]:
    """The agent's own commands. Set-up commands never enter its history, so they are not here."""
    commands: list[str] = []
    for message in messages:
        extra = message.get("extra") or {}
        if message.get("role") == "assistant":
            commands = [action.get("command", "") for action in extra.get("actions") or ()]
        elif commands and "returncode" in extra:
            exit_code = None if extra.get("exception_info") else extra["returncode"]
            yield Result(commands.pop(0), exit_code, extra.get("raw_output") or "")

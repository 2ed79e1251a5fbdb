"""Runs the agent as a shell would, and keeps our own output off its screen."""

import logging
import os
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from agentttc.errors import SetupError

# The terminal sends these to the agent itself, and they often mean less than "quit".
_LEFT_TO_THE_AGENT = (signal.SIGINT, signal.SIGQUIT)
_PASSED_ON = (signal.SIGTERM, signal.SIGHUP)
_MOST_WARNINGS = 20


def run_in_foreground(command: Sequence[str], variables: Mapping[str, str]) -> int:
    """The exit code, as a shell gives it.

    Signals stay as they are set here, so that one Ctrl-C too many does not cost our last line.
    """
    # Before the agent can show its prompt. It would inherit SIG_IGN, and does not inherit this.
    for each in _LEFT_TO_THE_AGENT:
        signal.signal(each, lambda *_: None)
    try:
        agent = subprocess.Popen(command, env=users_variables() | dict(variables))
    except OSError as error:
        raise SetupError(f"cannot start {command[0]}: {error.strerror}; reinstall it") from None
    for each in _PASSED_ON:
        signal.signal(each, lambda number, _: agent.send_signal(number))
    code = agent.wait()
    return code if code >= 0 else 128 - code


def users_variables() -> dict[str, str]:
    variables = dict(os.environ)
    # uvx puts our own environment first, whose `python` would hide the project's.
    first, *rest = os.get_exec_path()
    is_ours = first == os.path.dirname(sys.executable) and os.getenv("VIRTUAL_ENV") != sys.prefix
    if "UV" in variables and is_ours:
        variables["PATH"] = os.pathsep.join(rest)
    # Behind a company's HTTP proxy, the agent must still call ours directly.
    direct = os.getenv("no_proxy") or os.getenv("NO_PROXY")
    if direct != "*":
        direct = ",".join(filter(None, [direct, "127.0.0.1"]))
        variables |= {"no_proxy": direct, "NO_PROXY": direct}
    return variables


class _Held(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.records: dict[str, logging.LogRecord] = {}

    def emit(self, record: logging.LogRecord) -> None:
        if len(self.records) < _MOST_WARNINGS:
            self.records.setdefault(record.getMessage(), record)


@contextmanager
def holding_warnings() -> Iterator[None]:
    """Show each once, afterwards. They would garble an agent that draws the whole screen."""
    root, held = logging.getLogger(), _Held()
    usual, root.handlers = root.handlers, [held]
    try:
        yield
    finally:
        root.handlers = usual
        for record in held.records.values():
            root.handle(record)

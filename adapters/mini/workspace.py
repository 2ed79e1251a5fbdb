"""What evidence needs of a mini-swe-agent run, which gives a model class no environment.

The agent asks its environment for template variables and then at once its model, before the first
step. The sandbox is handed over between those two calls, so agents that share a thread never
get each other's. mini's own local environment hands over nothing, so we ask the calling agent.
"""

import inspect
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from minisweagent.environments.local import LocalEnvironment

from agentttc.actions import Message
from agentttc.config import TTCConfig
from agentttc.evidence.copies.toolchains import holds_home
from agentttc.evidence.sandbox import Result, Sandbox
from agentttc.secrets import keep_secret, redact, secrets_in

_offered = threading.local()


def offer_sandbox(sandbox: Sandbox | None) -> None:
    _offered.sandbox = sandbox


def take_sandbox() -> Sandbox | None:
    sandbox: Sandbox | None = vars(_offered).pop("sandbox", None)
    return sandbox


def in_local_folder(config: TTCConfig, model: object) -> TTCConfig:
    """With `sandbox: folder`, if the agent that is calling `model` works directly in a project."""
    if config.sandbox.name != "auto" or config.n == 1 or not config.evidence.kinds(True):
        return config
    # A subclass may run its commands anywhere.
    if type(environment := _environment_beside(model)) is not LocalEnvironment:
        return config
    folder, variables = Path(environment.config.cwd), environment.config.env
    if not folder.is_dir() or holds_home(folder):
        return config
    keep_secret(secrets_in(variables))
    harmless = dict(variables.items() & redact(variables).items())
    sandbox = config.sandbox.on_folder(folder, env=harmless, shell=("/bin/sh", "-c"))
    return config.model_copy(update={"sandbox": sandbox})


def _environment_beside(model: object) -> Any:
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        if frame.f_code.co_name == "get_template_vars":
            caller = frame.f_locals.get("self")
            if getattr(caller, "model", None) is model:
                return getattr(caller, "env", None)
    return None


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

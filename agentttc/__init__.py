"""Test-time compute for coding agents: sample many candidates at each edit, run the best."""

import importlib
from typing import TYPE_CHECKING, Any

from agentttc.errors import (
    CapabilityError,
    ConfigError,
    ContextWindowExceededError,
    EngineError,
    InputError,
    LogError,
    ModelNotFoundError,
    RequestRejectedError,
    ServerUnavailableError,
    SetupError,
    TTCError,
)

if TYPE_CHECKING:
    from agentttc.actions import TextBlock, ToolCalls
    from agentttc.actions.styles import TextActions
    from agentttc.api import Client, Reply
    from agentttc.config import TTCConfig, load_config
    from agentttc.evidence.sandbox import Workspace
    from agentttc.log.reader import read_log, with_requests
    from agentttc.log.records import StepRecord
    from agentttc.step.selector import Selector, Step

# Imported on first use, so that a command or a vLLM worker loads only what it needs.
_MODULE_OF = {
    "Client": "api",
    "Reply": "api",
    "Selector": "step.selector",
    "Step": "step.selector",
    "StepRecord": "log.records",
    "TTCConfig": "config",
    "TextActions": "actions.styles",
    "TextBlock": "actions",
    "ToolCalls": "actions",
    "Workspace": "evidence.sandbox",
    "load_config": "config",
    "read_log": "log.reader",
    "with_requests": "log.reader",
}

__all__ = [
    "CapabilityError",
    "Client",
    "ConfigError",
    "ContextWindowExceededError",
    "EngineError",
    "InputError",
    "LogError",
    "ModelNotFoundError",
    "Reply",
    "RequestRejectedError",
    "Selector",
    "ServerUnavailableError",
    "SetupError",
    "Step",
    "StepRecord",
    "TTCConfig",
    "TTCError",
    "TextActions",
    "TextBlock",
    "ToolCalls",
    "Workspace",
    "load_config",
    "read_log",
    "with_requests",
]


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'agentttc' has no attribute {name!r}")
    return getattr(importlib.import_module(f"agentttc.{_MODULE_OF[name]}"), name)

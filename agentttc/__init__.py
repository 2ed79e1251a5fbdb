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
    from agentttc.actions import Action, TextBlock, ToolCalls
    from agentttc.actions.styles import TextActions
    from agentttc.api import Client, Reply
    from agentttc.config import TTCConfig, load_config
    from agentttc.evidence.base import Evidence, Stage
    from agentttc.evidence.context import StepContext
    from agentttc.evidence.sandbox import Change, Result, Sandbox, Trial, Workspace
    from agentttc.log.reader import read_log, with_requests
    from agentttc.log.records import StepRecord
    from agentttc.pool import Candidate, Pool
    from agentttc.step.selector import Selector, Step
    from agentttc.strategies.base import Goal, Plan, Strategy
    from agentttc.strategies.scored import Scored
    from agentttc.trigger.base import Trigger, Verdict

# Imported on first use, so that a command or a vLLM worker loads only what it needs.
_MODULE_OF = {
    "Action": "actions",
    "Candidate": "pool",
    "Change": "evidence.sandbox",
    "Client": "api",
    "Evidence": "evidence.base",
    "Goal": "strategies.base",
    "Plan": "strategies.base",
    "Pool": "pool",
    "Reply": "api",
    "Result": "evidence.sandbox",
    "Sandbox": "evidence.sandbox",
    "Scored": "strategies.scored",
    "Selector": "step.selector",
    "Stage": "evidence.base",
    "Step": "step.selector",
    "StepContext": "evidence.context",
    "StepRecord": "log.records",
    "Strategy": "strategies.base",
    "TTCConfig": "config",
    "TextActions": "actions.styles",
    "TextBlock": "actions",
    "ToolCalls": "actions",
    "Trial": "evidence.sandbox",
    "Trigger": "trigger.base",
    "Verdict": "trigger.base",
    "Workspace": "evidence.sandbox",
    "load_config": "config",
    "read_log": "log.reader",
    "with_requests": "log.reader",
}

__all__ = [
    "Action",
    "Candidate",
    "CapabilityError",
    "Change",
    "Client",
    "ConfigError",
    "ContextWindowExceededError",
    "EngineError",
    "Evidence",
    "Goal",
    "InputError",
    "LogError",
    "ModelNotFoundError",
    "Plan",
    "Pool",
    "Reply",
    "RequestRejectedError",
    "Result",
    "Sandbox",
    "Scored",
    "Selector",
    "ServerUnavailableError",
    "SetupError",
    "Stage",
    "Step",
    "StepContext",
    "StepRecord",
    "Strategy",
    "TTCConfig",
    "TTCError",
    "TextActions",
    "TextBlock",
    "ToolCalls",
    "Trial",
    "Trigger",
    "Verdict",
    "Workspace",
    "load_config",
    "read_log",
    "with_requests",
]


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'agentttc' has no attribute {name!r}")
    return getattr(importlib.import_module(f"agentttc.{_MODULE_OF[name]}"), name)

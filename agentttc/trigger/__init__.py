"""Triggers, chosen by name in the `trigger` setting."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from agentttc.settings import ByName
from agentttc.trigger.base import Trigger, Verdict
from agentttc.trigger.edits import Edits
from agentttc.trigger.keywords import Keywords


def _edits_unless_named(value: Any) -> Any:
    return {"name": "edits"} | value if isinstance(value, dict) else value


AnyTrigger = Annotated[
    Edits | Keywords, Field(discriminator="name"), BeforeValidator(_edits_unless_named), ByName
]
DEFAULT_TRIGGER = Edits()

__all__ = ["DEFAULT_TRIGGER", "AnyTrigger", "Edits", "Keywords", "Trigger", "Verdict"]

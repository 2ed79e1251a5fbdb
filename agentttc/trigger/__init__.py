"""Triggers, chosen by name in the `trigger` setting."""

from typing import Annotated

from agentttc.settings import ByName
from agentttc.trigger.base import Trigger, Verdict
from agentttc.trigger.keywords import Keywords

AnyTrigger = Annotated[Keywords, ByName]
DEFAULT_TRIGGER = Keywords()

__all__ = ["DEFAULT_TRIGGER", "AnyTrigger", "Keywords", "Trigger", "Verdict"]

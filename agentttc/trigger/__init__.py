"""Triggers, chosen by name in the `trigger` setting."""

from typing import Annotated

from pydantic import PlainSerializer, PlainValidator

from agentttc.seams import Seam
from agentttc.trigger.base import Trigger, Verdict
from agentttc.trigger.edits import Edits
from agentttc.trigger.keywords import Keywords

TRIGGERS = Seam[Trigger]("trigger", Trigger, [Edits, Keywords])
AnyTrigger = Annotated[Trigger, PlainValidator(TRIGGERS.build), PlainSerializer(TRIGGERS.dump)]
DEFAULT_TRIGGER = Edits()

__all__ = ["DEFAULT_TRIGGER", "TRIGGERS", "AnyTrigger", "Edits", "Keywords", "Trigger", "Verdict"]

"""Works out what an edit changes, from its text and the conversation. Nothing is ever run."""

from agentttc.evidence.foresight.known import KnownFiles
from agentttc.evidence.foresight.observations import results_in
from agentttc.evidence.foresight.outcome import Foresight, apply_patch, foresee
from agentttc.evidence.foresight.script import as_script

__all__ = ["Foresight", "KnownFiles", "apply_patch", "as_script", "foresee", "results_in"]

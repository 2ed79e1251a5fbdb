"""Reads a change down to what it means, so that spelling splits no vote."""

from agentttc.evidence.code.files import syntax_flaw
from agentttc.evidence.code.python_syntax import python_flaw, say
from agentttc.evidence.code.shape import ChangeShape, shape_of
from agentttc.evidence.code.similarity import similarities

__all__ = [
    "ChangeShape",
    "python_flaw",
    "say",
    "shape_of",
    "similarities",
    "syntax_flaw",
]

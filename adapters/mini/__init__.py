"""Drop-in model classes for mini-swe-agent."""

from agentttc.adapters.mini.model import TTCModel, TTCTextModel

__all__ = ["TTCModel", "TTCTextModel"]

# Trajectories record the path that a config names them by.
TTCModel.__module__ = TTCTextModel.__module__ = __name__

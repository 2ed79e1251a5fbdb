"""Replays recorded pools through the real search, under other settings and with no model."""

from agentttc.rescore.engine import NotInLogError
from agentttc.rescore.many import outcomes_on
from agentttc.rescore.outcome import PoolOutcome, outcome_on

__all__ = ["NotInLogError", "PoolOutcome", "outcome_on", "outcomes_on"]

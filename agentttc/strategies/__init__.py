"""Strategies, chosen by name in the `strategy` setting."""

from typing import Annotated

from pydantic import Field

from agentttc.settings import ByName
from agentttc.strategies.base import Goal, Plan, Strategy
from agentttc.strategies.baselines import First, MeanConfidence, Random
from agentttc.strategies.certainty import SelfCertainty
from agentttc.strategies.consilience import Consilience
from agentttc.strategies.deepconf import DeepConf
from agentttc.strategies.deepconf_online import OnlineDeepConf
from agentttc.strategies.gambit import Gambit, StepPruning
from agentttc.strategies.slim import SlimSC
from agentttc.strategies.vote import Vote
from agentttc.strategies.ziprc import RewardThreshold, ZipRC

AnyStrategy = Annotated[
    Consilience
    | First
    | Random
    | MeanConfidence
    | DeepConf
    | Vote
    | ZipRC
    | RewardThreshold
    | Gambit
    | StepPruning
    | OnlineDeepConf
    | SlimSC
    | SelfCertainty,
    Field(discriminator="name"),
    ByName,
]

__all__ = ["AnyStrategy", "Consilience", "Goal", "Plan", "Strategy"]

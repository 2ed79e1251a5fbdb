"""Strategies, chosen by name in the `strategy` setting."""

from typing import Annotated

from pydantic import Field

from agentttc.settings import ByName
from agentttc.strategies.base import Goal, Plan, Strategy
from agentttc.strategies.baselines import First, MeanConfidence, Random
from agentttc.strategies.consilience import Consilience
from agentttc.strategies.deepconf import DeepConf
from agentttc.strategies.vote import Vote

AnyStrategy = Annotated[
    Consilience | First | Random | MeanConfidence | DeepConf | Vote,
    Field(discriminator="name"),
    ByName,
]

__all__ = ["AnyStrategy", "Consilience", "Goal", "Plan", "Strategy"]

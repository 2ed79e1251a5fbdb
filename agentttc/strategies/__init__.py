"""Strategies, chosen by name in the `strategy` setting."""

from typing import Annotated

from pydantic import PlainSerializer, PlainValidator

from agentttc.seams import Seam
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

STRATEGIES = Seam[Strategy](
    "strategy",
    Strategy,
    [
        Consilience,
        ZipRC,
        Gambit,
        First,
        Random,
        MeanConfidence,
        DeepConf,
        Vote,
        RewardThreshold,
        StepPruning,
        OnlineDeepConf,
        SlimSC,
        SelfCertainty,
    ],
)
AnyStrategy = Annotated[
    Strategy, PlainValidator(STRATEGIES.build), PlainSerializer(STRATEGIES.dump)
]

__all__ = ["STRATEGIES", "AnyStrategy", "Consilience", "Goal", "Plan", "Strategy"]

"""The plainest selectors, against which the others are measured."""

import random
from typing import ClassVar, Literal

from agentttc.pool import Candidate, Pool
from agentttc.strategies.scored import ByConfidence, Curve, Scored


class First(Scored):
    name: Literal["first"] = "first"

    reads_signals: ClassVar = False

    def score(self, pool: Pool, candidate: Candidate) -> bool:
        candidate.score = 0.0  # Ties go to the lowest index.
        return True


class Random(Scored):
    name: Literal["random"] = "random"

    reads_signals: ClassVar = False

    def score(self, pool: Pool, candidate: Candidate) -> bool:
        candidate.score = random.Random(f"{pool.seed}/{candidate.index}").random()
        return True


class MeanConfidence(ByConfidence):
    name: Literal["mean-confidence"] = "mean-confidence"

    def measure(self, confidence: Curve, pool: Pool) -> float:
        return float(confidence.mean())

"""The verdict on a difference between two arms. It is read off the interval, so they agree."""

from typing import Literal

from agentttc.harness.report.arms import Arm
from agentttc.statistics import Estimate

Finding = Literal["better", "worse", "noise", "incomplete"]


def finding_of(difference: Estimate, arm: Arm, baseline: Arm) -> Finding:
    if arm.unfinished or baseline.unfinished:
        return "incomplete"
    return "better" if difference.low > 0 else "worse" if difference.high < 0 else "noise"

"""What the baseline could have done with another arm's tokens: more whole episodes, and a pick."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from agentttc import statistics
from agentttc.config import MAX_CANDIDATES, TTCConfig
from agentttc.harness.report.arms import Arm
from agentttc.harness.report.findings import Finding, finding_of
from agentttc.pick.patches import pick_in_groups
from agentttc.runtime import run_sync
from agentttc.statistics import Estimate


@dataclass(frozen=True)
class Control:
    resolve_rate: float
    difference: Estimate  # The arm, less this control.
    finding: Finding


@dataclass(frozen=True)
class EqualTokens:
    token_ratio: float  # What the arm decoded in an episode, over what the baseline did.
    repeats_needed: int
    repeats: int  # That the baseline has.
    k: float  # Episodes for each task: the token ratio, as nearly as the repeats allow.
    pick: Control | None  # Both are None if k is 1, which is the baseline itself.
    pass_at_k: Control | None


def at_equal_tokens(
    arm: Arm, baseline: Arm, tasks: Sequence[str], comparisons: int
) -> EqualTokens | None:
    """None unless the arm is known to have decoded more."""
    shared = arm.decoded_tokens.keys() & baseline.decoded_tokens.keys()
    ours, theirs = (sum(each.decoded_tokens[key] for key in shared) for each in (arm, baseline))
    if not 0 < theirs < ours:
        return None
    ratio, repeats = ours / theirs, min(MAX_CANDIDATES, *(baseline.repeats[t] for t in tasks))
    # Each repeat opens one group. A mix of two sizes makes their mean the ratio.
    sizes = [min(repeats, int(ratio + (first + 0.5) / repeats)) for first in range(repeats)]

    def control(rates: list[float]) -> Control:
        changes = np.array([arm.rates[task] for task in tasks]) - rates
        difference = statistics.paired_difference(changes, comparisons)
        return Control(fmean(rates), difference, finding_of(difference, arm, baseline))

    def any_resolved(task: str) -> float:
        counts = baseline.resolved[task], baseline.repeats[task]
        return fmean(statistics.pass_at_k(*counts, size) for size in sizes)

    async def picked() -> list[float]:
        config = TTCConfig()
        return [await _picked(baseline, task, sizes, config) for task in tasks]

    pick = passes = None
    if (k := fmean(sizes)) > 1:
        pick, passes = control(run_sync(picked())), control(list(map(any_resolved, tasks)))
    return EqualTokens(ratio, math.ceil(ratio), repeats, k, pick, passes)


async def _picked(baseline: Arm, task: str, sizes: list[int], config: TTCConfig) -> float:
    """The share of groups of consecutive repeats from which `pick` takes a resolved patch."""
    repeats, resolved = baseline.repeats[task], baseline.resolved_repeats[task]
    groups = [[(first + i) % repeats for i in range(size)] for first, size in enumerate(sizes)]
    right = sum(map(resolved.issuperset, groups))
    # In the other groups, any pick comes to the same.
    if mixed := [group for group in groups if 0 < len(resolved.intersection(group)) < len(group)]:
        patches = [baseline.patch(task, repeat) for repeat in range(repeats)]
        picks = zip(mixed, await pick_in_groups(patches, mixed, {}, config), strict=True)
        right += sum(group[picked.winner] in resolved for group, picked in picks)
    return right / len(groups)

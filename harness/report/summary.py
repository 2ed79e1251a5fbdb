"""The figures of one arm, and of one arm against the baseline."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from agentttc import statistics
from agentttc.harness.report.arms import Arm
from agentttc.harness.store.differences import Difference, differences
from agentttc.harness.store.records import Activity, EpisodeSeconds
from agentttc.log.totals import EvidenceTotals
from agentttc.statistics import Estimate

Finding = Literal["better", "worse", "noise", "incomplete"]


@dataclass(frozen=True)
class ArmSummary:
    name: str
    tasks: int
    counts: dict[str, int]
    resolve_rate: Estimate
    wall_clock_seconds: float | None
    gpus: float | None
    gpu_hours: float | None
    episode_seconds: dict[str, float] | None  # Means.
    exit_reasons: dict[str, int]
    activity: dict[str, Any] | None  # Sums.
    scored_length: Estimate | None  # The median and quartiles, in tokens.
    window_length: Estimate | None


@dataclass(frozen=True)
class Flip:
    task: str
    baseline: str  # Such as 1/3: resolved in one repeat of three.
    arm: str


@dataclass(frozen=True)
class ArmComparison:
    arm: str
    baseline: str
    tasks: int
    finding: Finding
    difference: Estimate
    p_value: float  # Times the number of comparisons in the report.
    detectable_difference: float | None
    wall_clock_ratio: float | None
    gained: list[Flip]
    lost: list[Flip]
    settings: list[Difference]


def summarize_arm(arm: Arm, gpus: float | None) -> ArmSummary:
    rates = np.array([arm.resolved[task] / repeats for task, repeats in arm.repeats.items()])
    finished = [episode for episode in arm.episodes if not episode.failure]
    times = [episode.seconds for episode in finished if episode.seconds]
    activities = [episode.activity for episode in finished if episode.activity]
    wall_clock = sum(block.seconds for block in arm.blocks) or arm.stock_seconds or None
    if gpus is None and arm.blocks and wall_clock:
        gpus = sum(block.seconds * block.gpus for block in arm.blocks) / wall_clock
    mean_seconds = {
        part: sum(getattr(seconds, part) for seconds in times) / max(1, len(times))
        for part in EpisodeSeconds.model_fields
    }
    return ArmSummary(
        name=arm.name,
        tasks=len(rates),
        counts=arm.counts,
        resolve_rate=statistics.resolve_rate(rates, arm.counts["total"]),
        wall_clock_seconds=wall_clock,
        gpus=gpus,
        gpu_hours=wall_clock * gpus / 3600 if wall_clock and gpus is not None else None,
        episode_seconds=mean_seconds if times else None,
        exit_reasons=dict(Counter(e.exit_status for e in finished if e.exit_status).most_common()),
        activity=_total(activities) if activities else None,
        scored_length=_quartiles([n for each in activities for n in each.scored_lengths]),
        window_length=_quartiles([n for each in activities for n in each.window_lengths]),
    )


def compare(arm: Arm, baseline: Arm, comparisons: int) -> ArmComparison | None:
    """Over the tasks that both arms were given, or None if there are none."""
    tasks = [task for task in arm.repeats if task in baseline.repeats]
    if not tasks:
        return None
    changes = np.array(
        [
            arm.resolved[t] / arm.repeats[t] - baseline.resolved[t] / baseline.repeats[t]
            for t in tasks
        ]
    )
    repeats = float(np.mean([min(arm.repeats[t], baseline.repeats[t]) for t in tasks]))
    difference = statistics.paired_difference(changes)
    p_value = min(1.0, statistics.p_value(changes) * comparisons)
    if p_value >= 0.05:  # Over a few flips the bootstrap is too narrow, and the test is exact.
        difference = replace(
            difference, low=min(difference.low, 0.0), high=max(difference.high, 0.0)
        )

    finding: Finding = "better" if difference.value > 0 else "worse"
    if arm.unfinished or baseline.unfinished:
        finding = "incomplete"
    elif difference.low <= 0 <= difference.high:
        finding = "noise"

    def flips(sign: int) -> list[Flip]:
        return [
            Flip(
                tasks[i],
                *(f"{a.resolved[tasks[i]]}/{a.repeats[tasks[i]]}" for a in (baseline, arm)),
            )
            for i in np.argsort(-sign * changes, kind="stable")
            if sign * changes[i] > 0
        ]

    shared = arm.wall_clock.keys() & baseline.wall_clock.keys()
    ours, theirs = (sum(each.wall_clock[key] for key in shared) for each in (arm, baseline))
    return ArmComparison(
        arm=arm.name,
        baseline=baseline.name,
        tasks=len(tasks),
        finding=finding,
        difference=difference,
        p_value=p_value,
        detectable_difference=statistics.detectable_difference(changes, repeats),
        wall_clock_ratio=ours / theirs if ours and theirs else None,
        gained=flips(+1),
        lost=flips(-1),
        settings=list(differences(baseline.settings, arm.settings)),
    )


def _total(activities: Sequence[Activity]) -> dict[str, Any]:
    counted = [name for name, field in Activity.model_fields.items() if field.annotation is int]
    scopes, evidence = Counter[str](), defaultdict[str, EvidenceTotals](EvidenceTotals)
    for activity in activities:
        scopes.update(activity.scopes)
        for kind, totals in activity.evidence.items():
            evidence[kind].add(totals)
    sums = {name: sum(getattr(activity, name) for activity in activities) for name in counted}
    by_kind = {kind: totals.model_dump() for kind, totals in evidence.items()}
    return sums | {"scopes": dict(scopes.most_common()), "evidence": by_kind}


def _quartiles(lengths: list[int]) -> Estimate | None:
    return Estimate(*np.quantile(lengths, [0.5, 0.25, 0.75]).tolist()) if lengths else None

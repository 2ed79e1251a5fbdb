"""The figures of one arm, and of one arm against the baseline."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import numpy as np

from agentttc import statistics
from agentttc.harness.report.arms import Arm
from agentttc.harness.report.controls import EqualTokens, at_equal_tokens
from agentttc.harness.report.findings import Finding, finding_of
from agentttc.harness.store.differences import Difference, differences
from agentttc.harness.store.records import COUNTED, Activity, EpisodeSeconds
from agentttc.log.totals import EvidenceTotals
from agentttc.statistics import Estimate


@dataclass(frozen=True)
class ArmSummary:
    name: str
    tasks: int
    counts: dict[str, int]
    resolve_rate: Estimate
    pass_at_k: dict[int, float]  # From 2 up to the repeats that every task has.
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
    difference: Estimate  # Its interval and p allow for the number of comparisons in the report.
    p_value: float
    detectable_difference: float | None
    wall_clock_ratio: float | None
    episodes_timed: int  # Those that both arms finished, which alone make that ratio.
    equal_tokens: EqualTokens | None
    gained: list[Flip]
    lost: list[Flip]
    settings: list[Difference]


def summarize_arm(arm: Arm, gpus: float | None) -> ArmSummary:
    rates = np.array(list(arm.rates.values()))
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
        pass_at_k={
            k: fmean(statistics.pass_at_k(arm.resolved[t], n, k) for t, n in arm.repeats.items())
            for k in range(2, min(arm.repeats.values()) + 1)
        },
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
    changes = np.array([arm.rates[task] - baseline.rates[task] for task in tasks])
    difference = statistics.paired_difference(changes, comparisons)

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
        finding=finding_of(difference, arm, baseline),
        difference=difference,
        p_value=statistics.p_value(changes, comparisons),
        detectable_difference=statistics.detectable_difference(changes),
        wall_clock_ratio=ours / theirs if ours and theirs else None,
        episodes_timed=len(shared),
        equal_tokens=at_equal_tokens(arm, baseline, tasks, comparisons),
        gained=flips(+1),
        lost=flips(-1),
        settings=list(differences(baseline.settings, arm.settings)),
    )


def _total(activities: Sequence[Activity]) -> dict[str, Any]:
    scopes, evidence = Counter[str](), defaultdict[str, EvidenceTotals](EvidenceTotals)
    for activity in activities:
        scopes.update(activity.scopes)
        for kind, totals in activity.evidence.items():
            evidence[kind].add(totals)
    sums = {name: sum(getattr(activity, name) for activity in activities) for name in COUNTED}
    by_kind = {kind: totals.model_dump() for kind, totals in evidence.items()}
    return sums | {"scopes": dict(scopes.most_common()), "evidence": by_kind}


def _quartiles(lengths: list[int]) -> Estimate | None:
    return Estimate(*np.quantile(lengths, [0.5, 0.25, 0.75]).tolist()) if lengths else None

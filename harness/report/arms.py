"""Arms in one shape, whether from a run, from `grade` or from a stock mini folder."""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from agentttc.errors import InputError
from agentttc.harness.store.folder import GRADES_FILE, RunFolder
from agentttc.harness.store.mini_runs import distinct_names, read_stock_arm
from agentttc.harness.store.predictions import PREDICTIONS_FILE, load_patches
from agentttc.harness.store.records import Block, EpisodeRecord, GradedArm, Grades
from agentttc.harness.store.tally import Tally, outcome_of


@dataclass
class Arm:
    name: str
    dataset: str
    local_images: bool
    settings: dict[str, Any]
    repeats: dict[str, int]  # What was asked for, by task.
    episodes: list[EpisodeRecord]
    blocks: list[Block] = field(default_factory=list)
    stock_seconds: float = 0

    @cached_property
    def counts(self) -> dict[str, int]:
        return Tally(sum(self.repeats.values()), self.episodes).counts()

    @property
    def unfinished(self) -> int:
        return self.counts["error"] + self.counts["ungraded"] + self.counts["missing"]

    @cached_property
    def resolved(self) -> dict[str, int]:
        """How many of each task's repeats were resolved."""
        resolved = dict.fromkeys(self.repeats, 0)
        for episode in self.episodes:
            if episode.task in resolved:
                resolved[episode.task] += outcome_of(episode) == "resolved"
        return resolved

    @cached_property
    def wall_clock(self) -> dict[tuple[str, int], float]:
        """Each block's duration, shared among its episodes by how long they took.

        An episode that failed takes its share, but is left out: it stopped at no natural end.
        """
        durations: dict[int | None, float] = {block.number: block.seconds for block in self.blocks}
        timed = [(e, e.seconds.whole) for e in self.episodes if e.seconds and e.seconds.whole]
        busy = defaultdict[int | None, float](float)
        for episode, seconds in timed:
            busy[episode.block] += seconds
        return {
            (e.task, e.repeat): durations.get(e.block, self.stock_seconds) * seconds / busy[e.block]
            for e, seconds in timed
            if not e.failure
        }


def load_arms(paths: list[Path]) -> list[Arm]:
    found = [(path, arm) for path in paths for arm in _arms_in(path)]
    names = distinct_names([path.resolve() / arm.name for path, arm in found])
    for name, (_, arm) in zip(names, found, strict=True):
        arm.name = name
    return [arm for _, arm in found]


def _arms_in(path: Path) -> list[Arm]:
    arms, folder = [], RunFolder(path)
    if plan := folder.plan():
        blocks = folder.blocks()
        arms += [
            Arm(
                name,
                plan.dataset,
                plan.local_images,
                plan.settings | {"ttc": arm.ttc},
                arm.repeats,
                list(folder.episodes(name)),
                [block for block in blocks if block.arm == name],
            )
            for name, arm in plan.arms.items()
        ]
    if (path / GRADES_FILE).exists():
        grades = Grades.load(path / GRADES_FILE)
        arms += [_from_graded(name, arm, grades) for name, arm in grades.arms.items()]
    elif (path / PREDICTIONS_FILE).exists():
        ungraded = read_stock_arm(path, list(load_patches(path)))
        arms.append(_from_graded(path.resolve().name, ungraded, Grades(dataset="", arms={})))
    if not arms:
        raise InputError(
            f"{path} holds nothing to report. Name the --out of `agentttc run` or "
            "`agentttc grade`, or a `mini-extra swebench` folder."
        )
    return arms


def _from_graded(name: str, arm: GradedArm, grades: Grades) -> Arm:
    repeats = dict.fromkeys(arm.tasks, 1)
    return Arm(
        name,
        grades.dataset,
        grades.local_images,
        arm.settings,
        repeats,
        arm.episodes,
        stock_seconds=arm.seconds,
    )

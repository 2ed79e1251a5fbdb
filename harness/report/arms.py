"""Arms in one shape, whether from a run, from `grade` or from a stock mini folder."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from agentttc.errors import InputError
from agentttc.harness.store.folder import GRADES_FILE, PATCH_FILE, RunFolder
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
    root: Path = Path()  # The folder that the report was given.
    folder_of: Callable[[EpisodeRecord], Path | None] = lambda episode: None

    def file(self, episode: EpisodeRecord, name: str) -> Path | None:
        folder = self.folder_of(episode)
        return folder / name if folder and (folder / name).is_file() else None

    def patch(self, task: str, repeat: int) -> str:
        episode = self.played.get((task, repeat))
        path = episode and not episode.failure and self.file(episode, PATCH_FILE)
        return path.read_bytes().decode(errors="replace") if path else ""

    @cached_property
    def played(self) -> dict[tuple[str, int], EpisodeRecord]:
        return {(episode.task, episode.repeat): episode for episode in self.episodes}

    @cached_property
    def counts(self) -> dict[str, int]:
        return Tally(sum(self.repeats.values()), self.episodes).counts()

    @property
    def unfinished(self) -> int:
        return self.counts["error"] + self.counts["ungraded"] + self.counts["missing"]

    @cached_property
    def resolved_repeats(self) -> dict[str, set[int]]:
        resolved = {key for key, each in self.played.items() if outcome_of(each) == "resolved"}
        return {
            task: {repeat for repeat in range(repeats) if (task, repeat) in resolved}
            for task, repeats in self.repeats.items()
        }

    @cached_property
    def resolved(self) -> dict[str, int]:
        return {task: len(repeats) for task, repeats in self.resolved_repeats.items()}

    @cached_property
    def rates(self) -> dict[str, float]:
        return {task: self.resolved[task] / repeats for task, repeats in self.repeats.items()}

    @cached_property
    def decoded_tokens(self) -> dict[tuple[str, int], int]:
        """Of the episodes that came to a natural end."""
        episodes = self.played.items()
        return {
            key: e.activity.decoded_tokens for key, e in episodes if e.activity and not e.failure
        }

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
    for name, (path, arm) in zip(names, found, strict=True):
        arm.name, arm.root = name, path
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
                folder_of=partial(folder.folder_of, name),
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
            "`agentttc grade`, or a `mini-extra swebench` folder. For a pilot's report, run its "
            "command again."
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
        folder_of=lambda episode: Path(arm.folder, episode.task) if arm.folder else None,
    )

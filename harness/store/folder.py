"""A run's folder. An episode counts as finished once its episode.json, written last, exists."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from agentttc.config import LOG_FILE
from agentttc.harness.files import write_atomically, write_json
from agentttc.harness.store.predictions import PREDICTIONS_FILE, as_predictions
from agentttc.harness.store.records import Block, EpisodeRecord, RunPlan
from agentttc.harness.tasks import Task, load_tasks

PLAN_FILE = "run.json"
GRADES_FILE = "grades.json"
_TASKS_FILE = "tasks.json"
_EPISODE_FILE = "episode.json"
PATCH_FILE = "patch.diff"


def trajectory_name(task: str) -> str:
    return f"{task}.traj.json"


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path

    def plan(self) -> RunPlan | None:
        return RunPlan.load(self.path / PLAN_FILE) if (self.path / PLAN_FILE).exists() else None

    def tasks(self) -> list[Task]:
        return load_tasks(str(self.path / _TASKS_FILE)) if self.plan() else []

    def save_plan(self, plan: RunPlan, tasks: Sequence[Task]) -> None:
        write_json(self.path / _TASKS_FILE, [task.model_dump() for task in tasks])
        plan.save(self.path / PLAN_FILE)

    def blocks(self) -> list[Block]:
        return [Block.load(path) for path in sorted(self.path.glob("blocks/[0-9]*.json"))]

    def save_block(self, block: Block) -> None:
        block.save(self.path / "blocks" / f"{block.number:05}.json")

    def episodes(self, arm: str, repeat: int | str = "*") -> Iterator[EpisodeRecord]:
        for path in sorted((self.path / "arms" / arm).glob(f"{repeat}/*/{_EPISODE_FILE}")):
            yield EpisodeRecord.load(path)

    def save_episode(
        self, arm: str, episode: EpisodeRecord, files: dict[str, bytes] | None = None
    ) -> None:
        folder = self.folder_of(arm, episode)
        for name, content in (files or {}).items():
            write_atomically(folder / name, content)
        episode.save(folder / _EPISODE_FILE)

    def patch(self, arm: str, episode: EpisodeRecord) -> str:
        return (self.folder_of(arm, episode) / PATCH_FILE).read_bytes().decode()

    def log(self, arm: str, episode: EpisodeRecord) -> Path:
        return self.folder_of(arm, episode) / LOG_FILE

    def trajectory(self, arm: str, episode: EpisodeRecord) -> Path:
        return self.folder_of(arm, episode) / trajectory_name(episode.task)

    def write_predictions(self, arm: str, repeat: int, model: str) -> None:
        """Complete an arm's repeat as `mini-extra swebench` would have left it."""
        finished = [episode for episode in self.episodes(arm, repeat) if not episode.failure]
        if patches := {episode.task: self.patch(arm, episode) for episode in finished}:
            path = self.path / "arms" / arm / str(repeat) / PREDICTIONS_FILE
            write_json(path, as_predictions(patches, model))

    def folder_of(self, arm: str, episode: EpisodeRecord) -> Path:
        return self.path / "arms" / arm / str(episode.repeat) / episode.task

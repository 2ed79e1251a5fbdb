"""A pilot's folder. A step counts as sampled once its record, written last, exists."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field

from agentttc.harness.files import Stored, write_atomically
from agentttc.labelled.records import POOLS_FILE, LabelledPool

PLAN_FILE = "pilot.json"
_STEP_FILE, _POOL_FILE = "step.json", "pool.json"


class PilotPlan(Stored):
    """What decides the pools, and so may not change when a pilot resumes."""

    settings: dict[str, Any]
    ttc: dict[str, Any]
    rollouts: int


class TriedEffect(BaseModel):
    candidates: list[int]
    # The workspace's changes after it, or what each rollout submitted.
    patches: list[str]
    # The share of them that resolve the task, once all have a verdict.
    label: float | None = None


class PilotStep(Stored):
    task: str
    # The edits in a baseline's episode of this task, on average.
    edits: float = 0
    # Why there is no pool.
    skipped: str = ""
    effects: list[TriedEffect] = Field(default_factory=list)
    # With the rollouts, and with drafts that were no edit.
    decoded_tokens: int = 0
    # Of the pool alone: its tokens, and when it was being sampled.
    pool_tokens: int = 0
    span: tuple[float, float] | None = None

    @property
    def needs_grading(self) -> bool:
        return any(effect.label is None for effect in self.effects)


class PilotFolder:
    def __init__(self, path: Path) -> None:
        self.path = path

    def steps(self) -> Iterator[PilotStep]:
        return map(PilotStep.load, sorted(self.path.glob(f"steps/*/{_STEP_FILE}")))

    def save_step(self, step: PilotStep, pool: LabelledPool | None = None) -> None:
        folder = self.path / "steps" / step.task
        if pool:
            write_atomically(folder / _POOL_FILE, _line_of(pool))
        step.save(folder / _STEP_FILE)

    def write_pools(self, steps: Iterable[PilotStep]) -> None:
        """Put the labels beside the candidates."""
        lines = []
        for step in steps:
            if step.effects and not step.needs_grading:
                path = self.path / "steps" / step.task / _POOL_FILE
                pool = LabelledPool.model_validate_json(path.read_bytes())
                for effect in step.effects:
                    for index in effect.candidates:
                        pool.labels[index] = effect.label
                lines.append(_line_of(pool))
        write_atomically(self.path / POOLS_FILE, b"".join(lines))


def _line_of(pool: LabelledPool) -> bytes:
    return pool.model_dump_json(exclude_none=True).encode() + b"\n"

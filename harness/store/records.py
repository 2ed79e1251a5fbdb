"""What a run keeps of each episode and block, apart from mini's and swebench's own files."""

from collections import Counter
from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, Field

from agentttc.harness.files import Stored
from agentttc.log.totals import Counters

Status = Literal["resolved", "unresolved", "empty_patch", "patch_failed", "timeout", "error"]


class PatchVerdict(Stored):
    status: Status  # Only `error` is a failure of ours.
    detail: str = ""
    seconds: float = 0
    logs: str = ""  # A folder, relative to the output folder.


class EpisodeSeconds(BaseModel):
    whole: float = 0
    model: float = 0  # Drafts only.
    fan_out: float = 0
    tools: float = 0


class Activity(Counters):
    """What the model and selection did in an episode."""

    candidates: int = 0
    candidates_scored: int = 0
    scopes: Counter[str] = Field(default_factory=Counter)
    scored_lengths: list[int] = Field(default_factory=list)  # The median of each pool.
    window_lengths: list[int] = Field(default_factory=list)


COUNTED = tuple(name for name, field in Activity.model_fields.items() if field.annotation is int)


class EpisodeRecord(Stored):
    task: str
    repeat: int = 0
    exit_status: str = ""
    failure: str = ""  # Set when the fault was ours, and then the episode runs again.
    block: int | None = None
    server: int = 0
    image_id: str = ""
    notes: list[str] = Field(default_factory=list)
    seconds: EpisodeSeconds | None = None
    activity: Activity | None = None
    verdict: PatchVerdict | None = None

    @property
    def needs_grading(self) -> bool:
        return not self.failure and (self.verdict is None or self.verdict.status == "error")


class ServerRecord(BaseModel):
    url: str
    version: str | None
    model: str
    window: int | None


class Block(Stored):
    """A stretch of time in which one arm had the servers to itself."""

    number: int
    arm: str
    repeat: int
    started: datetime
    seconds: float = 0  # Until its last finished episode.
    workers: int
    gpus: float
    cache_salt: str
    servers: list[ServerRecord]


class ArmPlan(BaseModel):
    ttc: dict[str, Any]
    repeats: dict[str, int] = {}  # By task.
    probes: list[str] = []  # The digests of its trained probe, or of each fold.


class RunPlan(Stored):
    """All that has been asked of a run folder so far."""

    dataset: str
    local_images: bool = False
    settings: dict[str, Any]  # Shared by all arms.
    arms: dict[str, ArmPlan] = Field(default_factory=dict)


class GradedArm(BaseModel):
    settings: dict[str, Any] = {}
    tasks: list[str]  # With those that have no prediction.
    episodes: list[EpisodeRecord]
    seconds: float = 0  # In which any episode was running.
    folder: str = ""  # Where its trajectories were, if it had any.


class Grades(Stored):
    """The predictions that `grade` was last given, and their verdicts."""

    dataset: str
    local_images: bool = False
    arms: dict[str, GradedArm]

"""What a SWE-bench run keeps beside an episode's log: its verdict, trajectory and patch."""

import logging
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import orjson

from agentttc.config import LOG_FILE
from agentttc.secrets import known_secrets, scrub

logger = logging.getLogger(__name__)

_EPISODE_FILE = "episode.json"
_PATCH_FILE = "patch.diff"
# The report counts every other verdict as unresolved.
_OWN_OUTCOMES = ("resolved", "error", "ungraded", "missing")


@dataclass(frozen=True)
class Attempt:
    """One arm's episode on one task. Any of its files may be absent."""

    arm: str
    repeat: str
    task: str
    verdict: str
    # Of its log and its trajectory.
    folder: Path | None = None
    patch: Path | None = None
    # Whether it is only listed, to keep the page small.
    left_out: bool = False

    @property
    def key(self) -> str:
        return f"{self.arm}/{self.repeat}/{self.task}"

    @property
    def outcome(self) -> str:
        return self.verdict if self.verdict in _OWN_OUTCOMES else "unresolved"

    @property
    def log(self) -> Path | None:
        return self.folder and self.folder / LOG_FILE

    @property
    def trajectory(self) -> Path | None:
        return self.folder and self.folder / f"{self.task}.traj.json"


@dataclass
class StoredReply:
    """A reply in a trajectory, and what came of it."""

    record: str | None
    action: str
    output: str = ""
    exit_code: int | None = None


@dataclass
class Trajectory:
    replies: list[StoredReply] = field(default_factory=list)
    ending: str = ""
    patch: str | None = None


def attempts_in(root: Path) -> list[Attempt]:
    """Those of the runs under `root`, which may also be a part of one, or one episode's log."""
    files = root.rglob(_EPISODE_FILE) if root.is_dir() else [root.with_name(_EPISODE_FILE)]
    attempts = []
    for folder in sorted(file.parent for file in files if file.exists()):
        match folder.resolve().parts:
            case (*run, "arms", arm, repeat, task):
                arm = "/".join([*run[len(root.resolve().parts) :], arm])
                verdict = _verdict_in(folder / _EPISODE_FILE)
                attempts.append(Attempt(arm, repeat, task, verdict, folder, folder / _PATCH_FILE))
    return attempts


def _verdict_in(path: Path) -> str:
    try:
        episode = orjson.loads(path.read_bytes())
        return "error" if episode.get("failure") else str(episode["verdict"]["status"])
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return "ungraded"


def read_trajectory(attempt: Attempt) -> Trajectory:
    trajectory = Trajectory()
    if (path := attempt.trajectory) and path.exists():
        try:
            trajectory = _from_mini(orjson.loads(path.read_bytes()))
        except (OSError, ValueError, LookupError, TypeError, AttributeError):
            logger.warning("%s is not a whole trajectory, so the page shows none of it", path)
    # The trajectory's copy comes first, since the run has taken its secrets out of that one.
    if trajectory.patch is None and attempt.patch and attempt.patch.is_file():
        patch = attempt.patch.read_bytes().decode(errors="replace")
        trajectory.patch = scrub(patch, known_secrets())
    return trajectory


def _from_mini(stored: dict[str, Any]) -> Trajectory:
    replies: list[StoredReply] = []
    for message in stored["messages"]:
        extra = message.get("extra") or {}
        if "actions" in extra or "response" in extra:
            action = "\n\n".join(each["command"] for each in extra.get("actions", ()))
            replies.append(StoredReply(extra.get("ttc", {}).get("record"), action))
        elif "returncode" in extra and replies:
            replies[-1].output += extra.get("raw_output") or ""
            replies[-1].exit_code = replies[-1].exit_code or extra["returncode"]
    info = stored["info"]
    return Trajectory(replies, info.get("exit_status") or "", info.get("submission"))

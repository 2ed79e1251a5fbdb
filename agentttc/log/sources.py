"""The logs that a path stands for: one file, or all of a run's."""

from pathlib import Path

from agentttc.config import LOG_FILE, default_log
from agentttc.errors import LogError


def or_default(path: Path | None) -> Path:
    if path:
        return path
    if not (path := default_log()).exists():
        raise LogError(
            f"no agent has written the default log yet ({path}); name a log or a run's folder, "
            "or make a log with `agentttc demo --log FILE`"
        )
    return path


def earlier_part(log: Path) -> Path:
    """Where the default log goes when it is full."""
    return log.with_suffix(f".1{log.suffix}")


def logs_in(path: Path) -> list[Path]:
    if path == default_log() and earlier_part(path).exists():
        return [earlier_part(path), path]
    if not path.is_dir():
        return [path]
    if logs := sorted(path.rglob(LOG_FILE)):
        return logs
    raise LogError(f"{path} holds no {LOG_FILE}; give a run's folder, or the file ttc.log names")

"""The settings of `sandbox: folder`."""

import os
from pathlib import Path

from pydantic import Field, PositiveFloat, field_validator

from agentttc.settings import Settings


class FolderSettings(Settings):
    path: Path = Field(default=Path(), validate_default=True)
    """The project's folder, in which the agent's commands start."""
    run: bool = True
    """Try edits in copies. Otherwise they are applied in memory, and nothing is run."""
    read_only: tuple[Path, ...] = ()
    """More folders and files that a copy may read, such as a toolchain that is not on PATH."""
    env: dict[str, str] = Field(default_factory=dict)
    """More environment variables for a copy's commands."""
    shell: tuple[str, ...] = Field(default=("bash", "-c"), min_length=1)
    """The program and arguments that are given each command."""
    disk_gb: PositiveFloat = 0.5
    """What one copy may write, in GiB. It is held in memory."""
    memory_gb: PositiveFloat = 4.0
    """What one process of a copy may allocate, in GiB."""

    @field_validator("path")
    @classmethod
    def _anchor_path(cls, path: Path) -> Path:
        return _absolute(path)

    @field_validator("read_only")
    @classmethod
    def _anchor_paths(cls, paths: tuple[Path, ...]) -> tuple[Path, ...]:
        return tuple(map(_absolute, paths))


def _absolute(path: Path) -> Path:
    """As the user's shell names it, which may be through a link. An agent may use that name."""
    if not (path := path.expanduser()).is_absolute():
        named, real = os.getenv("PWD", ""), os.getcwd()
        is_here = os.path.isabs(named) and os.path.realpath(named) == real
        path = Path(named if is_here and ".." not in path.parts else real, path)
    return Path(os.path.normpath(path))

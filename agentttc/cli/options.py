"""The command-line options that `run`, `pilot`, `grade` and `pull` share."""

import os
from typing import TYPE_CHECKING, Annotated

from typer import Option

if TYPE_CHECKING:
    from agentttc.harness.grade.patch import GradingSettings

_TASKS = "Tasks"
_MACHINES = "Machines"

Dataset = Annotated[
    str, Option(help="verified, multilingual, smith, a Hub name or a file.", rich_help_panel=_TASKS)
]
Split = Annotated[str, Option(help="The dataset's split.", rich_help_panel=_TASKS)]
Ids = Annotated[str, Option(help="Only these tasks, separated by commas.", rich_help_panel=_TASKS)]
Filter = Annotated[
    str,
    Option("--filter", help="Only ids that start with this regex.", rich_help_panel=_TASKS),
]
Slice = Annotated[
    str, Option("--slice", help="Only these positions, such as 0:50.", rich_help_panel=_TASKS)
]
Workers = Annotated[
    int, Option("--workers", "-w", min=1, help="Jobs at a time.", rich_help_panel=_MACHINES)
]
Ray = Annotated[
    str,
    Option(
        metavar="ADDRESS", help="Spread the work over this Ray cluster.", rich_help_panel=_MACHINES
    ),
]
Mirror = Annotated[
    str,
    Option(metavar="PREFIX", help="Pull images from this registry.", rich_help_panel=_MACHINES),
]
RemoveImages = Annotated[
    bool,
    Option(
        "--remove-images",
        help="Remove each finished image that we pulled, not only when the disk needs it.",
        rich_help_panel=_MACHINES,
    ),
]
KeepImages = Annotated[
    bool, Option("--keep-images", help="Never remove an image.", rich_help_panel=_MACHINES)
]
GradeTimeout = Annotated[
    float, Option(min=1, help="Seconds for one task's tests.", rich_help_panel="Grading")
]
GradeMemory = Annotated[
    float, Option(min=0.05, help="GiB of memory for one task's tests.", rich_help_panel="Grading")
]
GradeNetwork = Annotated[
    bool,
    Option(
        "--grade-network",
        help="Give all tests the network, not only those whose script installs something.",
        rich_help_panel="Grading",
    ),
]


def grading(timeout: float, memory_gb: float, network: bool) -> "GradingSettings":
    from agentttc.harness.containers.container import ContainerLimits
    from agentttc.harness.grade.patch import GradingSettings

    limits = ContainerLimits(memory_gb=memory_gb)
    return GradingSettings(timeout=timeout, limits=limits, network=network)


def graders_beside(workers: int, ray: str) -> int:
    """A server can feed far more agents than this machine can run test suites."""
    return workers if ray else min(workers, os.cpu_count() or 1)


def comma_separated(*values: str) -> list[str]:
    return [item.strip() for value in values for item in value.split(",") if item.strip()]

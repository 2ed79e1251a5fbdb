"""What `run`, `grade` and `pull` share: an output folder, workers, and the images on them."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from agentttc.harness.containers.container import owner_of, remove_containers
from agentttc.harness.containers.images import (
    Image,
    ImageIndex,
    ensure_image,
    remove_image,
    require_room,
)
from agentttc.harness.files import GB, locked, require_space
from agentttc.harness.machines.progress import Progress
from agentttc.harness.machines.workers import Failure, WorkerJob, Workers, open_workers
from agentttc.harness.tasks import Task

logger = logging.getLogger(__name__)

_OUTPUT_SPACE = 0.1 * GB


@dataclass(frozen=True)
class Placement:
    """Where work runs. None of this changes a result, so it may change on resume."""

    workers: int = 4
    grade_workers: int | None = None
    ray: str = ""
    mirror: str = ""
    remove_images: bool = False


class Machines:
    def __init__(self, folder: Path, placement: Placement, workers: Workers) -> None:
        self.folder = folder
        self.placement = placement
        self.workers = workers
        self.owner = owner_of(folder)
        self.index = ImageIndex.of(folder)

    def require_room(self, tasks: Sequence[Task]) -> None:
        # A node of a cluster holds only its share of the images; each pull checks again.
        at_once = not (self.placement.remove_images or self.placement.ray)
        names = [task.image for task in tasks] if at_once else []
        self.workers.on_every_machine(partial(require_room, names))

    def pull(self, tasks: Sequence[Task]) -> dict[str, Image | Failure]:
        """Put each task's image on the machine that will run the task."""
        images: dict[str, Image | Failure] = {}
        jobs = (
            WorkerJob(
                task, task.instance_id, partial(ensure_image, task.image, self.placement.mirror)
            )
            for task in tasks
        )
        with Progress("Images", len(tasks)) as progress:
            for task, image in self.workers.run(jobs):
                images[task.instance_id] = image
                if isinstance(image, Failure):
                    progress.advance(f"{task.instance_id}: {image.reason}")
                else:
                    self.record(task, image)
                    progress.advance(f"pulled {task.image}" if image.pulled else "")
        return images

    def record(self, task: Task, image: Image) -> None:
        self.index.record(self.folder, task.image, image)

    def release_images(self, tasks: Sequence[Task]) -> None:
        """If asked to, remove those of the tasks' images that this folder's commands pulled."""
        if not self.placement.remove_images:
            return
        pulled = {name for name, image in self.index.images.items() if image.pulled}
        jobs = (
            WorkerJob(
                task, task.instance_id, partial(remove_image, task.image, self.placement.mirror)
            )
            for task in tasks
            if task.image in pulled
        )
        for task, result in self.workers.run(jobs):
            if isinstance(result, Failure):
                logger.warning("Could not remove %s: %s", task.image, result.reason)


@contextmanager
def open_machines(folder: Path, placement: Placement, docker: bool = True) -> Iterator[Machines]:
    with locked(folder):
        require_space(folder, _OUTPUT_SPACE)
        # We hold the folder's lock, so any container with its label is left over.
        clean_up = partial(remove_containers, owner_of(folder)) if docker else None
        with open_workers(placement.workers, placement.ray, clean_up) as workers:
            yield Machines(folder, placement, workers)

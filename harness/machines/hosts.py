"""What `run`, `grade` and `pull` share: an output folder, workers, and the images on them."""

import logging
import threading
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import TypeVar

from agentttc.errors import ConfigError, TTCError
from agentttc.harness.containers.container import owner_of, remove_containers
from agentttc.harness.containers.images import (
    Image,
    ImageIndex,
    ensure_image,
    find_image,
    has_room_to_spare,
    pull_if_room,
    remove_if_ours,
    require_room,
)
from agentttc.harness.files import GB, locked, require_space
from agentttc.harness.machines.progress import Progress
from agentttc.harness.machines.workers import Failure, WorkerJob, Workers, open_workers
from agentttc.harness.tasks import Task
from agentttc.runtime import in_thread

logger = logging.getLogger(__name__)

T = TypeVar("T")

_OUTPUT_SPACE = 0.1 * GB
_PULLS_AHEAD_AT_ONCE = 2  # Unpacking takes CPU time from the episodes beside it.


@dataclass(frozen=True)
class Placement:
    """Where work runs. None of this changes a result, so it may change on resume."""

    workers: int = 4
    grade_workers: int | None = None
    ray: str = ""
    mirror: str = ""
    # With neither, finished images are removed when the disk needs it.
    remove_images: bool = False
    keep_images: bool = False

    def __post_init__(self) -> None:
        if self.remove_images and self.keep_images:
            raise ConfigError("give either --remove-images or --keep-images, not both")


class Machines:
    def __init__(self, folder: Path, placement: Placement, workers: Workers) -> None:
        self.folder = folder
        self.placement = placement
        self.workers = workers
        self.owner = owner_of(folder)
        self.index = ImageIndex.of(folder)
        self.group_size = 4 * workers.count
        self._index_lock = threading.Lock()
        self._in_use: set[str] = set()

    def walk(
        self,
        tasks: Sequence[Task],
        size: int | None = None,
        needs_image: Callable[[Task], bool] = lambda _: True,
        before_removal: Callable[[list[Task]], None] = lambda _: None,
    ) -> Generator[list[Task], None, None]:
        """The tasks in groups, each with its images here, while the next group's are pulled.

        Earlier groups' images are removed when the disk needs it. Just before, `before_removal`
        gets their tasks. A failed pull is not raised: `pull` tries it again and gives the cause.
        """
        size = size or self.group_size
        finished: list[Task] = []
        outer = self._in_use  # Grading may walk in the middle of a run's walk.

        def make_room(coming: list[Task]) -> None:
            if self._should_remove(finished, coming):
                before_removal(finished.copy())
                self._remove(finished)
                finished[:] = [task for task in finished if task.image in self._in_use]

        try:
            for start in range(0, len(tasks), size):
                group = list(tasks[start : start + size])
                now = list(filter(needs_image, group))
                upcoming = list(filter(needs_image, tasks[start + size : start + 2 * size]))
                self._in_use = outer | {task.image for task in now + upcoming}
                make_room(now)
                self.pull(now)
                make_room(upcoming)
                with self._pulling_ahead(upcoming):
                    yield group
                finished += group
        finally:
            self._in_use = outer
        if self.placement.remove_images:
            make_room([])

    def require_room(self, tasks: Sequence[Task], size: int | None = None) -> None:
        """For the first group's images, or for all if none may be removed."""
        if not self.placement.keep_images:
            tasks = tasks[: size or self.group_size]
        # A node of a cluster holds only its share, and what we pulled before can make way.
        unknown = self.placement.ray or (self._ours() and not self.placement.keep_images)
        names = [] if unknown else [task.image for task in tasks]
        self.workers.on_every_machine(partial(require_room, names))

    def find(self, tasks: Iterable[Task]) -> dict[str, Image]:
        """By task, the images that are where their tasks will run."""
        found = self._for_each(tasks, lambda task: partial(find_image, task.image))
        return {task.instance_id: image for task, image in found if isinstance(image, Image)}

    def pull(self, tasks: Sequence[Task]) -> dict[str, Image | Failure]:
        """Put each task's image on the machine that will run the task."""
        images: dict[str, Image | Failure] = {}
        mirror = self.placement.mirror
        with Progress("Images", len(tasks)) as progress:
            pulls = self._for_each(tasks, lambda task: partial(ensure_image, task.image, mirror))
            for task, image in pulls:
                images[task.instance_id] = image
                if isinstance(image, Failure):
                    progress.advance(f"{task.instance_id}: {image.reason}")
                else:
                    self.record(task, image)
                    progress.advance(f"pulled {task.image}" if image.pulled_on else "")
        return images

    def record(self, task: Task, image: Image) -> None:
        with self._index_lock:
            self.index.record(self.folder, task.image, image)

    def release_images(self, tasks: Sequence[Task]) -> None:
        """Remove those of the tasks' images that we pulled, if asked to or if the disk needs it."""
        if self._should_remove(tasks, []):
            self._remove(tasks)

    @contextmanager
    def _pulling_ahead(self, tasks: list[Task]) -> Iterator[None]:
        ended, mirror = threading.Event(), self.placement.mirror

        def pull_all() -> None:
            with suppress(TTCError):  # The group's own pull will meet it too, and report it.
                for task, image in self._for_each(
                    takewhile(lambda _: not ended.is_set(), tasks),
                    lambda task: partial(pull_if_room, task.image, mirror),
                    _PULLS_AHEAD_AT_ONCE,
                ):
                    if isinstance(image, Image):
                        self.record(task, image)

        pulling = in_thread(pull_all)
        try:
            yield
        finally:
            ended.set()
        pulling.result()  # Those under way. The rest are pulled by all workers at once.

    def _ours(self) -> dict[str, Image]:
        with self._index_lock:
            return {name: image for name, image in self.index.images.items() if image.pulled_on}

    def _removable(self, tasks: Sequence[Task]) -> list[Task]:
        names = self._ours().keys() - self._in_use
        return [task for task in tasks if task.image in names]

    def _should_remove(self, finished: Sequence[Task], coming: Sequence[Task]) -> bool:
        if self.placement.keep_images or not self._removable(finished):
            return False
        has_room = partial(has_room_to_spare, [task.image for task in coming])
        return self.placement.remove_images or not all(self.workers.on_every_machine(has_room))

    def _remove(self, tasks: Sequence[Task]) -> None:
        ours, mirror = self._ours(), self.placement.mirror
        for task, daemon in self._for_each(
            self._removable(tasks),
            lambda task: partial(remove_if_ours, task.image, ours[task.image], mirror),
        ):
            if isinstance(daemon, Failure):
                logger.warning("Could not remove %s: %s", task.image, daemon.reason)
            elif daemon:
                with self._index_lock:
                    self.index.disown(self.folder, task.image, daemon)

    def _for_each(
        self,
        tasks: Iterable[Task],
        job_of: Callable[[Task], Callable[[], T]],
        at_once: int | None = None,
    ) -> Iterator[tuple[Task, T | Failure]]:
        jobs = (WorkerJob(task, task.instance_id, job_of(task)) for task in tasks)
        return self.workers.run(jobs, at_once)


@contextmanager
def open_machines(folder: Path, placement: Placement, docker: bool = True) -> Iterator[Machines]:
    with locked(folder):
        require_space(folder, _OUTPUT_SPACE)
        # We hold the folder's lock, so any container with its label is left over.
        clean_up = partial(remove_containers, owner_of(folder)) if docker else None
        with open_workers(placement.workers, placement.ray, clean_up) as workers:
            yield Machines(folder, placement, workers)

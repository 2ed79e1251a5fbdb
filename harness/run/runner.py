"""`agentttc run`: the arms take turns on the servers, a block of tasks at a time."""

import time
import uuid
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from statistics import fmean

from agentttc.errors import SetupError
from agentttc.harness.containers.images import Image
from agentttc.harness.grade.commands import grade_episodes
from agentttc.harness.grade.patch import GradingSettings
from agentttc.harness.machines.hosts import Machines, Placement, open_machines
from agentttc.harness.machines.progress import Progress
from agentttc.harness.machines.workers import ATTEMPTS, Failure, WorkerJob
from agentttc.harness.run.dry_runs import warn_if_no_dry_runs
from agentttc.harness.run.episode import EpisodeRequest, FinishedEpisode, play
from agentttc.harness.run.planning import Experiment, extended_plan
from agentttc.harness.run.servers import describe_server, try_arm
from agentttc.harness.run.testbed import Assignment, warm_up
from agentttc.harness.store.folder import RunFolder
from agentttc.harness.store.records import Block, EpisodeRecord
from agentttc.harness.tasks import Task


@dataclass(frozen=True)
class Schedule:
    block_size: int | None = None  # In tasks. By default, four for each worker.
    gpus: float | None = None  # In all servers. By default, one in each.
    grading: GradingSettings | None = GradingSettings()  # noqa: RUF009


def run(experiment: Experiment, out: Path, placement: Placement, schedule: Schedule) -> int:
    """Play and grade what `out` still lacks. Returns how many episodes failed on our side."""
    docker = experiment.setup.uses_docker or schedule.grading is not None
    with open_machines(out, placement, docker) as machines:
        return _Run(experiment, machines, schedule).finish()


class _Run:
    def __init__(self, experiment: Experiment, machines: Machines, schedule: Schedule) -> None:
        self._experiment = experiment
        self._setup = experiment.setup
        self._machines = machines
        self._schedule = schedule
        self._folder = RunFolder(machines.folder)
        self._block_number = max((block.number for block in self._folder.blocks()), default=0)
        self._warm: set[str] = set()
        self._durations = defaultdict[str, list[float]](list)
        self._waiting = {
            (arm, repeat): {task.instance_id for task in experiment.tasks}
            for arm in experiment.arms
            for repeat in range(experiment.repeats)
        }
        for (arm, repeat), waiting in self._waiting.items():
            for episode in self._folder.episodes(arm, repeat):
                if not episode.failure and episode.seconds:
                    waiting.discard(episode.task)
                    self._durations[arm].append(episode.seconds.whole)
        self._progress = Progress("Episodes", sum(map(len, self._waiting.values())))

    def finish(self) -> int:
        plan, known_tasks = extended_plan(self._folder, self._experiment)
        self._check_first()
        self._folder.save_plan(plan, known_tasks)

        tasks, arms = self._experiment.tasks, list(self._experiment.arms)
        repeats = range(self._experiment.repeats)
        groups = self._machines.walk(
            tasks,
            self._schedule.block_size,
            needs_image=lambda task: self._setup.uses_docker and self._is_waiting(task),
            before_removal=self._grade,
        )
        try:
            with closing(groups):
                for number, group in enumerate(groups):
                    self._take_turns(group, number)
        finally:
            for arm, repeat in self._waiting:
                self._folder.write_predictions(arm, repeat, self._setup.model["model_name"])
        self._grade(tasks)

        names = {task.instance_id for task in tasks}
        return sum(
            bool(episode.failure or (self._schedule.grading and episode.needs_grading))
            for arm in arms
            for episode in self._folder.episodes(arm)
            if episode.task in names and episode.repeat in repeats
        )

    def _is_waiting(self, task: Task) -> bool:
        return any(task.instance_id in names for names in self._waiting.values())

    def _check_first(self) -> None:
        """Whatever would stop or weaken the run should show before hours of work."""
        tasks = list(filter(self._is_waiting, self._experiment.tasks))
        if not tasks:
            return  # Grading needs no server.
        configs = [ttc for arm in self._experiment.configs.values() for ttc in arm.values()]
        if self._setup.uses_docker:
            self._machines.require_room(tasks, self._schedule.block_size)
        for ttc in {id(ttc): ttc for ttc in configs}.values():
            try_arm(self._setup, ttc)
        warn_if_no_dry_runs(
            self._machines, self._setup, self._experiment.arms, self._first_with_image(tasks)
        )

    def _first_with_image(self, tasks: list[Task]) -> Task:
        failures = []
        for task in tasks:
            if not isinstance(image := self._fetch([task]).get(task.instance_id), Failure):
                return task
            failures.append(image.reason)
        raise SetupError(f"No task has a usable image. {failures[0]}")

    def _take_turns(self, tasks: list[Task], group_number: int) -> None:
        arms = list(self._experiment.arms)
        with self._progress:
            for repeat in range(self._experiment.repeats):
                # The lead rotates, so that neither drift nor the pulls beside it favour an arm.
                lead = (group_number + repeat) % len(arms)
                for arm in arms[lead:] + arms[:lead]:
                    for attempt in range(1, ATTEMPTS + 1):
                        waiting = [t for t in tasks if t.instance_id in self._waiting[arm, repeat]]
                        if waiting:
                            self._play_block(arm, repeat, waiting, last_try=attempt == ATTEMPTS)

    def _play_block(self, arm: str, repeat: int, tasks: list[Task], last_try: bool) -> None:
        images = self._fetch(tasks)
        ready = []
        for task in tasks:
            if isinstance(image := images.get(task.instance_id), Failure):
                self._keep(arm, _failed(task, repeat, image), last_try)
            else:
                ready.append(task)
        if not ready:
            return
        block = self._new_block(arm, repeat)
        self._progress.describe(f"{arm}, repeat {repeat + 1}")
        load = Counter(dict.fromkeys(range(len(self._setup.urls) or 1), 0))
        started = time.monotonic()
        for (task, server), result in self._machines.workers.run(self._jobs(block, ready, load)):
            load[server] -= 1
            played = _failed(task, repeat, result) if isinstance(result, Failure) else result
            image = images.get(task.instance_id)
            played.episode.block, played.episode.server = block.number, server
            played.episode.image_id = image.id if isinstance(image, Image) else ""
            if not played.episode.failure:
                block.seconds = time.monotonic() - started
                self._folder.save_block(block)
            self._keep(arm, played, last_try)

    def _new_block(self, arm: str, repeat: int) -> Block:
        self._block_number += 1
        gpus = self._schedule.gpus
        return Block(
            number=self._block_number,
            arm=arm,
            repeat=repeat,
            started=datetime.now(UTC),
            workers=self._machines.workers.count,
            gpus=len(self._setup.urls) if gpus is None else gpus,
            # New for each block, so that an arm is not helped by its own earlier repeat either.
            cache_salt=f"{arm}-{uuid.uuid4().hex}",
            servers=[describe_server(self._setup, url) for url in self._setup.urls],
        )

    def _jobs(
        self, block: Block, tasks: list[Task], load: Counter[int]
    ) -> Iterator[WorkerJob[tuple[Task, int], FinishedEpisode]]:
        """Drawn as workers come free. An episode stays on the server that is least busy then."""
        for task in tasks:
            server = min(load, key=load.__getitem__)
            load[server] += 1
            order = EpisodeRequest(
                task=Assignment.of(task),
                arm=block.arm,
                repeat=block.repeat,
                setup=self._setup,
                ttc=self._experiment.configs[block.arm][task.instance_id],
                url=self._setup.urls[server] if self._setup.urls else None,
                cache_salt=block.cache_salt,
                owner=self._machines.owner,
                mirror=self._machines.placement.mirror,
            )
            yield WorkerJob((task, server), task.instance_id, partial(play, order))

    def _keep(self, arm: str, played: FinishedEpisode, last_try: bool) -> None:
        episode = played.episode
        self._folder.save_episode(arm, episode, played.files)
        name = f"{arm} {episode.task}"
        if episode.failure and not last_try:
            self._progress.note(f"{name} will be tried again: {episode.failure}")
            return
        self._waiting[arm, episode.repeat].discard(episode.task)
        event = f"{name} failed: {episode.failure}"
        if not episode.failure and episode.seconds:
            self._durations[arm].append(episode.seconds.whole)
            event = f"{name} {episode.exit_status} in {episode.seconds.whole:.0f} s"
        self._progress.advance(event, self._seconds_left())

    def _seconds_left(self) -> float:
        means = {arm: fmean(seconds) for arm, seconds in self._durations.items()}
        unseen = max(means.values(), default=0)
        at_once = min(self._machines.workers.count, len(self._experiment.tasks))
        work = (len(tasks) * means.get(arm, unseen) for (arm, _), tasks in self._waiting.items())
        return sum(work) / at_once

    def _fetch(self, tasks: Sequence[Task]) -> dict[str, Image | Failure]:
        if self._setup.uses_docker:
            return self._machines.pull(tasks)
        warm = partial(warm_up, self._setup, mirror=self._machines.placement.mirror)
        cold = [Assignment.of(task) for task in tasks if task.instance_id not in self._warm]
        jobs = (WorkerJob(task.instance_id, task.instance_id, partial(warm, task)) for task in cold)
        results = dict(self._machines.workers.run(jobs))
        self._warm.update(name for name, failure in results.items() if not failure)
        return {name: failure for name, failure in results.items() if failure}

    def _grade(self, tasks: Sequence[Task]) -> None:
        """Never during a block: the tests would take CPU time from one arm's tools."""
        if settings := self._schedule.grading:
            grade_episodes(self._machines, settings, tasks, list(self._experiment.arms))


def _failed(task: Task, repeat: int, failure: Failure) -> FinishedEpisode:
    return FinishedEpisode(
        EpisodeRecord(task=task.instance_id, repeat=repeat, failure=failure.reason), {}
    )

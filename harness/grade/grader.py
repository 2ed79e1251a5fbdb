"""Grading many patches, each at most once: verdicts are kept under a hash of their inputs."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

from agentttc.harness.files import write_atomically
from agentttc.harness.grade.patch import Graded, GradingSettings, grade_patch, verdict_key
from agentttc.harness.machines.hosts import Machines
from agentttc.harness.machines.progress import Progress
from agentttc.harness.machines.workers import ATTEMPTS, Failure, WorkerJob
from agentttc.harness.store.records import PatchVerdict
from agentttc.harness.tasks import Task

_VERDICT_FILE = "verdict.json"


class Submission(NamedTuple):
    task: str
    patch: str


class Grader:
    def __init__(self, machines: Machines, settings: GradingSettings) -> None:
        self._machines = machines
        self._settings = settings

    def grade(
        self, tasks: Sequence[Task], submissions: Sequence[Submission]
    ) -> Iterator[tuple[Submission, PatchVerdict]]:
        """A verdict for each distinct submission to one of `tasks`, as it comes."""
        by_id = {task.instance_id: task for task in tasks}
        known = self.look_up(tasks, submissions)
        yield from ((each, verdict) for each, verdict in known.items() if verdict)
        waiting = [each for each, verdict in known.items() if not verdict]

        at_once = self._machines.placement.grade_workers
        with Progress("Grading", len(waiting)) as progress:
            for attempt in range(1, ATTEMPTS + 1):
                jobs, waiting = [self._job(by_id[each.task], each) for each in waiting], []
                for each, result in self._machines.workers.run(jobs, at_once):
                    if not isinstance(result, Failure):
                        verdict = self._keep(by_id[each.task], each.patch, result)
                        progress.advance(f"{each.task} {verdict.status}")
                    elif attempt == ATTEMPTS:
                        verdict = PatchVerdict(status="error", detail=result.reason)
                        progress.advance(f"{each.task} could not be graded: {result.reason}")
                    else:
                        waiting.append(each)
                        continue
                    yield each, verdict

    def look_up(
        self, tasks: Sequence[Task], submissions: Sequence[Submission]
    ) -> dict[Submission, PatchVerdict | None]:
        """Each distinct submission to one of `tasks`, and its verdict if that needs no test run."""
        by_id = {task.instance_id: task for task in tasks}
        distinct = [each for each in dict.fromkeys(submissions) if each.task in by_id]
        found = self._machines.find(by_id[name] for name in {each.task for each in distinct})

        def known(task: Task, patch: str) -> PatchVerdict | None:
            if not patch.strip():
                return PatchVerdict(status="empty_patch")
            # The image that it has now or, if that has been removed, had last.
            image = found.get(task.instance_id) or self._machines.index.images.get(task.image)
            return self._cached(task, patch, image.id) if image else None

        return {each: known(by_id[each.task], each.patch) for each in distinct}

    def _job(self, task: Task, submission: Submission) -> WorkerJob[Submission, Graded]:
        owner, mirror = self._machines.owner, self._machines.placement.mirror
        work = partial(grade_patch, task, submission.patch, self._settings, owner, mirror)
        return WorkerJob(submission, task.instance_id, work)

    def _logs(self, task: Task, patch: str, image_id: str) -> str:
        return f"verdicts/{verdict_key(task, patch, image_id, self._settings)}"

    def _cached(self, task: Task, patch: str, image_id: str) -> PatchVerdict | None:
        path = self._machines.folder / self._logs(task, patch, image_id) / _VERDICT_FILE
        if not path.exists():
            return None
        verdict = PatchVerdict.load(path)
        has_more_time = verdict.status == "timeout" and verdict.seconds < self._settings.timeout
        return None if has_more_time else verdict

    def _keep(self, task: Task, patch: str, graded: Graded) -> PatchVerdict:
        verdict = graded.verdict.model_copy(
            update={"logs": self._logs(task, patch, graded.image.id)}
        )
        folder = self._machines.folder / verdict.logs
        self._machines.record(task, graded.image)
        for name, content in graded.logs.items():
            write_atomically(folder / name, content)
        verdict.save(folder / _VERDICT_FILE)
        return verdict

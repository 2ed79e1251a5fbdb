"""`agentttc pilot`: one pool for each task of the baseline, sampled and then labelled."""

import random
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import cycle
from pathlib import Path
from statistics import fmean
from typing import Any

from agentttc.config import TTCConfig, explained, merge
from agentttc.errors import CapabilityError, ConfigError, InputError
from agentttc.harness.files import list_briefly
from agentttc.harness.grade.grader import Grader, Submission
from agentttc.harness.grade.patch import GradingSettings
from agentttc.harness.machines.hosts import Machines, Placement, open_machines
from agentttc.harness.machines.progress import Progress
from agentttc.harness.machines.workers import ATTEMPTS, Failure, WorkerJob
from agentttc.harness.pilot.baseline import BaselineRun, messages_in
from agentttc.harness.pilot.history import edits_in
from agentttc.harness.pilot.records import PLAN_FILE, PilotFolder, PilotPlan, PilotStep
from agentttc.harness.pilot.sampling import SampledStep, StepOrder, sample_step
from agentttc.harness.pilot.snapshot import remove_snapshots
from agentttc.harness.run.dry_runs import warn_if_no_dry_runs
from agentttc.harness.run.servers import try_arm
from agentttc.harness.run.setup import Setup
from agentttc.harness.run.testbed import Assignment
from agentttc.harness.store.differences import as_saved, differences
from agentttc.harness.store.folder import RunFolder
from agentttc.harness.tasks import Task
from agentttc.secrets import redact

_A_DAY = 86_400
# Under a user's settings: all the evidence, and no limit that would cut a pool short.
_GENEROUS = {"evidence": {"judge": "auto"}, "limits": {"deadline": _A_DAY, "stall": 600}}
# Self-certainty takes the plugin, and the server that lacks it still gives confidence.
_EVERY_SIGNAL = {"name": "self-certainty", "with_confidence": True, "think_first": False}
_CONFIDENCE = {"name": "consilience", "think_first": False}
_VARIED = {"preset", "n", "strategy", "waves", "trigger", "filter", "scope"}


@dataclass(frozen=True)
class Pilot:
    baseline: BaselineRun
    tasks: list[Task]
    setup: Setup
    n: int
    # With none, a label is the verdict on the patch as it stands after the edit.
    rollouts: int
    # The user's `ttc` section.
    ttc: dict[str, Any]
    grading: GradingSettings

    def __post_init__(self) -> None:
        if varied := sorted(self.ttc.keys() & _VARIED):
            raise ConfigError(
                f"--ttc: remove {', '.join(varied)}. A pilot samples --n whole candidates, and "
                "`agentttc rescore --set` tries such settings on them afterwards."
            )

    def config(self, strategy: dict[str, Any]) -> TTCConfig:
        """Every candidate is decoded whole and tried, so that any selector can be replayed."""
        whole = {"n": self.n, "waves": False, "early_start": False, "log": None}
        evidence = {"finalists": self.n, "weights": {"strategy": 0}}
        settings = merge(merge(_GENEROUS, self.ttc), whole | {"evidence": evidence})
        with explained(TTCConfig, "--ttc"):
            return TTCConfig(**settings | {"strategy": strategy})


def run_pilot(pilot: Pilot, out: Path, placement: Placement) -> int:
    """Sample and label what `out` still lacks. Returns how many tasks failed on our side."""
    if RunFolder(out).plan():
        raise InputError(f"{out} holds a run. Give the pilot an --out of its own.")
    with open_machines(out, placement) as machines:
        machines.workers.on_every_machine(partial(remove_snapshots, machines.owner))
        return _PilotRun(pilot, machines).finish()


class _PilotRun:
    def __init__(self, pilot: Pilot, machines: Machines) -> None:
        self._pilot, self._machines = pilot, machines
        self._folder = PilotFolder(machines.folder)
        self._steps = {step.task: step for step in self._folder.steps()}
        self._urls = cycle(pilot.setup.urls)
        self._ttc = pilot.config(_CONFIDENCE)

    def finish(self) -> int:
        plan = self._checked_plan()
        if unsampled := [task for task in self._pilot.tasks if task.instance_id not in self._steps]:
            self._machines.require_room(unsampled)
            self._check_servers()
            self._machines.pull(unsampled[:1])
            selectors = {"every selector": self._ttc}
            warn_if_no_dry_runs(self._machines, self._pilot.setup, selectors, unsampled[0])
        plan.save(self._folder.path / PLAN_FILE)
        try:
            with closing(self._machines.walk(self._unfinished())) as groups:
                for group in groups:
                    self._sample([task for task in group if task.instance_id not in self._steps])
                    self._label(group)
        finally:
            self._folder.write_pools(self._steps[task] for task in sorted(self._steps))
        return len(self._unfinished())

    def _unfinished(self) -> list[Task]:
        done = {task for task, step in self._steps.items() if not step.needs_grading}
        return [task for task in self._pilot.tasks if task.instance_id not in done]

    def _checked_plan(self) -> PilotPlan:
        pilot, path = self._pilot, self._folder.path / PLAN_FILE
        plan = PilotPlan(
            settings=as_saved(pilot.setup.settings()),
            ttc=redact(as_saved(pilot.ttc | {"n": pilot.n})),
            rollouts=pilot.rollouts,
        )
        former = PilotPlan.load(path) if self._steps and path.exists() else plan
        if changed := list(map(str, differences(former.model_dump(), plan.model_dump()))):
            raise ConfigError(
                f"The pilot in {self._folder.path} began with other settings: "
                f"{list_briefly(changed)}. Undo that, or use another --out."
            )
        return plan

    def _check_servers(self) -> None:
        try:
            try_arm(self._pilot.setup, richer := self._pilot.config(_EVERY_SIGNAL))
            self._ttc = richer
        except CapabilityError:
            try_arm(self._pilot.setup, self._ttc)

    def _sample(self, tasks: Sequence[Task]) -> None:
        with Progress("Pools", len(tasks)) as progress:
            for attempt in range(1, ATTEMPTS + 1):
                waiting = [task for task in tasks if task.instance_id not in self._steps]
                for task, result in self._machines.workers.run(self._jobs(waiting)):
                    if not isinstance(result, Failure):
                        self._folder.save_step(*result)
                        self._steps[task] = step = result.step
                        found = f"has {len(step.effects)} distinct effects"
                        event = f"is skipped: {step.skipped}" if step.skipped else found
                        progress.advance(f"{task} {event}")
                    elif attempt == ATTEMPTS:
                        progress.advance(f"{task} failed: {result.reason}")

    def _jobs(self, tasks: Sequence[Task]) -> Iterator[WorkerJob[str, SampledStep]]:
        pilot, machines = self._pilot, self._machines
        format = pilot.setup.new_model(self._ttc, next(self._urls)).action_format
        for task in tasks:
            name = task.instance_id
            episodes = [messages_in(path) for path in pilot.baseline.trajectories[name]]
            edits = [edits_in(messages, format) for messages in episodes]
            step = PilotStep(task=name, edits=fmean(map(len, edits)))
            if not any(edits):
                step.skipped = (
                    "the agent made no edit" if any(episodes) else "no trajectory is whole"
                )
                yield WorkerJob(name, name, partial(SampledStep, step))
                continue
            messages, positions = next(
                pair for pair in zip(episodes, edits, strict=True) if pair[1]
            )
            position = random.Random(name).choice(positions) if pilot.rollouts else positions[-1]
            order = StepOrder(
                step=step,
                task=Assignment.of(task),
                messages=messages[:position],
                setup=pilot.setup,
                ttc=self._ttc,
                rollouts=pilot.rollouts,
                url=next(self._urls),
                owner=machines.owner,
                mirror=machines.placement.mirror,
            )
            yield WorkerJob(name, name, partial(sample_step, order))

    def _label(self, tasks: Sequence[Task]) -> None:
        steps = [step for task in tasks if (step := self._steps.get(task.instance_id))]
        submissions = [
            Submission(step.task, patch)
            for step in steps
            for effect in step.effects
            for patch in effect.patches
        ]
        verdicts = dict(Grader(self._machines, self._pilot.grading).grade(tasks, submissions))
        for step in steps:
            for effect in step.effects:
                statuses = [verdicts[Submission(step.task, p)].status for p in effect.patches]
                if "error" not in statuses:
                    effect.label = statuses.count("resolved") / len(statuses)
            self._folder.save_step(step)

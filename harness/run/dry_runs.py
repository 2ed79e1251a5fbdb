"""Finding out, before a run, whether its candidates can be tried in copies of a container."""

import logging
from collections.abc import Mapping
from functools import partial

from agentttc.config import TTCConfig
from agentttc.harness.environment import SandboxEnvironment
from agentttc.harness.machines.hosts import Machines
from agentttc.harness.machines.workers import Failure, WorkerJob
from agentttc.harness.run.setup import Setup
from agentttc.harness.tasks import Task
from agentttc.runtime import run_sync

logger = logging.getLogger(__name__)

_SECONDS = 60


def warn_if_no_dry_runs(
    machines: Machines, setup: Setup, arms: Mapping[str, TTCConfig], task: Task
) -> None:
    """Makes one copy of a container of `task`, whose image must be here."""
    if not (names := [name for name, ttc in arms.items() if _uses_copies(ttc)]):
        return
    problem: str | Failure = "Only Docker can copy a container."
    if setup.uses_docker:
        job = WorkerJob(None, task.instance_id, partial(_try_a_copy, task.image, machines.owner))
        ((_, problem),) = machines.workers.run([job])
    if problem:
        logger.warning(
            "Dry runs cannot work for %s, so %s will pick without trying edits or running checks. "
            "%s If that is not what you want to measure, press Ctrl-C now.",
            task.instance_id,
            ", ".join(names),
            problem.reason if isinstance(problem, Failure) else problem,
        )


def _uses_copies(ttc: TTCConfig) -> bool:
    kinds = ttc.evidence.kinds(has_sandbox=True)
    return ttc.n > 1 and ttc.sandbox.name == "auto" and any(kind.needs_sandbox for kind in kinds)


def _try_a_copy(image: str, owner: str) -> str:
    environment = SandboxEnvironment(image=image, owner=owner)
    try:
        assert environment.sandbox
        (trial,) = run_sync(environment.sandbox.try_each([["true"]], _SECONDS, _SECONDS))
    finally:
        environment.cleanup()
    return "" if trial and trial.results[0].exit_code == 0 else "No command runs in a copy."

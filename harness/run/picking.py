"""Makes one set of predictions from several, by picking a patch for each task."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from agentttc.config import TTCConfig
from agentttc.errors import InputError, TTCError
from agentttc.evidence.sandbox import Sandbox
from agentttc.harness.containers.images import find_image
from agentttc.harness.environment import SandboxEnvironment
from agentttc.harness.run.testbed import Assignment, prepare
from agentttc.harness.tasks import Task
from agentttc.pick.patches import PickedPatch, pick_patch
from agentttc.runtime import run_sync


def pick_for_tasks(
    predictions: Sequence[Mapping[str, str]], tasks: Sequence[Task], config: TTCConfig
) -> Iterator[tuple[str, PickedPatch, bool]]:
    """Each task's pick, and whether it had a sandbox. Of a task, only its image is used."""
    if any(task.kind == "plain" for task in tasks):
        raise InputError("Only git patches can be picked among, and plain tasks have none.")
    for task in tasks:
        patches = [each.get(task.instance_id, "") for each in predictions]
        with _sandbox_of(Assignment.of(task), config) as sandbox:
            picked = run_sync(pick_patch(patches, {}, config, sandbox))
        yield task.instance_id, picked, sandbox is not None


@contextmanager
def _sandbox_of(task: Assignment, config: TTCConfig) -> Iterator[Sandbox | None]:
    """Copies of the task's container, if its image is on this machine. Nothing is pulled."""
    if config.sandbox.name != "auto" or not _is_here(image := task.image):
        yield config.sandbox.instance
        return
    environment = SandboxEnvironment(image=image, cwd="/testbed", env={"BASH_ENV": "/root/.bashrc"})
    try:
        prepare(environment, task)
        yield environment.sandbox
    finally:
        environment.cleanup()


def _is_here(image: str) -> bool:
    try:
        return find_image(image) is not None
    except TTCError:  # There is no Docker, and the diffs can still vote.
        return False

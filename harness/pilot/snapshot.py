"""A rebuilt container's state, kept so that each candidate can start from it."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from agentttc.harness.containers.changes import changes_of, replay_changes
from agentttc.harness.containers.container import (
    DOCKER_ERRORS,
    LABEL,
    ContainerError,
    connect,
    docker_errors,
)
from agentttc.harness.environment import SandboxEnvironment
from agentttc.harness.run.testbed import Assignment


class Snapshot:
    def __init__(self, environment: SandboxEnvironment, task: Assignment) -> None:
        assert environment.container
        self._settings = environment.config.model_dump()
        self._image = self._changes = ""
        if task.kind == "plain":  # Its result is what differs from its own image, so that stays.
            self._changes = changes_of(environment.container)
        else:
            with docker_errors("keep a container's state"):
                self._image = connect().api.commit(environment.container.id)["Id"]
            self._settings["image"] = self._image

    @contextmanager
    def restored(self) -> Iterator[SandboxEnvironment]:
        environment = SandboxEnvironment(**self._settings)
        try:
            assert environment.container
            if self._changes and (problem := replay_changes(environment.container, self._changes)):
                raise ContainerError(problem)
            yield environment
        finally:
            environment.cleanup()

    def close(self) -> None:
        if self._image:
            with suppress(*DOCKER_ERRORS):
                _remove(self._image)


def remove_snapshots(owner: str) -> None:
    """Those that a killed pilot left. An image has the label of the container that it came from."""
    with docker_errors("remove images"):
        for image in connect().api.images(quiet=True, filters={"label": f"{LABEL}={owner}"}):
            _remove(image)


def _remove(image: str) -> None:
    connect().api.remove_image(image, force=True, noprune=True)

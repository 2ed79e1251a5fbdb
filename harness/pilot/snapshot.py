"""A rebuilt container, kept as an image so that each candidate can start from the same state."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from agentttc.harness.containers.container import DOCKER_ERRORS, LABEL, connect, docker_errors
from agentttc.harness.environment import SandboxEnvironment


class Snapshot:
    def __init__(self, environment: SandboxEnvironment) -> None:
        self._settings = environment.config.model_dump()
        with docker_errors("keep a container's state"):
            self._image: str = connect().api.commit(environment.container_id)["Id"]

    @contextmanager
    def restored(self) -> Iterator[SandboxEnvironment]:
        environment = SandboxEnvironment(**self._settings | {"image": self._image})
        try:
            yield environment
        finally:
            environment.cleanup()

    def close(self) -> None:
        with suppress(*DOCKER_ERRORS):
            connect().api.remove_image(self._image, force=True, noprune=True)


def remove_snapshots(owner: str) -> None:
    """Those that a killed pilot left. An image has the label of the container that it came from."""
    with docker_errors("remove images"):
        for image in connect().api.images(quiet=True, filters={"label": f"{LABEL}={owner}"}):
            connect().api.remove_image(image, force=True, noprune=True)

"""The agent's shell: mini-swe-agent's Docker environment, on one of our containers."""

import os
import re
import sys
from typing import Any

from minisweagent.environments.docker import DockerEnvironment
from pydantic import Field, PositiveFloat

from agentttc.adapters.mini.workspace import offer_sandbox
from agentttc.errors import ConfigError
from agentttc.harness.containers.container import Container, ContainerLimits
from agentttc.harness.containers.images import ensure_image
from agentttc.harness.containers.sandbox import AgentShell, Copies
from agentttc.secrets import keep_secret, secrets_in

_USE_IMAGE = "use-image "
# The columns that mini itself looks in. Its default datasets have only the last.
STARTUP_COMMAND = "use-image {{ image_name | d(docker_image, true) | d(instance_id, true) }}"
_INSTANCE_ID = re.compile(r"[\w.-]+__[\w.-]+-\d+")


class SandboxConfig(ContainerLimits):
    image: str = ""
    """The Docker image. If it is empty, the first command must be `use-image NAME`."""
    cwd: str = "/"
    """The folder in which each command starts."""
    env: dict[str, str] = Field(default_factory=dict)
    """Environment variables for each command."""
    forward_env: list[str] = Field(default_factory=list)
    """Names of our own environment variables to pass on. `env` wins over them."""
    timeout: PositiveFloat = 60
    """Seconds for one command. Then it is killed with its children."""
    interpreter: list[str] = Field(default=["bash", "-c"])
    """The program and arguments that are given each command."""
    network: bool = False
    """Whether the container has a network."""
    owner: str = "mini"
    """The value of the label `agentttc.owner`, by which leftover containers are found."""


class SandboxEnvironment(DockerEnvironment):
    """No network, limited resources, no lifetime, and timeouts that kill.

    Our model class gets copies of its container from it, to try edits in.

    `mini-extra swebench` gives the task's image to its own classes only. This one takes it from
    `run.env_startup_command`, which is to be STARTUP_COMMAND.
    """

    config: Any
    container: Container | None = None

    def __init__(self, **settings: Any) -> None:
        super().__init__(config_class=SandboxConfig, **settings)

    def _start_container(self) -> None:
        config = self.config
        keep_secret(secrets_in(config.env))
        if config.image:
            self.container = Container(
                config.image, limits=config, owner=config.owner, network=config.network
            )
            self.container_id = self.container.id

    def execute(
        self, action: dict[str, Any], cwd: str = "", *, timeout: float | None = None
    ) -> dict[str, Any]:
        command = action.get("command", "")
        if self.container is None:
            return self._use_image(command)
        timeout = timeout or self.config.timeout
        output = self.container.run(
            [*self.config.interpreter, command],
            cwd=cwd or self.config.cwd,
            env=self._variables(),
            timeout=timeout,
        )
        result = {"output": output.text, "returncode": output.exit_code, "exception_info": ""}
        if output.exit_code is None:
            message = f"The command timed out after {timeout:g} seconds and was killed."
            result |= {"returncode": -1, "exception_info": message}
        self._check_finished(result)
        return result

    def move_to(self, cwd: str) -> None:
        self.config = self.config.model_copy(update={"cwd": cwd})

    @property
    def sandbox(self) -> Copies | None:
        config = self.config
        shell = AgentShell(config.interpreter, config.cwd, self._variables())
        return Copies(self.container.id, shell, config, config.owner) if self.container else None

    def get_template_vars(self, **kwargs: Any) -> dict[str, Any]:
        offer_sandbox(self.sandbox)
        variables: dict[str, Any] = super().get_template_vars(**kwargs)
        return variables

    def cleanup(self) -> None:
        # mini also calls this as Python exits, when the container goes by itself.
        if self.container is not None and not sys.is_finalizing():
            self.container.remove()
            self.container = self.container_id = None

    def _variables(self) -> dict[str, str]:
        forwarded = {key: os.environ[key] for key in self.config.forward_env if key in os.environ}
        return forwarded | dict(self.config.env)

    def _use_image(self, command: str) -> dict[str, Any]:
        if not command.startswith(_USE_IMAGE):
            raise ConfigError(
                "The environment has no container. Set environment.image, or under "
                f'`mini-extra swebench`, run.env_startup_command: "{STARTUP_COMMAND}".'
            )
        image = command.removeprefix(_USE_IMAGE).strip()
        if _INSTANCE_ID.fullmatch(image):
            from minisweagent.run.benchmarks.swebench import get_swebench_docker_image_name

            image = get_swebench_docker_image_name({"instance_id": image})
        ensure_image(image)
        self.config = self.config.model_copy(update={"image": image})
        self._start_container()
        return {"output": "", "returncode": 0, "exception_info": ""}

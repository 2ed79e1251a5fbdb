"""Throw-away copies of a running container, for evidence to try edits in.

A second container, from the same image, runs copier.py. It needs the right to mount, so it only
ever executes that script and the image's own Python, never a file that the agent could have
changed. Like all our containers, it ends with the process that started it.
"""

import asyncio
import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from agentttc.evidence.copies.program import AT_ONCE, GRACE_SECONDS, program_of, trials_in
from agentttc.evidence.sandbox import Trial
from agentttc.harness.containers.container import (
    Container,
    ContainerError,
    ContainerLimits,
    connect,
    docker_errors,
)
from agentttc.runtime import in_thread
from agentttc.secrets import redact

_SCRIPT, _JOB = "/agentttc-copier.py", "/agentttc-job.json"
_MAX_OUTPUT = 2**29


class AgentShell(NamedTuple):
    """How the agent's commands are run."""

    interpreter: Sequence[str]
    cwd: str
    env: Mapping[str, str]


class Copies:
    def __init__(
        self, container_id: str, shell: AgentShell, limits: ContainerLimits, owner: str
    ) -> None:
        self._container_id, self._shell = container_id, shell
        self._limits, self._owner = limits, owner
        shown = redact(dict(shell.env))
        self._secrets = [value for name, value in shell.env.items() if shown[name] != value]

    async def try_each(
        self, scripts: Sequence[Sequence[str]], timeout: float, deadline: float
    ) -> list[Trial | None]:
        job = {
            "scripts": scripts,
            "timeout": timeout,
            "deadline": deadline,
            "at_once": AT_ONCE,
            # What a copy writes is held in memory. All together get half of the limit.
            "bytes": int(self._limits.memory_gb * 2**30 / 2 / AT_ONCE),
            **self._shell._asdict(),
        }
        starting = in_thread(self._start)
        try:
            copier = await asyncio.wrap_future(starting)
            return await asyncio.wrap_future(in_thread(lambda: self._run(copier, job)))
        finally:  # Removing it also ends a run that was cancelled. The agent need not wait.
            with suppress(RuntimeError):  # No thread starts as Python exits; the copier goes too.
                in_thread(lambda: starting.result().remove())

    def _start(self) -> Container:
        with docker_errors("look at the agent's container"):
            original = connect().api.inspect_container(self._container_id)
        if original["HostConfig"]["PidMode"]:  # Process 1 would be another's, perhaps the host's.
            raise ContainerError("A container that shares its processes cannot be copied.")
        return Container(
            original["Image"],
            limits=self._limits,
            owner=self._owner,
            capabilities=["SYS_ADMIN", "SYS_PTRACE", "NET_ADMIN"],
            pid_mode=f"container:{self._container_id}",
            security_opt=["apparmor=unconfined"],
        )

    def _run(self, copier: Container, job: dict[str, Any]) -> list[Trial | None]:
        script = program_of(__package__, "copier.py").encode()
        copier.write({_SCRIPT: script, _JOB: json.dumps(job).encode()})
        output = copier.run(
            ["python3", "-I", "-S", _SCRIPT, _JOB],
            timeout=job["deadline"] + GRACE_SECONDS,
            max_bytes=_MAX_OUTPUT,
        )
        if output.exit_code != 0:
            cause = output.text.strip().rpartition("\n")[2][-300:]
            raise ContainerError(
                f"The container could not be copied ({output.exit_code}: {cause}). "
                "That takes Linux 5.2, a Docker that may grant SYS_ADMIN, and python3 3.8 or "
                "later on the image's PATH."
            )
        return trials_in(output.text, job["scripts"], self._secrets)

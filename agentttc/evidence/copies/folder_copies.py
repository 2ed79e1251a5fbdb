"""Throw-away copies of a local folder, for evidence to try edits in."""

import asyncio
import json
import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import Any

from agentttc.errors import SetupError
from agentttc.evidence.copies import bubblewrap, toolchains
from agentttc.evidence.copies.program import AT_ONCE, GRACE_SECONDS, program_of, trials_in
from agentttc.evidence.copies.project_files import secrets_of
from agentttc.evidence.copies.settings import FolderSettings
from agentttc.evidence.sandbox import Trial
from agentttc.runtime import in_thread
from agentttc.secrets import keep_secret, known_secrets, secrets_in

_FIRST_TRY_SECONDS = 20
_NEEDS = (
    "that takes Linux 5.11, leave to make a user namespace, and no other file system mounted "
    "inside the folder"
)


class FolderCopies:
    """Raises SetupError, with the reason, where this machine cannot make one."""

    def __init__(self, settings: FolderSettings) -> None:
        self._settings, self._project = settings, settings.path.resolve()
        _check(self._project)
        keep_secret(secrets_in(settings.env))
        self._confinement = {
            "bubblewrap": bubblewrap.confined(),
            "seccomp": bubblewrap.seccomp_rules().hex(),
        }
        self._git = toolchains.git_folders_of(self._project)
        limits = dict.fromkeys(("timeout", "deadline"), _FIRST_TRY_SECONDS)
        (trial,) = self._try({"scripts": [["true"]], "scratch": {}, **limits}, Future())
        if not trial or trial.results[0].exit_code != 0:
            said = " ".join(trial.results[0].output.split()) if trial else "it did not end"
            raise SetupError(f"bubblewrap cannot run a command here ({said})")

    async def try_each(
        self,
        scripts: Sequence[Sequence[str]],
        timeout: float,
        deadline: float,
        scratch: Mapping[str, str] | None = None,
    ) -> list[Trial | None]:
        """`scratch` is the files that each copy finds in its /tmp."""
        limits = {"timeout": timeout, "deadline": deadline}
        task = {"scripts": scripts, "scratch": scratch or {}, **limits}
        started = Future[subprocess.Popen[str]]()
        trying = in_thread(lambda: self._try(task, started))
        try:
            return await asyncio.wrap_future(trying)
        finally:  # If the step was cancelled, its commands end too.
            started.add_done_callback(lambda copier: copier.result().kill())

    def _try(
        self, task: dict[str, Any], started: Future[subprocess.Popen[str]]
    ) -> list[Trial | None]:
        """The copier ends with this thread, and so with our process, however that is killed."""
        with subprocess.Popen(
            [sys.executable, "-I", "-S", "-c", program_of(__package__, "folder_copier.py")],
            # Some builds of Python find their own library only so.
            env={name: value for name, value in os.environ.items() if name == "LD_LIBRARY_PATH"},
            cwd="/",
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,  # The terminal's Ctrl-C is meant for the agent.
        ) as copier:
            started.set_result(copier)
            try:
                job = json.dumps(self._setup() | task)
                report, errors = copier.communicate(job, task["deadline"] + GRACE_SECONDS)
            except subprocess.TimeoutExpired:
                return [None] * len(task["scripts"])
            finally:
                copier.kill()
        if copier.returncode:
            cause = errors.strip().rpartition("\n")[2][-300:]
            raise SetupError(f"{self._project} cannot be copied ({cause}); {_NEEDS}")
        keep_secret(secrets_of(self._project))
        return trials_in(report, task["scripts"], known_secrets())

    def _setup(self) -> dict[str, Any]:
        """Worked out each time, since the agent may have made a virtual environment."""
        settings, project = self._settings, self._project
        variables = toolchains.variables_for(project, settings.env)
        shown = {*toolchains.toolchains_for(project, variables["PATH"]), *self._git}
        shown.update(settings.read_only)
        outermost = [path for path in shown if shown.isdisjoint(path.parents)]
        return self._confinement | {
            "places": list(dict.fromkeys(map(str, [project, settings.path]))),
            "read_only": sorted(map(str, outermost)),
            "env": variables,
            "shell": settings.shell,
            "at_once": AT_ONCE,
            "bytes": int(settings.disk_gb * 2**30),
            "memory": int(settings.memory_gb * 2**30),
        }


def _check(project: Path) -> None:
    if sys.platform != "linux":
        raise SetupError("the sandbox needs Linux")
    if toolchains.holds_home(project):
        raise SetupError(f"{project} holds your whole home folder; name the project's own folder")
    # A user namespace that needs no root has one user and one group, and copies only their files.
    status = project.stat()
    if (status.st_uid, status.st_gid) != (os.geteuid(), os.getegid()):
        raise SetupError(f"{project} is another user's or group's; run as its owner and group")

"""Starting an agent's environment, and checking that the task can be done honestly in it."""

import shlex
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from jinja2 import StrictUndefined, Template
from minisweagent import Environment
from minisweagent.environments import get_environment

from agentttc.errors import SetupError
from agentttc.harness.containers.images import LOCAL_PREFIX, ImageError, mirrored
from agentttc.harness.environment import SandboxEnvironment
from agentttc.harness.run.setup import Setup
from agentttc.harness.smith import prepare_for_agent
from agentttc.harness.tasks import Task, TaskKind

_READY = "agentttc: ready"
_PRUNED = "agentttc: pruned"

# Commits that descend from the task's base may hold its fix.
_CHECK = """\
testbed=/opt/miniconda3/envs/testbed
if [ -d $testbed ] && [[ $(command -v python) != $testbed/* ]]; then
  echo "python is not the task's own, in $testbed"; exit 1
fi
git rev-parse HEAD >"$(git rev-parse --git-dir)/START_HEAD" || exit 1
base=$(git rev-parse --quiet --verify {base}^{{commit}} || echo HEAD)
later=$(git for-each-ref --format='%(refname)' --contains "$base" --no-merged HEAD)
if [ -n "$later" ]; then
  for ref in $later; do git update-ref --no-deref -d "$ref"; done
  git reflog expire --expire=now --all && git gc --quiet --prune=now && echo {pruned}
fi
"""
# mini takes a submission only from the first line of an output.
_SILENCE = """\
cp "$BASH_ENV" "$BASH_ENV.loud" && printf '. %q >/dev/null 2>&1\\n' "$BASH_ENV.loud" > "$BASH_ENV"
"""


@dataclass(frozen=True)
class Assignment:
    """The part of a task that may reach an agent's machine: no tests, and no gold patch.

    SWE-smith's images hold both, and `preparation` deletes them before the agent starts.
    """

    instance_id: str
    problem_statement: str
    image: str
    repo: str
    version: str
    base_commit: str
    kind: TaskKind = "swe-bench"
    workdir: str = ""
    preparation: str = ""

    @classmethod
    def of(cls, task: Task) -> "Assignment":
        preparation = prepare_for_agent(task) if task.kind == "swe-smith" else ""
        return cls(**task.model_dump(include=set(cls.__annotations__)), preparation=preparation)


@contextmanager
def open_workspace(
    setup: Setup, task: Assignment, owner: str, mirror: str
) -> Iterator[tuple[Environment, list[str]]]:
    """The environment, and notes for the report on what had to be mended in it."""
    environment = _start(setup, task.image, owner, mirror)
    try:
        prepare(environment, task)
        if startup := setup.run.get("env_startup_command"):
            command = Template(startup, undefined=StrictUndefined).render(asdict(task))
            if (result := environment.execute({"command": command}))["returncode"] != 0:
                raise ImageError(f"run.env_startup_command failed: {result['output'][-300:]}")
        yield environment, _check(environment, task)
    finally:
        if end := getattr(environment, "cleanup", None) or getattr(environment, "stop", None):
            end()


def prepare(environment: Any, task: Assignment) -> None:
    """Make a new container what the task's agent starts in."""
    if task.kind == "plain":
        environment.move_to(workdir := task.workdir or environment.container.workdir)
        if environment.execute({"command": "true"})["returncode"] != 0:
            raise ImageError(f"{task.image} has no folder {workdir}. Correct the row's workdir.")
    if task.preparation:
        result = environment.execute({"command": task.preparation}, timeout=900)
        if result["returncode"] != 0:
            cause = result["output"].strip()[-300:]
            raise ImageError(f"The bug cannot be checked out in {task.image}: {cause}")


def warm_up(setup: Setup, task: Assignment, mirror: str) -> None:
    """Have an environment other than Docker fetch the task's image, outside the timed work."""
    with open_workspace(setup, task, "", mirror):
        pass


def _start(setup: Setup, image: str, owner: str, mirror: str) -> Any:
    settings = dict(setup.environment)
    kind = settings.pop("environment_class")
    if setup.uses_docker:
        return SandboxEnvironment(**settings, image=image, owner=owner)
    if kind == "singularity" and not shutil.which(settings["executable"]):
        raise SetupError(f"{settings['executable']} is not on the PATH. Install or load it.")
    if image.startswith(LOCAL_PREFIX):
        image = f"docker-daemon://{image}" if kind == "singularity" else image
    elif not Path(image).is_absolute():
        image = "docker://" * (kind in ("singularity", "contree")) + mirrored(image, mirror)
    return get_environment(setup.environment | {"image": image})


def _check(environment: Any, task: Assignment) -> list[str]:
    base = shlex.quote(task.base_commit or "HEAD")
    script = f"echo {shlex.quote(_READY)}\n"
    if task.kind != "plain":
        script += _CHECK.format(pruned=shlex.quote(_PRUNED), base=base)
    result = environment.execute({"command": script}, timeout=900)
    noise, _, rest = result["output"].partition(_READY)
    if result["returncode"] != 0:
        raise ImageError(f"The shell of {task.image} is unusable: {(rest or noise).strip()[-300:]}")
    notes = ["The image held commits from after the task. They were deleted."] * (_PRUNED in rest)
    if task.kind == "plain" and (volumes := environment.container.volumes):
        notes.append(f"Changes in the image's volumes were not kept: {', '.join(volumes)}.")
    if noise.strip():
        environment.execute({"command": _SILENCE})
        if noise := environment.execute({"command": "true"})["output"].strip():
            raise ImageError(
                f"The shell of {task.image} prints {noise[:200]!r} before each command, so no "
                "submission would be recognised. Silence its start-up files."
            )
        notes.append("The image's shell printed text as it started. It was silenced.")
    return notes

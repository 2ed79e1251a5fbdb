"""Grading one patch: swebench's steps and verdict, in a container that is removed at once."""

import hashlib
import json
import tempfile
import time
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from pydantic import Field

from agentttc.errors import ConfigError
from agentttc.harness.containers.container import Container, ContainerLimits
from agentttc.harness.containers.images import Image, ensure_image, require_healthy_docker
from agentttc.harness.grade.network import needs_network
from agentttc.harness.store.records import PatchVerdict
from agentttc.harness.tasks import Task
from agentttc.settings import Settings

_SWEBENCH_VERSION = version("swebench")
_PATCH = "/tmp/patch.diff"
_WORKDIR = "/testbed"
_GIT_TIMEOUT = 300


class GradingSettings(Settings):
    timeout: float = Field(1800, gt=0)
    """Seconds for one task's tests."""
    limits: ContainerLimits = ContainerLimits()
    """The resources of the container in which they run."""
    network: bool = False
    """Give every task the network, and not only those whose scripts fetch something."""


@dataclass(frozen=True)
class Graded:
    verdict: PatchVerdict
    image: Image
    logs: dict[str, bytes]


def verdict_key(task: Task, patch: str, image_id: str, settings: GradingSettings) -> str:
    """A hash of all that decides a verdict."""
    tests = task.model_dump(exclude={"instance_id", "image", "problem_statement", "patch"})
    limits = settings.limits
    parts = [patch, tests, image_id, limits.memory_gb, limits.processes, _SWEBENCH_VERSION]
    if settings.network and not needs_network(task.eval_script):
        parts.append("network")
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]


def grade_patch(
    task: Task, patch: str, settings: GradingSettings, owner: str, mirror: str = ""
) -> Graded:
    from swebench.harness.log_parsers import PARSER_REGISTRY  # Seconds, so not at import.

    if task.log_parser not in PARSER_REGISTRY:
        raise ConfigError(
            f"{task.instance_id} needs the log parser {task.log_parser}, which swebench "
            f"{_SWEBENCH_VERSION} lacks. Correct the dataset or upgrade swebench."
        )
    image = ensure_image(task.image, mirror)
    logs = {"patch.diff": patch.encode(errors="replace")}
    network = settings.network or needs_network(task.eval_script)
    try:
        # swebench also grants SYS_ADMIN, for the browsers of the multimodal tasks that we refuse.
        with Container(image.id, limits=settings.limits, owner=owner, network=network) as container:
            return Graded(_evaluate(container, task, patch, settings.timeout, logs), image, logs)
    finally:
        require_healthy_docker()


def _evaluate(
    container: Container, task: Task, patch: str, timeout: float, logs: dict[str, bytes]
) -> PatchVerdict:
    from swebench.harness.grading import get_eval_report
    from swebench.harness.utils import make_test_spec

    spec = make_test_spec(task.model_dump())
    logs["eval.sh"] = spec.eval_script.encode()
    container.write({_PATCH: logs["patch.diff"], "/eval.sh": logs["eval.sh"]})
    if refusal := _apply_patch(container):
        return PatchVerdict(status="patch_failed", detail=refusal[-1000:])

    started = time.monotonic()
    tests = container.run(["/bin/bash", "/eval.sh"], timeout=timeout, max_bytes=2**28)
    logs["test_output.txt"] = tests.text.encode()
    if tests.exit_code is None:
        return PatchVerdict(status="timeout", seconds=timeout)
    seconds = time.monotonic() - started

    prediction = {"instance_id": task.instance_id, "model_patch": patch}
    with tempfile.NamedTemporaryFile() as log:
        Path(log.name).write_bytes(logs["test_output.txt"])
        report = get_eval_report(spec, prediction, log.name, include_tests_status=True)
    logs["report.json"] = json.dumps(report, indent=4).encode()
    resolved = report[task.instance_id]["resolved"]
    return PatchVerdict(status="resolved" if resolved else "unresolved", seconds=seconds)


def _apply_patch(container: Container) -> str:
    """Try swebench's commands in its order. Returns why none worked, or nothing."""
    from swebench.harness.run_evaluation import GIT_APPLY_CMDS

    first, *others = (f"{command} {_PATCH}" for command in GIT_APPLY_CMDS)
    attempts = [first, *(f"git checkout -- . ; git clean -fd; {command}" for command in others)]
    attempts.append(f"git apply --check --reverse {_PATCH}")
    refusals = []
    for attempt in attempts:
        output = container.run(["/bin/bash", "-c", attempt], cwd=_WORKDIR, timeout=_GIT_TIMEOUT)
        if output.exit_code == 0:
            return ""
        refusals.append(output.text)
    return refusals[0] or "The patch does not apply."

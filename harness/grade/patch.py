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
from agentttc.harness.containers.changes import replay_changes
from agentttc.harness.containers.container import Container, ContainerLimits, Output
from agentttc.harness.containers.disk import require_healthy_docker
from agentttc.harness.containers.images import Image, ImageError, ensure_image
from agentttc.harness.grade.network import needs_network
from agentttc.harness.smith import check_out_bug, eval_script_of
from agentttc.harness.store.records import PatchVerdict
from agentttc.harness.tasks import Task
from agentttc.settings import Settings

_SWEBENCH_VERSION = version("swebench")
_PATCH = "/tmp/patch.diff"
_SCRIPT = "/eval.sh"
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
    ignored = {"instance_id", "image", "problem_statement"}
    if task.kind == "swe-bench":
        ignored |= {"patch", "kind", "workdir"}
    tests = task.model_dump(exclude=ignored)
    limits = settings.limits
    parts = [patch, tests, image_id, limits.memory_gb, limits.processes, _SWEBENCH_VERSION]
    if settings.network and not _fetches(task):
        parts.append("network")
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]


def grade_patch(
    task: Task, patch: str, settings: GradingSettings, owner: str, mirror: str = ""
) -> Graded:
    if task.kind != "plain":
        _require_parser(task)
    evaluate = _verify if task.kind == "plain" else _evaluate
    image = ensure_image(task.image, mirror)
    logs = {"patch.diff": patch.encode(errors="replace")}
    network = settings.network or _fetches(task)
    try:
        # swebench also grants SYS_ADMIN, for the browsers of the multimodal tasks that we refuse.
        with Container(image.id, limits=settings.limits, owner=owner, network=network) as container:
            return Graded(evaluate(container, task, patch, settings.timeout, logs), image, logs)
    finally:
        require_healthy_docker()


def _fetches(task: Task) -> bool:
    return task.kind == "swe-bench" and needs_network(task.eval_script)


def _require_parser(task: Task) -> None:
    from swebench.harness.log_parsers import PARSER_REGISTRY  # Seconds, so not at import.

    if task.log_parser not in PARSER_REGISTRY:
        raise ConfigError(
            f"{task.instance_id} needs the log parser {task.log_parser}, which swebench "
            f"{_SWEBENCH_VERSION} lacks. Correct the dataset or upgrade swebench."
        )


def _verify(
    container: Container, task: Task, patch: str, timeout: float, logs: dict[str, bytes]
) -> PatchVerdict:
    """A plain task is resolved if its command succeeds on the files that the agent left."""
    workdir = task.workdir or container.workdir
    if patch == task.patch:
        solved = container.run(["bash", "-c", patch], cwd=workdir, timeout=timeout)
        refusal = f"The row's solution failed: {solved.text}" * (solved.exit_code != 0)
    else:
        refusal = replay_changes(container, patch)
    if refusal:
        return PatchVerdict(status="patch_failed", detail=refusal[-1000:])
    logs["eval.sh"] = task.eval_script.encode()
    container.write({_SCRIPT: logs["eval.sh"]})
    return _run_script(container, timeout, logs, workdir)


def _run_script(
    container: Container, timeout: float, logs: dict[str, bytes], cwd: str = ""
) -> PatchVerdict:
    """The verdict that its exit code gives."""
    started = time.monotonic()
    tests = container.run(["bash", _SCRIPT], cwd=cwd, timeout=timeout, max_bytes=2**28)
    logs["test_output.txt"] = tests.text.encode()
    if tests.exit_code is None:
        return PatchVerdict(status="timeout", seconds=timeout)
    seconds = time.monotonic() - started
    return PatchVerdict(status="unresolved" if tests.exit_code else "resolved", seconds=seconds)


def _evaluate(
    container: Container, task: Task, patch: str, timeout: float, logs: dict[str, bytes]
) -> PatchVerdict:
    from swebench.harness.grading import get_eval_report
    from swebench.harness.utils import make_test_spec

    attempts = _ways_to_apply()
    if task.kind == "swe-smith":
        if (bug := _shell(container, check_out_bug(task))).exit_code != 0:
            raise ImageError(f"The bug cannot be checked out in {task.image}: {bug.text[-300:]}")
        task = task.model_copy(update={"eval_script": eval_script_of(task)})
        if patch == task.patch:
            attempts = [f"git apply --reverse {_PATCH}"]
    spec = make_test_spec(task.model_dump())
    logs["eval.sh"] = spec.eval_script.encode()
    container.write({_PATCH: logs["patch.diff"], _SCRIPT: logs["eval.sh"]})
    if refusal := _apply_patch(container, attempts):
        return PatchVerdict(status="patch_failed", detail=refusal[-1000:])
    if (ran := _run_script(container, timeout, logs)).status == "timeout":
        return ran

    prediction = {"instance_id": task.instance_id, "model_patch": patch}
    with tempfile.NamedTemporaryFile() as log:
        Path(log.name).write_bytes(logs["test_output.txt"])
        report = get_eval_report(spec, prediction, log.name, include_tests_status=True)
    logs["report.json"] = json.dumps(report, indent=4).encode()
    resolved = report[task.instance_id]["resolved"]
    return PatchVerdict(status="resolved" if resolved else "unresolved", seconds=ran.seconds)


def _ways_to_apply() -> list[str]:
    """swebench's commands, in its order."""
    from swebench.harness.run_evaluation import GIT_APPLY_CMDS

    first, *others = (f"{command} {_PATCH}" for command in GIT_APPLY_CMDS)
    again = (f"git checkout -- . ; git clean -fd; {command}" for command in others)
    return [first, *again, f"git apply --check --reverse {_PATCH}"]


def _apply_patch(container: Container, attempts: list[str]) -> str:
    """Returns why no attempt worked, or nothing."""
    refusals = []
    for attempt in attempts:
        if (output := _shell(container, attempt)).exit_code == 0:
            return ""
        refusals.append(output.text)
    return refusals[0] or "The patch does not apply."


def _shell(container: Container, script: str) -> Output:
    return container.run(["/bin/bash", "-c", script], cwd=_WORKDIR, timeout=_GIT_TIMEOUT)

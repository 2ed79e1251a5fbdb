"""The plain agent's run that a pilot starts from: one of ours, or `mini-extra swebench`'s."""

import json
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from minisweagent.agents.default import AgentConfig

from agentttc.adapters.mini.config import TTCTextModelConfig
from agentttc.errors import InputError
from agentttc.harness.environment import SandboxConfig
from agentttc.harness.store.folder import RunFolder, trajectory_name
from agentttc.harness.store.mini_runs import read_stock_arm
from agentttc.harness.store.records import EpisodeRecord, RunPlan
from agentttc.harness.tasks import Task, load_tasks, require_known

# These say where the baseline ran, and not what its agent was.
_PLACES = {"output_path", "image", "owner", "base_url", "api_base", "api_key", "ttc"}


@dataclass(frozen=True)
class BaselineRun:
    path: Path
    tasks: list[Task]
    # By task, one for each repeat.
    trajectories: dict[str, list[Path]]
    # mini-swe-agent's configuration.
    settings: dict[str, Any]
    episodes: list[EpisodeRecord]
    # For which it had the servers to itself.
    seconds: float
    # In all its servers, if it recorded that.
    gpus: float | None = None


def load_baseline(path: Path, arm: str, dataset: str, split: str) -> BaselineRun:
    folder = RunFolder(path)
    if plan := folder.plan():
        return _our_arm(folder, plan, arm or _plain_arm(plan))
    names = [each.name for each in sorted(path.glob("*")) if _stock_trajectory(each).exists()]
    if not names:
        raise InputError(
            f"{path} holds no episode. Give the --out of `agentttc run --arms baseline`, "
            "or the --output of `mini-extra swebench`."
        )
    tasks = load_tasks(dataset, split)
    require_known(names, tasks, str(path))
    stock = read_stock_arm(path, names)
    if not stock.settings:
        raise InputError(f"No trajectory in {path} is whole. Run the baseline again.")
    trajectories = {name: [_stock_trajectory(path / name)] for name in names}
    played = [task for task in tasks if task.instance_id in trajectories]
    return BaselineRun(
        path, played, trajectories, _usable(stock.settings), stock.episodes, stock.seconds
    )


def messages_in(trajectory: Path) -> list[dict[str, Any]]:
    """Empty if the file is damaged."""
    try:
        return [dict(message) for message in json.loads(trajectory.read_bytes())["messages"]]
    except (OSError, ValueError, LookupError, TypeError):
        return []


def _our_arm(folder: RunFolder, plan: RunPlan, arm: str) -> BaselineRun:
    if arm not in plan.arms:
        raise InputError(f"--arm must be one of {folder.path}'s: {', '.join(plan.arms)}.")
    if not (episodes := [episode for episode in folder.episodes(arm) if not episode.failure]):
        raise InputError(f"The arm {arm} of {folder.path} has no finished episode. Resume it.")
    trajectories = defaultdict[str, list[Path]](list)
    for episode in sorted(episodes, key=lambda episode: episode.repeat):
        trajectories[episode.task].append(folder.trajectory(arm, episode))
    blocks = [block for block in folder.blocks() if block.arm == arm]
    return BaselineRun(
        path=folder.path,
        tasks=[task for task in folder.tasks() if task.instance_id in trajectories],
        trajectories=trajectories,
        settings=_usable(plan.settings),
        episodes=episodes,
        seconds=sum(block.seconds for block in blocks),
        gpus=max((block.gpus for block in blocks), default=None),
    )


def _plain_arm(plan: RunPlan) -> str:
    if plain := [name for name, arm in plan.arms.items() if arm.ttc.get("n") == 1]:
        return plain[0]
    raise InputError(
        "The run has no arm of the plain agent. Add one with `agentttc run --arms baseline`, "
        f"or give --arm one of: {', '.join(plan.arms)}."
    )


def _stock_trajectory(folder: Path) -> Path:
    return folder / trajectory_name(folder.name)


def _usable(settings: dict[str, Any]) -> dict[str, Any]:
    """Whichever classes of mini's the baseline used, a pilot uses ours, in Docker."""
    model = _only(settings.get("model"), TTCTextModelConfig.model_fields)
    request = model.get("model_kwargs") or {}
    model["model_kwargs"] = _only(request, request)
    if settings.get("text") or "action_regex" in model:
        model["model_class"] = "TTCTextModel"
    environment = _only(settings.get("environment"), SandboxConfig.model_fields)
    return {
        "agent": _only(settings.get("agent"), AgentConfig.model_fields),
        "environment": environment | {"environment_class": "docker"},
        "model": model,
        "run": settings.get("run") or {},
    }


def _only(section: dict[str, Any] | None, known: Collection[str]) -> dict[str, Any]:
    return {k: value for k, value in (section or {}).items() if k in known and k not in _PLACES}

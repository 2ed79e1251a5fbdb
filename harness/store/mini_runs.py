"""A `mini-extra swebench` folder as an arm, with what its trajectories tell of time and tokens."""

import json
import logging
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

from agentttc.errors import InputError
from agentttc.harness.store.activity import activity_of
from agentttc.harness.store.folder import trajectory_name
from agentttc.harness.store.predictions import PREDICTIONS_FILE
from agentttc.harness.store.records import Activity, EpisodeRecord, EpisodeSeconds, GradedArm
from agentttc.log.totals import Totals
from agentttc.secrets import redact

logger = logging.getLogger(__name__)

Message = dict[str, Any]


def name_of(source: Path) -> Path:
    """What to call a file or folder of predictions, after the folders that hold it."""
    source = source.absolute()
    if source.name == PREDICTIONS_FILE:
        return source.parent
    return source.resolve() if source.is_dir() else source.with_suffix("")


def distinct_names(paths: Sequence[Path]) -> list[str]:
    """The shortest end of each path that tells it from the others."""
    names = []
    for index, path in enumerate(paths):
        others = [other.parts for other in (*paths[:index], *paths[index + 1 :])]
        ends = (path.parts[-size:] for size in range(1, len(path.parts) + 1))
        end = next((e for e in ends if all(other[-len(e) :] != e for other in others)), None)
        if end is None:
            raise InputError(f"Two arms would be named {path.name}. Give each once, or rename one.")
        names.append("/".join(end))
    return names


def read_stock_arm(source: Path, tasks: list[str]) -> GradedArm:
    """An episode for each task, ungraded. Without a trajectory it has no figures."""
    folder = source if source.is_dir() else source.parent
    has_trajectories = source.is_dir() or source.name == PREDICTIONS_FILE
    arm, spans = GradedArm(tasks=tasks, episodes=[]), []
    for task in tasks:
        episode, path = EpisodeRecord(task=task), folder / task / trajectory_name(task)
        arm.episodes.append(episode)
        if not (has_trajectories and path.exists()):
            continue
        arm.folder = str(folder.resolve())
        try:
            trajectory = json.loads(path.read_bytes())
            info, messages = trajectory["info"], trajectory["messages"]
            episode.exit_status = info.get("exit_status") or ""
            episode.activity = _activity(info, messages)
            episode.seconds, span = _times(info, messages)
            arm.settings = arm.settings or _settings(info.get("config", {}))
            spans += span
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            logger.warning("%s is not a whole trajectory, so it gives no figures: %r", path, error)
    arm.seconds = covered_seconds(spans)
    return arm


def _settings(config: dict[str, Any]) -> dict[str, Any]:
    settings: dict[str, Any] = redact(config)
    settings.get("environment", {}).pop("image", None)
    if ttc := settings.get("model", {}).pop("ttc", None):
        settings["ttc"] = ttc | {"log": None}
    return settings


def _activity(info: dict[str, Any], messages: list[Message]) -> Activity:
    if "ttc" in info:
        return activity_of(Totals.model_validate(info["ttc"]))
    calls = [m for m in messages if isinstance(m.get("extra", {}).get("response"), dict)]
    usages = [call["extra"]["response"].get("usage") or {} for call in calls]
    return Activity(
        steps=len(calls),
        unparsable_drafts=sum(call.get("role") == "user" for call in calls),
        prompt_tokens=sum(usage.get("prompt_tokens") or 0 for usage in usages),
        decoded_tokens=sum(usage.get("completion_tokens") or 0 for usage in usages),
    )


def _times(
    info: dict[str, Any], messages: list[Message]
) -> tuple[EpisodeSeconds | None, list[tuple[float, float]]]:
    """mini stamps only replies and observations, so its first call and last command are missed."""
    stamps = [(m["extra"]["timestamp"], m) for m in messages if "timestamp" in m.get("extra", {})]
    if len(stamps) < 2:
        return None, []
    start, end = stamps[0][0], stamps[-1][0]
    tools = sum(b - a for (a, _), (b, m) in pairwise(stamps) if "returncode" in m["extra"])
    model, fan_out = end - start - tools, 0.0
    if totals := info.get("ttc"):
        fan_out = totals["fanout_seconds"]
        model = totals["seconds"] - fan_out
    whole = model + fan_out + tools
    return EpisodeSeconds(whole=whole, model=model, fan_out=fan_out, tools=tools), [
        (end - whole, end)
    ]


def covered_seconds(spans: list[tuple[float, float]]) -> float:
    total, reached = 0.0, float("-inf")
    for start, end in sorted(spans):
        total += max(0.0, end - max(start, reached))
        reached = max(reached, end)
    return total

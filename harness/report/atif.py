"""mini-swe-agent's trajectories in Harbor's Agent Trajectory Interchange Format (ATIF)."""

import json
import logging
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from urllib.parse import quote

from agentttc.actions import Message, text_of
from agentttc.actions.reasoning import reasoning_fields
from agentttc.errors import InputError
from agentttc.harness.files import write_json
from agentttc.harness.machines.progress import console
from agentttc.harness.report.arms import Arm
from agentttc.harness.store.folder import trajectory_name
from agentttc.harness.store.records import EpisodeRecord
from agentttc.harness.store.tally import outcome_of
from agentttc.trigger.trajectories import arguments_in

logger = logging.getLogger(__name__)

SCHEMA_VERSION = "ATIF-v1.6"

Fields = dict[str, Any]


def save_atif(arms: list[Arm], folder: Path) -> None:
    """A file for each episode that has a trajectory. No file of a run has such a name."""
    written = 0
    for arm, episode in ((each, episode) for each in arms for episode in each.episodes):
        if not (source := arm.file(episode, trajectory_name(episode.task))):
            continue
        try:
            converted = _trajectory(json.loads(source.read_bytes()), arm.name, episode)
        except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
            logger.warning("%s is not a whole trajectory, so it is left out: %r", source, error)
            continue
        name, task = (quote(each, safe="") for each in (arm.name, episode.task))
        write_json(folder / name / str(episode.repeat) / f"{task}.atif.json", converted)
        written += 1
    if not written:
        raise InputError(
            "--atif found no trajectory. Name the --out of `agentttc run`, or a "
            "`mini-extra swebench` folder."
        )
    console.print(f"Wrote {written:,} trajectories to {folder}")


def _trajectory(stored: Fields, arm: str, episode: EpisodeRecord) -> Fields:
    info, steps = stored["info"], _steps(stored["messages"])
    totals: Fields = {"total_steps": len(steps)}
    if activity := episode.activity:
        totals["total_prompt_tokens"] = activity.prompt_tokens
        totals["total_completion_tokens"] = activity.decoded_tokens
    return {
        "schema_version": SCHEMA_VERSION,
        "session_id": f"{arm}/{episode.repeat}/{episode.task}",
        "agent": {
            "name": "mini-swe-agent",
            "version": info.get("mini_version", "unknown"),
            "model_name": info.get("config", {}).get("model", {}).get("model_name"),
        },
        "steps": steps,
        "final_metrics": totals,
        "extra": {
            "arm": arm,
            "repeat": episode.repeat,
            "instance_id": episode.task,
            "outcome": outcome_of(episode),
            "exit_status": episode.exit_status,
            "submission": info.get("submission"),
        },
    }


def _steps(messages: list[Message]) -> list[Fields]:
    """In ATIF, what a command printed belongs to the step that ran it."""
    steps: list[Fields] = []
    for message in messages:
        role, extra = message.get("role"), message.get("extra") or {}
        if role == "tool" or "returncode" in extra:
            _observe(steps[-1], message)
        elif role != "exit":
            step: Fields = {"step_id": len(steps) + 1, "source": role, "message": text_of(message)}
            if role not in ("system", "user"):
                step |= _reply(message, extra, len(steps) + 1)
            steps.append(step)
    if not steps:
        raise ValueError("it has no message")
    return steps


def _reply(message: Message, extra: Fields, number: int) -> Fields:
    step: Fields = {"source": "agent", "tool_calls": _calls(message, extra, number)}
    if items := message.get("output"):  # From mini's class for the Responses API.
        step["message"] = "".join(text_of(item) for item in items if item["type"] == "message")
    if reasoning := reasoning_fields(message):
        step["reasoning_content"] = reasoning["reasoning"]
    if "timestamp" in extra:
        step["timestamp"] = datetime.fromtimestamp(extra["timestamp"], UTC).isoformat()
    if isinstance(response := extra.get("response"), dict) and (usage := response.get("usage")):
        step["metrics"] = {name: usage.get(name) for name in ("prompt_tokens", "completion_tokens")}
    if "ttc" in extra:
        step["extra"] = {"ttc": extra["ttc"]}
    return step


def _calls(message: Message, extra: Fields, number: int) -> list[Fields]:
    """A command that mini read from the reply's text becomes a call of `bash`."""
    calls = [
        (call["id"], call["function"]["name"], arguments_in(call["function"]["arguments"]) or {})
        for call in message.get("tool_calls") or ()
    ] or [
        (action.get("tool_call_id", f"call-{number}-{i}"), "bash", {"command": action["command"]})
        for i, action in enumerate(extra.get("actions") or ())
    ]
    return [
        {"tool_call_id": id, "function_name": name, "arguments": arguments}
        for id, name, arguments in calls
    ]


def _observe(step: Fields, message: Message) -> None:
    """mini answers a reply's calls in their order."""
    results = step.setdefault("observation", {"results": []})["results"]
    call = step["tool_calls"][len(results)]["tool_call_id"]
    results.append({"source_call_id": call, "content": message.get("output") or text_of(message)})

"""One agent on one task. It runs on any worker, and returns all that it made."""

import json
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from minisweagent.agents.default import DefaultAgent

from agentttc.config import LOG_FILE, TTCConfig
from agentttc.errors import CapabilityError, ContextWindowExceededError, EngineError, SetupError
from agentttc.harness.containers.disk import require_healthy_docker
from agentttc.harness.machines.workers import Failure
from agentttc.harness.run.changes import current_patch
from agentttc.harness.run.servers import describe_server
from agentttc.harness.run.setup import Setup
from agentttc.harness.run.testbed import Assignment, open_workspace
from agentttc.harness.store.activity import activity_of
from agentttc.harness.store.folder import PATCH_FILE, trajectory_name
from agentttc.harness.store.records import EpisodeRecord, EpisodeSeconds
from agentttc.log.writer import MemoryLog
from agentttc.secrets import keep_secret, known_secrets, redact, scrub_json, secrets_in


@dataclass(frozen=True)
class EpisodeRequest:
    task: Assignment
    arm: str
    repeat: int
    setup: Setup
    ttc: TTCConfig
    url: str | None
    cache_salt: str
    owner: str
    mirror: str


@dataclass(frozen=True)
class FinishedEpisode:
    episode: EpisodeRecord
    files: dict[str, bytes]


class _TimedAgent(DefaultAgent):
    tool_seconds = 0.0

    def execute_actions(self, message: dict[str, Any]) -> list[dict[str, Any]]:
        started = time.monotonic()
        try:
            return super().execute_actions(message)
        finally:
            self.tool_seconds += time.monotonic() - started

    def save(self, path: Path | None, *extra: dict[str, Any]) -> dict[str, Any]:
        return {}  # mini calls this at every step; we serialize once, at the end.


def play(order: EpisodeRequest) -> FinishedEpisode:
    try:
        return _play(order)
    finally:
        if order.setup.uses_docker:
            require_healthy_docker()


def _play(order: EpisodeRequest) -> FinishedEpisode:
    started, task, setup = time.monotonic(), order.task, order.setup
    episode = EpisodeRecord(task=task.instance_id, repeat=order.repeat)
    keep_secret(secrets_in([setup.environment, setup.model, setup.urls]))
    ttc = order.ttc.model_copy(update={"log": None})
    model = setup.new_model(ttc, order.url, order.repeat, cache_salt=order.cache_salt)
    model.episode = f"{order.arm}/{order.repeat}/{task.instance_id}"
    model.selector.log = log = MemoryLog()
    with open_workspace(setup, task, order.owner, order.mirror) as (environment, notes):
        agent = _TimedAgent(model, environment, **setup.agent)
        episode.failure = _run(agent, order)
        # Whatever a plain task's agent has left counts, however its episode ended.
        is_kept = task.kind == "plain" and not episode.failure
        changes = current_patch(environment, task) if is_kept else None

    trajectory = agent.serialize({"instance_id": task.instance_id})
    info, totals = trajectory["info"], model.totals
    info["config"] = redact(info["config"])
    episode.exit_status = info["exit_status"]
    episode.notes, episode.activity = notes, activity_of(totals, log.records())
    episode.seconds = EpisodeSeconds(
        whole=time.monotonic() - started,
        model=totals.seconds - totals.fanout_seconds,
        fan_out=totals.fanout_seconds,
        tools=agent.tool_seconds,
    )
    stored = json.dumps(scrub_json(trajectory, known_secrets()), indent=2)
    patch = info["submission"] if changes is None else changes
    files = {
        LOG_FILE: b"".join(log.lines),
        trajectory_name(task.instance_id): stored.encode(),
        PATCH_FILE: patch.encode(),  # As it is, or its verdict would be another's.
    }
    return FinishedEpisode(episode, files)


def _run(agent: DefaultAgent, order: EpisodeRequest) -> str:
    """Run the agent to its end. Returns what failed on our side, if anything did."""
    try:
        agent.run(order.task.problem_statement)
    except ContextWindowExceededError:
        pass  # The agent's own doing, like running out of steps.
    except CapabilityError as error:
        raise SetupError(str(error)) from None
    except Exception as error:
        if isinstance(error, EngineError) and order.url:
            describe_server(order.setup, order.url)
        return Failure.of(error).reason
    return ""

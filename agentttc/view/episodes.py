"""An episode as the page needs it: its records, joined with what a run kept beside them."""

from typing import Any

from agentttc.log.records import StepRecord
from agentttc.view.attempts import Trajectory, read_trajectory
from agentttc.view.pools import Detail, action_text, clip
from agentttc.view.run import EpisodeView

Shown = dict[str, Any]


def step_view(record: StepRecord) -> Shown:
    step = record.model_dump(exclude={"pool", "prompt", "version", "episode", "title"})
    if pool := record.pool:
        step |= {"winner": pool.winner, "n": len(pool.candidates)}
        if record.action is None:  # The first logs have an action only in a pool.
            step["action"] = action_text(pool.candidates[pool.winner or 0]) or None
    return step


def episode_row(episode: EpisodeView) -> Shown:
    row: Shown = {"key": episode.key, "name": episode.name, "title": episode.title}
    if first := episode.first:
        row |= {"model": first.model, "started": first.time, "totals": episode.totals.model_dump()}
    if attempt := episode.attempt:
        fields = ("arm", "repeat", "task", "verdict", "outcome", "left_out")
        row |= {name: getattr(attempt, name) for name in fields}
    return row


def episode_story(episode: EpisodeView, steps: list[Shown], detail: Detail) -> Shown:
    attempt = episode.attempt
    trajectory = read_trajectory(attempt) if attempt and not attempt.left_out else Trajectory()
    by_id = {step["id"]: step for step in steps}
    for number, reply in enumerate(trajectory.replies, 1):
        step = by_id.get(reply.record, {})
        if not by_id:  # Stock mini writes no log.
            steps.append(step := {"id": f"{episode.key}/{number}"})
        step["action"] = step.get("action") or reply.action
        step |= {"output": clip(reply.output, detail.output), "exit_code": reply.exit_code}
    return {"steps": steps, "patch": trajectory.patch, "ending": trajectory.ending}

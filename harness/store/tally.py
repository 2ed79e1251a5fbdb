"""Counting outcomes. Whatever was asked for stays in the total, however it ended."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

from agentttc.harness.store.records import EpisodeRecord

_KINDS_OF_UNRESOLVED = ("empty_patch", "patch_failed", "timeout")


def outcome_of(episode: EpisodeRecord) -> str:
    if episode.failure:
        return "error"
    return episode.verdict.status if episode.verdict else "ungraded"


@dataclass(frozen=True)
class Tally:
    total: int
    episodes: list[EpisodeRecord]

    def counts(self) -> dict[str, int]:
        """`total` is resolved + unresolved + error + ungraded + missing."""
        found = Counter(map(outcome_of, self.episodes))
        kinds = {kind: found[kind] for kind in _KINDS_OF_UNRESOLVED}
        return {
            "total": self.total,
            "resolved": found["resolved"],
            "unresolved": found["unresolved"] + sum(kinds.values()),
            **kinds,
            "error": found["error"],
            "ungraded": found["ungraded"],
            "missing": self.total - len(self.episodes),
        }

    def describe(self, name: str) -> str:
        counts = self.counts()
        lines = [f"{name}: {counts['resolved']} of {self.total} resolved"]
        for episode in self.episodes:
            if (outcome := outcome_of(episode)) != "resolved":
                logs = episode.verdict and episode.verdict.logs
                lines.append(f"  {episode.task}: {outcome}" + (f" (see {logs})" if logs else ""))
        if counts["missing"]:
            lines.append(
                f"  {counts['missing']} have no prediction. "
                "To leave tasks out of the total, use --ids, --filter or --slice."
            )
        return "\n".join(lines)


def summarize(arms: dict[str, Tally]) -> dict[str, Any]:
    """The counts over all arms, then each arm's counts and verdicts."""
    episodes = [episode for tally in arms.values() for episode in tally.episodes]
    return {
        **Tally(sum(tally.total for tally in arms.values()), episodes).counts(),
        "resolved_ids": sorted({e.task for e in episodes if outcome_of(e) == "resolved"}),
        "arms": {
            name: tally.counts() | {"verdicts": [_row(episode) for episode in tally.episodes]}
            for name, tally in arms.items()
        },
    }


def _row(episode: EpisodeRecord) -> dict[str, Any]:
    verdict = episode.verdict
    return {
        "instance_id": episode.task,
        "repeat": episode.repeat,
        "status": outcome_of(episode),
        "detail": verdict.detail if verdict else episode.failure,
        "logs": verdict.logs if verdict else "",
    }

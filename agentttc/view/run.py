"""Reads a log, or a run's logs, into episodes. It holds no tokens, so any size fits."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import orjson

from agentttc.errors import LogError
from agentttc.log.reader import find_record, read_log
from agentttc.log.records import StepRecord
from agentttc.log.sources import logs_in
from agentttc.log.totals import Totals


@dataclass
class EpisodeView:
    name: str
    model: str
    started: float
    verdict: str
    totals: Totals = field(default_factory=Totals)
    steps: list[dict[str, Any]] = field(default_factory=list)


class RunView:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.logs = logs_in(path)
        self.episodes: dict[tuple[Path, str], EpisodeView] = {}
        self.totals = Totals()

    def find(self, id: str) -> StepRecord | None:
        return next(filter(None, (find_record(log, id) for log in self.logs)), None)

    def read(self) -> Iterator[tuple[EpisodeView, StepRecord]]:
        """Each record, once it has been counted in its episode."""
        for log in self.logs:
            verdict = _verdict_beside(log)
            for record in read_log(log):
                # By log too, since two runs give their episodes the same names.
                if not (episode := self.episodes.get((log, record.episode))):
                    episode = EpisodeView(record.episode, record.model, record.time, verdict)
                    self.episodes[log, episode.name] = episode
                episode.totals.add(record)
                self.totals.add(record)
                yield episode, record
        if not self.episodes:
            raise LogError(f"{self.path} has no steps yet; run an agent with it as ttc.log")


def _verdict_beside(log: Path) -> str:
    try:
        return str(orjson.loads(log.with_name("episode.json").read_bytes())["verdict"]["status"])
    except (OSError, ValueError, KeyError, TypeError):  # Not a run's log, or not graded yet.
        return ""

"""Reads a log, or a run's logs, into episodes. It holds no tokens, so any size fits."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from agentttc.config import LOG_FILE
from agentttc.errors import LogError
from agentttc.log.reader import find_record, read_log
from agentttc.log.records import StepRecord
from agentttc.log.sources import logs_in
from agentttc.log.titles import title_of
from agentttc.log.totals import Totals
from agentttc.view.attempts import Attempt, attempts_in

_RANDOM_NAME = re.compile(r"[0-9a-f-]{32,36}", re.IGNORECASE)


@dataclass
class EpisodeView:
    # Its address, which stays the same as a run or a log grows.
    key: str
    given_name: str
    attempt: Attempt | None = None
    first: StepRecord | None = None
    title: str = ""
    totals: Totals = field(default_factory=Totals)

    @property
    def name(self) -> str:
        return (_RANDOM_NAME.fullmatch(self.given_name) and self.title) or self.given_name

    def add(self, record: StepRecord) -> None:
        self.first = self.first or record.model_copy(update={"pool": None, "prompt": None})
        self.title = self.title or record.title or _title_in_prompt(record, self.first.step)
        self.totals.add(record)


class RunView:
    def __init__(self, path: Path, attempts: Sequence[Attempt], others: Sequence[Path] = ()):
        """`others` are the logs that belong to no attempt."""
        self.path = path
        self.episodes = {each.key: EpisodeView(each.key, each.key, each) for each in attempts}
        self.totals = Totals()
        self.logs: dict[Path, Attempt | None] = dict.fromkeys(others)
        for each in attempts:
            if (log := each.log) and not each.left_out and log.exists():
                self.logs[log] = each

    @classmethod
    def at(cls, path: Path) -> Self:
        logs = logs_in(path)
        attempts = attempts_in(path) if path.is_dir() or path.name == LOG_FILE else []
        owned = {each.folder for each in attempts}
        return cls(path, attempts, [log for log in logs if log.parent not in owned])

    def find(self, id: str) -> StepRecord | None:
        return next(filter(None, (find_record(log, id) for log in self.logs)), None)

    def read(self) -> Iterator[tuple[EpisodeView, StepRecord]]:
        """Each record, once it has been counted in its episode."""
        for log, attempt in self.logs.items():
            # Two logs in a folder may give their episodes the same names.
            place = log.parent.relative_to(self.path).parts if self.path in log.parents else ()
            for record in read_log(log):
                key = attempt.key if attempt else "/".join([*place, record.episode])
                if not (episode := self.episodes.get(key)):
                    episode = self.episodes[key] = EpisodeView(key, record.episode)
                episode.add(record)
                self.totals.add(record)
                yield episode, record
        if not self.episodes:
            raise LogError(f"{self.path} has no steps yet; run an agent with it as ttc.log")


def _title_in_prompt(record: StepRecord, earlier_replies: int) -> str:
    """For logs from before records had titles. The first edit's prompt starts with the task."""
    messages = record.prompt.messages if record.prompt and not record.prompt.base else []
    replies = [at for at, message in enumerate(messages) if message.get("role") == "assistant"]
    return title_of(messages[: next(iter(replies[earlier_replies:]), None)]) or ""

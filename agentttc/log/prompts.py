"""Stores each message of an episode once, however the agent rewrites its history."""

import hashlib
import operator
from collections import OrderedDict
from itertools import takewhile
from typing import Any, NamedTuple

from pydantic_core import to_json

from agentttc.engines.base import ChatRequest
from agentttc.log.records import PromptRecord, Reuse, StepRecord
from agentttc.secrets import redact

# Past this, the least recent episode stores its whole history again.
_REMEMBERED_EPISODES = 1024
# Reuse takes format 2, which earlier releases cannot read. A saving of fewer bytes is not worth it.
_LEAST_SAVING = 4096


class StoredPrompt(NamedTuple):
    """What the next record of an episode may refer to, as digests."""

    record: str
    messages: list[bytes]
    request: bytes


class StoredPrompts:
    def __init__(self) -> None:
        self._by_episode: OrderedDict[str, StoredPrompt | None] = OrderedDict()

    def __contains__(self, episode: str) -> bool:
        return episode in self._by_episode

    def shorten(
        self, record: StepRecord, request: ChatRequest
    ) -> tuple[PromptRecord, StoredPrompt]:
        """The request, less what the log holds. `add` the second part once it is written."""
        messages = request["messages"]
        rest = {
            key: value if key == "tools" else redact({key: value})[key]
            for key, value in request.items()
            if key != "messages"
        }
        stored = StoredPrompt(record.id, list(map(_digest, messages)), _digest(rest))
        if not (base := self._by_episode.get(record.episode)):
            return PromptRecord(messages=messages, request=rest), stored
        kept = sum(takewhile(bool, map(operator.eq, base.messages, stored.messages)))
        changed = rest if stored.request != base.request else None
        prompt = PromptRecord(
            base=base.record, kept=kept, messages=messages[kept:], request=changed
        )
        runs = _shared_runs(base.messages, stored.messages, kept)
        shared = {at for run in runs for at in range(run.at, run.at + run.length)}
        if len(to_json([messages[at] for at in shared])) >= _LEAST_SAVING:
            prompt.reused = runs
            prompt.messages = [m for at, m in enumerate(messages[kept:], kept) if at not in shared]
        return prompt, stored

    def add(self, episode: str, stored: StoredPrompt | None) -> None:
        self._by_episode[episode] = stored or self._by_episode.get(episode)
        self._by_episode.move_to_end(episode)
        if len(self._by_episode) > _REMEMBERED_EPISODES:
            self._by_episode.popitem(last=False)


def _shared_runs(old: list[bytes], new: list[bytes], first: int) -> list[Reuse]:
    """Stretches of `new`, from `first` on, that are in `old`. Unlike difflib, in linear time."""
    places = {digest: place for place, digest in reversed(list(enumerate(old)))}
    runs: list[Reuse] = []
    for at, digest in enumerate(new[first:], first):
        began, start, length = runs[-1] if runs else (-1, 0, 0)
        if began + length == at and old[start + length : start + length + 1] == [digest]:
            runs[-1] = Reuse(began, start, length + 1)
        elif digest in places:
            runs.append(Reuse(at, at if old[at : at + 1] == [digest] else places[digest], 1))
    return runs


def _digest(value: Any) -> bytes:
    return hashlib.blake2b(to_json(value), digest_size=12).digest()

"""Appends records to a log that threads and processes may share."""

import fcntl
import functools
import hashlib
import operator
import os
import threading
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import takewhile
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import orjson

from agentttc.engines.base import ChatRequest
from agentttc.errors import LogError
from agentttc.log.records import PromptRecord, StepRecord
from agentttc.secrets import redact, scrub

# Past this, the least recent episode stores its whole history again.
_REMEMBERED_EPISODES = 1024


class _StoredPrompt(NamedTuple):
    record: str
    messages: list[bytes]
    request: bytes


class SelectionLog:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._lock = threading.Lock()
        self._prompts: OrderedDict[str, _StoredPrompt] = OrderedDict()
        self._inode = self._size = 0
        with self._open():  # Fail now, not after the first reply has been paid for.
            pass

    def append(self, record: StepRecord, request: ChatRequest, secrets: Sequence[str] = ()) -> None:
        """Write one line, which outlives this process. A critical step's gains its prompt."""
        with self._lock, self._open() as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            status = os.fstat(file.fileno())
            if status.st_ino != self._inode or status.st_size < self._size:
                self._prompts.clear()  # The log was rotated, and took those records with it.
            stored = None
            if record.pool or record.outcome == "draft":
                record.prompt, stored = self._prompt(record, request)
            in_json = [orjson.dumps(secret)[1:-1].decode() for secret in secrets]
            line = scrub(record.model_dump_json(exclude_none=True), in_json) + "\n"
            if status.st_size and os.pread(file.fileno(), 1, status.st_size - 1) != b"\n":
                line = "\n" + line  # A killed writer left half a line.
            file.write(line.encode())
            file.flush()
            self._inode, self._size = status.st_ino, file.tell()
            if stored:
                self._prompts[record.episode] = stored
                self._prompts.move_to_end(record.episode)
                if len(self._prompts) > _REMEMBERED_EPISODES:
                    self._prompts.popitem(last=False)

    def _prompt(
        self, record: StepRecord, request: ChatRequest
    ) -> tuple[PromptRecord, _StoredPrompt]:
        messages = request["messages"]
        rest = {
            key: value if key == "tools" else redact({key: value})[key]
            for key, value in request.items()
            if key != "messages"
        }
        stored = _StoredPrompt(record.id, list(map(_digest, messages)), _digest(rest))
        if not (base := self._prompts.get(record.episode)):
            return PromptRecord(messages=messages, request=rest), stored
        kept = sum(takewhile(bool, map(operator.eq, base.messages, stored.messages)))
        changed = rest if stored.request != base.request else None
        return PromptRecord(
            base=base.record, kept=kept, messages=messages[kept:], request=changed
        ), stored

    @contextmanager
    def _open(self) -> Iterator[BinaryIO]:
        try:
            if not self.path.exists():
                self.path.parent.mkdir(parents=True, exist_ok=True)
            # Private, since prompts hold the user's source code.
            with open(self.path, "a+b", opener=functools.partial(os.open, mode=0o600)) as file:
                yield file
        except OSError as error:
            raise LogError(
                f"cannot write the selection log {self.path}: {error.strerror}; "
                "set ttc.log to a file that can be written"
            ) from None


@functools.lru_cache(maxsize=256)
def log_at(path: Path) -> SelectionLog:
    return SelectionLog(path)


def _digest(value: Any) -> bytes:
    encoded = orjson.dumps(value, option=orjson.OPT_NON_STR_KEYS)
    return hashlib.blake2b(encoded, digest_size=12).digest()

"""Appends records to a log that threads and processes may share."""

import fcntl
import functools
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from agentttc.config import default_log
from agentttc.engines.base import ChatRequest
from agentttc.errors import LogError
from agentttc.files import make_private_folder, private_opener
from agentttc.log.prompts import StoredPrompts
from agentttc.log.records import VERSION_WITH_REUSE, StepRecord
from agentttc.log.redaction import line_without
from agentttc.log.sources import earlier_part
from agentttc.log.titles import title_of
from agentttc.secrets import known_secrets

# Nobody asked for the default log, so it must not fill a disk. One earlier part is kept.
DEFAULT_LOG_BYTES = 256 * 2**20
# Enough of a line to hold its record's id.
_MARK_BYTES = 64


class SelectionLog:
    def __init__(self, path: Path, most_bytes: int | None = None) -> None:
        self.path = path
        self._most_bytes = most_bytes
        self._lock = threading.Lock()
        self._prompts = StoredPrompts()
        self._mark, self._marked_at = b"", 0
        with self._open():  # Fail now, not after the first reply has been paid for.
            pass

    def append(self, record: StepRecord, request: ChatRequest, secrets: Sequence[str] = ()) -> None:
        """Write one line, which outlives this process. A critical step's gains its prompt."""
        with self._lock, self._open() as file:
            if (
                self._mark
                and os.pread(file.fileno(), len(self._mark), self._marked_at) != self._mark
            ):
                self._prompts = StoredPrompts()  # The log was rotated, and took those with it.
            _store(record, request, secrets, self._prompts, functools.partial(self._write, file))

    def _write(self, file: BinaryIO, line: bytes) -> None:
        size = os.fstat(file.fileno()).st_size
        # A killed writer may have left half a line.
        gap = b"\n" if size and os.pread(file.fileno(), 1, size - 1) != b"\n" else b""
        file.write(gap + line)
        file.flush()
        self._mark, self._marked_at = line[:_MARK_BYTES], size + len(gap)

    @contextmanager
    def _open(self) -> Iterator[BinaryIO]:
        """The file that has the log's name, locked, and with room."""
        try:
            while True:
                make_private_folder(self.path.parent)
                with open(self.path, "a+b", opener=private_opener) as file:
                    fcntl.flock(file, fcntl.LOCK_EX)
                    if self._is_current(status := os.fstat(file.fileno())):
                        if not self._most_bytes or status.st_size < self._most_bytes:
                            yield file
                            return
                        self.path.replace(earlier_part(self.path))
        except OSError as error:
            raise LogError(
                f"cannot write the selection log {self.path}: {error.strerror}; "
                "set ttc.log to a file that can be written"
            ) from None

    def _is_current(self, opened: os.stat_result) -> bool:
        """Another process may have rotated the log while we waited for its lock."""
        with suppress(FileNotFoundError):
            return not self._most_bytes or os.path.samestat(opened, self.path.stat())
        return False


class MemoryLog:
    """One agent's log, for a worker that hands it back and should not depend on a disk."""

    def __init__(self) -> None:
        self.lines: list[bytes] = []
        self._prompts = StoredPrompts()

    def append(self, record: StepRecord, request: ChatRequest, secrets: Sequence[str] = ()) -> None:
        _store(record, request, secrets, self._prompts, self.lines.append)

    def records(self) -> Iterator[StepRecord]:
        return map(StepRecord.model_validate_json, self.lines)


@functools.lru_cache(maxsize=256)
def log_at(path: Path) -> SelectionLog:
    return SelectionLog(path, DEFAULT_LOG_BYTES if path == default_log() else None)


def _store(
    record: StepRecord,
    request: ChatRequest,
    secrets: Sequence[str],
    prompts: StoredPrompts,
    write: Callable[[bytes], None],
) -> None:
    stored, secrets = None, known_secrets(secrets)
    if record.episode not in prompts:
        record.title = title_of(request["messages"], secrets)
    if record.pool or record.outcome == "draft":
        record.prompt, stored = prompts.shorten(record, request)
        if record.prompt.reused:
            record.version = VERSION_WITH_REUSE
    write(line_without(secrets, record, request) + b"\n")
    prompts.add(record.episode, stored)

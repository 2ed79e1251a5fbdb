"""Reading what users give us, and writing so that `kill -9` leaves the old file or the new."""

import errno
import fcntl
import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ValidationError

from agentttc.errors import InputError, SetupError
from agentttc.files import make_private_folder, private_opener
from agentttc.problems import first_problem

GB = 10**9


class Stored(BaseModel):
    """A record that users keep. Later releases read every earlier `format`."""

    format: Literal[1] = 1

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            return cls.model_validate_json(path.read_bytes())
        except ValidationError as error:
            if error.errors()[0]["loc"] == ("format",):
                raise InputError(f"{path} is from a newer release. Upgrade agentttc.") from None
            raise InputError(
                f"{path} is damaged ({first_problem(error)}). Restore it or delete it."
            ) from None

    def save(self, path: Path) -> None:
        write_atomically(path, self.model_dump_json(indent=1).encode())


def list_briefly(names: list[str], most: int = 5) -> str:
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def read_json_values(path: Path) -> list[Any]:
    """The values of a JSON or JSON Lines file; a top-level list stands for its items."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    values: list[Any] = []
    decoder, position = json.JSONDecoder(), 0
    while True:
        while text[position : position + 1].isspace():
            position += 1
        if position == len(text):
            return values
        try:
            value, position = decoder.raw_decode(text, position)
        except json.JSONDecodeError as error:
            raise InputError(f"{path}, line {error.lineno}, is not JSON: {error.msg}.") from None
        values.extend(value if isinstance(value, list) else [value])


def write_json(path: Path, value: Any) -> None:
    write_atomically(path, json.dumps(value, indent=1).encode())


def write_atomically(path: Path, content: bytes) -> None:
    draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        make_private_folder(path.parent)
        try:
            with open(draft, "wb", opener=private_opener) as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise _unwritable(path, error) from None


def require_space(path: Path, needed: float, advice: str = "Free some space") -> None:
    if (free := shutil.disk_usage(path).free) < needed:
        raise SetupError(
            f"The disk that holds {path} has {free / GB:.2f} GB free and needs "
            f"{needed / GB:.2f} GB. {advice}, then run the same command again."
        )


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keep other agentttc commands from writing to `folder`. The lock dies with the process."""
    try:
        make_private_folder(folder)
        lock = open(folder / ".lock", "w", opener=private_opener)  # noqa: SIM115
    except OSError as error:
        raise _unwritable(folder, error) from None
    with lock:
        try:
            fcntl.lockf(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except (BlockingIOError, PermissionError):
            raise InputError(
                f"Another agentttc command is writing to {folder}. Wait, or use another --out."
            ) from None
        yield


def _unwritable(path: Path, error: OSError) -> SetupError:
    full = error.errno in (errno.ENOSPC, errno.EDQUOT)
    fix = "Free some space and run the same command again" if full else "Choose another place"
    return SetupError(f"Cannot write {path}: {error.strerror}. {fix}.")

"""How a container's files differ from its image's, as text that can be replayed in another.

This is the patch of a task that has no git.
"""

import base64
import io
import posixpath
import stat
import tarfile
import time
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import Annotated, Literal

from docker.errors import NotFound
from pydantic import BaseModel, Field, ValidationError

from agentttc.harness.containers.container import Container, connect, docker_errors
from agentttc.problems import first_problem

MAX_BYTES = 2**27

_MODIFIED, _ADDED, _DELETED = range(3)
_CACHES = {"__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache"}
_TYPES = {
    "file": tarfile.REGTYPE,
    "folder": tarfile.DIRTYPE,
    "symlink": tarfile.SYMTYPE,
    "hardlink": tarfile.LNKTYPE,
}
_PATHS_A_COMMAND = 200
_TIMEOUT = 300

_Path = Annotated[str, Field(pattern=r"^/[^\x00]+$")]


class _Entry(BaseModel):
    """It has no time of its own, so equal work gives equal text, which is graded once."""

    path: _Path
    type: Literal["file", "folder", "symlink", "hardlink"] = "file"
    mode: int = Field(0o644, ge=0, le=0o7777)
    uid: int = Field(0, ge=0)
    gid: int = Field(0, ge=0)
    text: str = ""  # A file's content, or a link's target.
    base64: str = Field("", pattern=r"^([A-Za-z0-9+/]{4})*([A-Za-z0-9+/]{2}[A-Za-z0-9+/=]=)?$")


class _Changes(BaseModel):
    format: Literal[1]
    deleted: list[_Path] = []
    written: list[_Entry] = []
    lost: str = ""  # Why the changes could not be kept.


class _LostError(Exception):
    """The agent has left its files in a state that cannot be kept."""


def changes_of(container: Container) -> str:
    """Empty if there are none."""
    with docker_errors("read a container's changes"):
        kinds = {
            change["Path"]: change["Kind"]
            for change in connect().api.diff(container.id) or []
            if _CACHES.isdisjoint(PurePosixPath(change["Path"]).parts)
        }
        # What an added or a deleted folder holds comes or goes with it.
        tops = [p for p in kinds if kinds.get(posixpath.dirname(p), _MODIFIED) == _MODIFIED]
        modified, added, deleted = (
            sorted(path for path in tops if kinds[path] == kind)
            for kind in (_MODIFIED, _ADDED, _DELETED)
        )
        try:
            folders = {entry.path: entry for entry in _folders_among(container, modified)}
            others = _read(container, [path for path in modified + added if path not in folders])
            written = sorted([*folders.values(), *others], key=lambda entry: entry.path)
            changes = _Changes(format=1, deleted=deleted, written=written)
        except _LostError as error:
            changes = _Changes(format=1, lost=str(error))
    return changes.model_dump_json(indent=1, exclude_defaults=True) if kinds else ""


def replay_changes(container: Container, text: str) -> str:
    """Returns why they cannot be replayed, or nothing."""
    try:
        changes = _Changes.model_validate_json(text)
    except ValidationError as error:
        return f"This is not a list of changed files ({first_problem(error)})."
    for paths in _batches(changes.deleted):
        output = container.run(["rm", "-rf", "--", *paths], timeout=_TIMEOUT)
        if output.exit_code != 0:
            return output.text or "The deleted files could not be deleted."
    with docker_errors("copy files"):
        connect().api.put_archive(container.id, "/", _archive_of(changes.written))
    return changes.lost


def _folders_among(container: Container, paths: list[str]) -> Iterator[_Entry]:
    """Docker would send all that a folder holds, so these are described from inside."""
    for batch in _batches(paths):
        output = container.run(["stat", "-c", "%f %u %g", "--", *batch], timeout=_TIMEOUT)
        if output.exit_code != 0:
            raise _LostError(f"The changed files could not be read: {output.text[-300:]}")
        for path, line in zip(batch, output.text.splitlines(), strict=True):
            mode, uid, gid = map(int, line.split(), (16, 10, 10))
            if stat.S_ISDIR(mode):
                yield _Entry(path=path, type="folder", mode=stat.S_IMODE(mode), uid=uid, gid=gid)


def _read(container: Container, paths: list[str]) -> Iterator[_Entry]:
    room = MAX_BYTES
    for path in paths:
        try:
            chunks, _ = connect().api.get_archive(container.id, path)
        except NotFound:  # A program that the agent left running has deleted it.
            connect().api.inspect_container(container.id)  # Unless the container itself is gone.
            continue
        buffer = io.BytesIO()
        for chunk in chunks:
            # Read to the end regardless, since Docker locks the container until then.
            if (room := room - len(chunk)) >= 0:
                buffer.write(chunk)
        if room < 0:
            raise _LostError(f"The changed files are larger than {MAX_BYTES // 2**20} MiB.")
        buffer.seek(0)
        with tarfile.open(fileobj=buffer, errors="replace") as archive:
            yield from _entries_in(archive, posixpath.dirname(path))


def _entries_in(archive: tarfile.TarFile, folder: str) -> Iterator[_Entry]:
    for member in archive:
        kind = next((name for name, code in _TYPES.items() if code == member.type), None)
        path = posixpath.join(folder, member.name)
        if not kind or not _CACHES.isdisjoint(PurePosixPath(path).parts):
            continue
        owner = {"uid": member.uid, "gid": member.gid}
        entry = _Entry(path=path, type=kind, mode=stat.S_IMODE(member.mode), **owner)
        entry.text = posixpath.join(folder, member.linkname) if member.islnk() else member.linkname
        if member.isfile() and (file := archive.extractfile(member)):
            content = file.read()
            try:
                entry.text = content.decode()
            except UnicodeDecodeError:
                entry.base64 = base64.b64encode(content).decode()
        yield entry


def _archive_of(entries: list[_Entry]) -> bytes:
    buffer, now = io.BytesIO(), int(time.time())
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for entry in sorted(entries, key=lambda entry: entry.type == "hardlink"):
            member = tarfile.TarInfo(entry.path.lstrip("/"))
            member.type, member.mode, member.mtime = _TYPES[entry.type], entry.mode, now
            member.uid, member.gid = entry.uid, entry.gid
            content = base64.b64decode(entry.base64) or entry.text.encode()
            if member.isfile():
                member.size = len(content)
            else:
                member.linkname = entry.text.lstrip("/") if member.islnk() else entry.text
            archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


def _batches(paths: list[str]) -> Iterator[list[str]]:
    return (paths[i : i + _PATHS_A_COMMAND] for i in range(0, len(paths), _PATHS_A_COMMAND))

"""Reads a project's files, and never one outside its folder."""

import os
import re
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from agentttc.evidence.copies.overlay import MAX_FILE
from agentttc.secrets import secrets_in

_HOLD_SECRETS = (".env", ".env.*", "*.env", ".envrc", ".npmrc", ".pypirc", ".git/config", "*/.env")
_SAMPLES = (".example", ".sample", ".template", ".dist")
_SETTING = re.compile(
    r"""^[ \t]*(?:export +)?(?:\S*:)?([\w.-]+)[ \t]*=[ \t]*(?:"([^"]*)"|'([^']*)'|(\S+))""", re.M
)


def contents_of(project: Path, paths: Iterable[str]) -> dict[str, bytes | None]:
    """None for a file that is absent. Folders, large files and all outside are left out."""
    contents: dict[str, bytes | None] = {}
    for path in paths:
        with suppress(OSError, ValueError):
            if (real := Path(os.path.realpath(project / path))).is_relative_to(project):
                contents[path] = _read(real)
    return contents


def secrets_of(project: Path) -> Iterator[str]:
    """The values that are named like keys, in the files where projects keep them."""
    names = [str(file) for pattern in _HOLD_SECRETS for file in project.glob(pattern)]
    for content in contents_of(project, (n for n in names if not n.endswith(_SAMPLES))).values():
        for name, *value in _SETTING.findall((content or b"").decode(errors="replace")):
            # npm's `_authToken` becomes `_auth_Token`.
            yield from secrets_in({re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name): "".join(value)})


def _read(path: Path) -> bytes | None:
    try:
        status = path.lstat()
    except FileNotFoundError:
        return None
    if not stat.S_ISREG(status.st_mode) or status.st_size > MAX_FILE:
        raise ValueError(f"{path} is not a small file")
    with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
        return file.read(MAX_FILE)

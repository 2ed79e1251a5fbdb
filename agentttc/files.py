"""What we write holds source code and whatever an agent printed, so it is private to its owner."""

import functools
import os
from pathlib import Path

from agentttc.errors import InputError

# For `open`, in place of the umask's mode.
private_opener = functools.partial(os.open, mode=0o600)

_PAGE_OPENING = b"<!doctype html"
_SUFFIXES_IN_RUNS = (".json", ".jsonl", ".diff")


def make_private_folder(path: Path) -> None:
    """Folders that exist are the user's own, and keep their mode."""
    if path.is_dir():
        return
    for folder in reversed([each for each in (path, *path.parents) if not each.is_dir()]):
        folder.mkdir(mode=0o700, exist_ok=True)


def require_place_for_page(path: Path, option: str) -> None:
    """A page may replace a page, but no other file, nor take a name that a run may need."""
    suffix = path.resolve().suffix.lower()
    if suffix in _SUFFIXES_IN_RUNS or not (suffix in (".html", ".htm") or _is_free(path)):
        raise InputError(f"{path} is not a page, so it is left alone; give {option} another name")


def _is_free(path: Path) -> bool:
    if not path.is_file():
        return not path.exists()
    try:
        with path.open("rb") as file:
            return _PAGE_OPENING.startswith(file.read(len(_PAGE_OPENING)).lower())
    except OSError:
        return False

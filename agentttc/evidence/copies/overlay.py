"""What every copier does: it runs each script in a process of its own, and lists what changed.

A copy is an overlay of the original, read-only, under a small tmpfs that takes the writes. So it is
made in milliseconds whatever the project's size, and the tmpfs lists what changed.

This runs on an image's Python, which may be as old as 3.8, with only the standard library.
"""

from __future__ import annotations

import base64
import ctypes
import json
import os
import signal
import stat
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from select import select
from typing import Any, NamedTuple

NEW_MOUNTS, NEW_IPC, NEW_USERS = 0x20000, 0x8000000, 0x10000000
NEW_PIDS, NEW_NETWORK = 0x20000000, 0x40000000
READ_ONLY, NO_SETUID, NO_DEVICES, REMOUNT, BIND = 1, 2, 4, 32, 4096
RECURSIVE, PRIVATE = 1 << 14, 1 << 18
DIE_WITH_PARENT = 1

NOT_REPORTED = {"__pycache__", ".git", ".cache", ".pytest_cache", ".mypy_cache", ".ruff_cache"}
MAX_CHANGES, MAX_FILE, MAX_CONTENT, OUTPUT_KEPT = 1000, 2**21, 2**23, 2**14

libc = ctypes.CDLL(None, use_errno=True)


class Overlay(NamedTuple):
    """A folder of a copy, as the copier sees it."""

    # What the names of its files start with, in the report.
    prefix: str
    original: str
    copy: str
    # The folder that takes its writes.
    upper: str


def call(function: str, *arguments: Any) -> int:
    given = (os.fsencode(a) if isinstance(a, str) else ctypes.c_long(a) for a in arguments)
    result: int = getattr(libc, function)(*given)
    if result < 0:
        raise OSError(ctypes.get_errno(), f"{function}: {os.strerror(ctypes.get_errno())}")
    return result


def mount(kind: str, target: str, flags: int = 0, options: str = "", source: str = "") -> None:
    call("mount", source or kind, target, kind, flags, options)


def die_with_parent() -> None:
    call("prctl", DIE_WITH_PARENT, 9, 0, 0, 0)


def die_first_if_memory_runs_out() -> None:
    with open("/proc/self/oom_score_adj", "w") as score:
        score.write("1000")


def mount_scratch(target: str, size: int) -> None:
    """In a mount namespace of this process's own, so that it goes when the process does."""
    call("unshare", NEW_MOUNTS)
    mount("none", "/", RECURSIVE | PRIVATE)
    mount("tmpfs", target, options=f"size={size},nr_inodes=100000")


def layers_over(original: str, scratch: str) -> tuple[str, str]:
    """Fill the new folder `scratch`. Returns an overlay's options, and where its writes go."""
    lower, upper, work = (f"{scratch}/{name}" for name in ("in", "out", "work"))
    os.makedirs(upper)
    os.mkdir(work)
    os.symlink(original, lower)  # Its own name may hold a comma.
    return f"lowerdir={lower},upperdir={upper},workdir={work}", upper


def finish(process: subprocess.Popen[bytes], deadline: float) -> tuple[int | None, str]:
    assert process.stdout
    output, exit_code = b"", None
    while (left := deadline - time.monotonic()) > 0 and select([process.stdout], [], [], left)[0]:
        if not (more := process.stdout.read(2**16)):
            with suppress(subprocess.TimeoutExpired):
                exit_code = process.wait(left)
            break
        output = (output + more)[-OUTPUT_KEPT:]
    process.kill()
    return exit_code, output.decode(errors="replace")


def touched(
    overlay: Overlay, path: str = "", was_folder: bool = True, moved: bool = False
) -> Iterator[tuple[str, bool]]:
    """Each path under `path` that was written or deleted, and whether its folder is an old one."""
    original, copy, upper = (f"{top}/{path}" for top in overlay[1:])
    before = set(os.listdir(original)) if was_folder else set()
    after = set(os.listdir(copy))
    # What a renamed folder holds was never written, so `upper` does not list it.
    moved = moved or "trusted.overlay.redirect" in os.listxattr(upper)
    written = after if moved else set(os.listdir(upper))
    for name in sorted(((before - after) | written) - NOT_REPORTED):
        if is_folder(copy + name):
            old = was_folder and is_folder(original + name)
            yield from touched(overlay, f"{path}{name}/", old, moved)
        else:
            yield path + name, was_folder


def is_folder(path: str) -> bool:
    return os.path.isdir(path) and not os.path.islink(path)


class State(NamedTuple):
    content: bytes | None = None
    mode: int = 0
    # Large files, and what is no file, are only described.
    described: bool = False


def state_of(path: str, limit: int) -> State:
    try:
        status = os.lstat(path)
    except OSError:
        return State()
    if stat.S_ISLNK(status.st_mode):
        description = b"# a link to " + os.fsencode(os.readlink(path))
    elif not stat.S_ISREG(status.st_mode) or status.st_size > limit:
        description = f"# {status.st_size} bytes as of {status.st_mtime_ns}".encode()
    else:
        with open(path, "rb") as file:
            return State(file.read(), status.st_mode)
    return State(description, status.st_mode, described=True)


def encoded(state: State) -> tuple[str, bool] | None:
    content = state.content
    return None if content is None else (base64.b64encode(content).decode(), state.described)


def changes_in(overlays: list[Overlay], first: str = "") -> Iterator[list[Any]]:
    """There is room for only so many. Those whose names start with `first` get it first."""
    paths = [(overlay, *entry) for overlay in overlays for entry in touched(overlay)]
    paths.sort(key=lambda entry: not (entry[0].prefix + entry[1]).startswith(first))
    room = MAX_CONTENT
    for overlay, path, in_old_folder in islice(paths, MAX_CHANGES):
        limit = min(MAX_FILE, room)
        before = state_of(f"{overlay.original}/{path}", limit) if in_old_folder else State()
        after = state_of(f"{overlay.copy}/{path}", limit)
        if before != after:
            room -= len(before.content or b"") + len(after.content or b"")
            name = os.fsencode(overlay.prefix + path).decode(errors="replace")
            yield [name, encoded(before), encoded(after)]


def try_all(
    job: dict[str, Any],
    try_script: Callable[[list[str], dict[str, Any]], dict[str, Any]],
    reports: str,
) -> None:
    """Print a line for each script that ends before the deadline. `reports` is an empty folder.

    `try_script` gives the `results`, and the `changes`, which are read only afterwards.
    """

    def report(index: int) -> None:
        die_with_parent()
        started = time.monotonic()
        found = try_script(job["scripts"][index], job)
        # Folders nested past all reason lose only this copy.
        with suppress(OSError, RecursionError):
            found["changes"] = list(found["changes"])
            found["seconds"] = round(time.monotonic() - started, 3)
            with open(f"{reports}/{index}", "w") as file:
                print(json.dumps([index, found]), file=file)
            os.rename(file.name, f"{file.name}.json")

    signal.signal(signal.SIGALRM, expire)
    with suppress(TimeoutError):
        signal.setitimer(signal.ITIMER_REAL, job["deadline"])
        fork_each(report, len(job["scripts"]), job["at_once"])
        signal.alarm(0)
    for name in os.listdir(reports):
        if name.endswith(".json"):
            with open(f"{reports}/{name}") as file:
                sys.stdout.write(file.read())


def fork_each(work: Callable[[int], None], count: int, at_once: int) -> None:
    """A new process for each, whose end takes its mounts with it."""
    waiting = list(range(count))
    running: set[int] = set()
    while waiting or running:
        if waiting and len(running) < at_once:
            index = waiting.pop(0)
            if not (child := os.fork()):
                work(index)
                os._exit(0)
            running.add(child)
            continue
        child, status = os.wait()
        if child in running:  # Process 1 also inherits orphans.
            running.remove(child)
            if os.WIFEXITED(status) and status:  # It has printed why no copy can be made.
                sys.exit(1)


def expire(*_: object) -> None:
    raise TimeoutError

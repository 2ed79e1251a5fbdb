"""Runs scripts in copies of a local folder, with no root. folder_copies.py starts it.

Before version 0.11 bubblewrap cannot make an overlay. So we mount one in a user namespace of our
own, which Linux allows from 5.11, and start bubblewrap inside that for each command.
"""

from __future__ import annotations

import json
import os
import resource
import stat
import subprocess
import sys
import time
from contextlib import suppress
from typing import Any

from agentttc.evidence.copies.overlay import (
    NEW_MOUNTS,
    NEW_PIDS,
    NEW_USERS,
    NO_DEVICES,
    NO_SETUID,
    PRIVATE,
    READ_ONLY,
    RECURSIVE,
    Overlay,
    call,
    changes_in,
    die_first_if_memory_runs_out,
    die_with_parent,
    finish,
    layers_over,
    mount,
    mount_scratch,
    try_all,
)

# We mount over a folder that no copy needs, so that nothing is left on disk however we end.
BASE = "/sys"
EMPTY, SAVED, REPORTS, SCRATCH = (f"{BASE}/{n}" for n in ("empty", "saved", "reports", "scratch"))
COPY, TEMPORARY = f"{SCRATCH}/copy", f"{SCRATCH}/tmp"
ADOPT_ORPHANS = 36
MOST_PROCESSES = 4096


def enter_namespaces() -> None:
    """Returns in process 1 of them, whose end takes every command with it."""
    user, group = os.geteuid(), os.getegid()
    call("unshare", NEW_USERS | NEW_MOUNTS | NEW_PIDS)
    maps = {"setgroups": "deny", "uid_map": f"{user} {user} 1", "gid_map": f"{group} {group} 1"}
    for name, text in maps.items():
        with open(f"/proc/self/{name}", "w") as file:
            file.write(text)
    if os.fork():
        sys.exit(bool(os.wait()[1]))
    die_with_parent()
    mount("none", "/", RECURSIVE | PRIVATE)
    mount("proc", "/proc", NO_SETUID | NO_DEVICES)
    mount("tmpfs", BASE)
    for folder in EMPTY, SAVED, REPORTS, SCRATCH:
        os.mkdir(folder)


def save(files: dict[str, str], folder: str) -> None:
    for name, text in files.items():
        with suppress(OSError, ValueError):  # A copy can do without one that cannot be written.
            os.makedirs(os.path.dirname(f"{folder}/{name}"), exist_ok=True)
            with open(f"{folder}/{name}", "w", encoding="utf-8") as file:
                file.write(text)
            os.chmod(file.name, 0o755)


def without_sockets(path: str, number: int) -> str:
    """A view of `path`. A read-only mount still leads to a socket's server; an overlay does not."""
    if os.path.isfile(path):
        return path
    lower, view = f"{BASE}/in{number}", f"{BASE}/view{number}"
    os.symlink(path, lower)
    os.mkdir(view)
    try:
        mount("overlay", view, READ_ONLY | NO_DEVICES, f"lowerdir={lower}:{EMPTY},userxattr")
    except OSError:  # It is gone, say, or another file system is mounted inside it.
        return EMPTY
    return view


def command_line(job: dict[str, Any]) -> list[str]:
    """bubblewrap and its mounts. An outer folder comes before any that may lie inside it."""
    writable = {job["env"]["HOME"]: "home", "/var/tmp": "tmp", "/tmp": "tmp", "/dev/shm": "shm"}
    mounts = [("--bind", f"{SCRATCH}/{name}", place) for place, name in writable.items()]
    mounts += [("--ro-bind", without_sockets(p, n), p) for n, p in enumerate(job["read_only"])]
    mounts += [("--bind", COPY, place) for place in job["places"]]
    line = list(job["bubblewrap"])
    line += [word for each in sorted(mounts, key=lambda each: len(each[2])) for word in each]
    # bubblewrap makes these two of memory, with no limit.
    line += ["--remount-ro", "/", "--remount-ro", "/dev", "--chdir", job["places"][0]]
    return line + [word for variable in job["env"].items() for word in ("--setenv", *variable)]


def make_copy(job: dict[str, Any]) -> list[Overlay]:
    folder = job["places"][0]
    mount_scratch(SCRATCH, job["bytes"])
    for name in "copy", "tmp", "home", "shm":
        os.mkdir(f"{SCRATCH}/{name}")
    save(job["scratch"], TEMPORARY)
    layers, upper = layers_over(folder, f"{SCRATCH}/layers")
    os.chmod(upper, stat.S_IMODE(os.stat(folder).st_mode))
    mount("overlay", COPY, NO_DEVICES, f"{layers},userxattr")
    return [Overlay("", folder, COPY, upper), Overlay("/tmp/", SAVED, TEMPORARY, TEMPORARY)]


def limit(job: dict[str, Any]) -> None:
    die_first_if_memory_runs_out()
    limits = {resource.RLIMIT_DATA: job["memory"], resource.RLIMIT_NPROC: MOST_PROCESSES}
    for kind, most in {**limits, resource.RLIMIT_CORE: 0}.items():
        with suppress(ValueError):  # It is lower already.
            resource.setrlimit(kind, (most, most))


def run(command: str, job: dict[str, Any]) -> tuple[int | None, str]:
    """The exit code, or None at the timeout, and how the output ended."""
    rules, writer = os.pipe()
    os.write(writer, bytes.fromhex(job["seccomp"]))
    os.close(writer)
    try:
        process = subprocess.Popen(
            [*job["line"], "--seccomp", str(rules), "--", *job["shell"], command],
            env={},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            bufsize=0,
            pass_fds=[rules],
            preexec_fn=lambda: limit(job),
        )
    except (OSError, ValueError) as error:  # Too long, say.
        return 126, str(error)
    finally:
        os.close(rules)
    with process:
        result = finish(process, time.monotonic() + job["timeout"])
    # Nothing may still run, and swap a folder for a link, while we read the copy from outside.
    with suppress(ChildProcessError):
        while True:
            os.wait()
    return result


def try_script(script: list[str], job: dict[str, Any]) -> dict[str, Any]:
    call("prctl", ADOPT_ORPHANS, 1, 0, 0, 0)
    overlays = make_copy(job)
    results = [run(command, job) for command in script]
    # To mount a file in /tmp, bubblewrap first makes an empty one there.
    changes = (change for change in changes_in(overlays) if change[0] not in job["read_only"])
    return {"results": results, "changes": changes}


def main() -> None:
    job = json.load(sys.stdin)
    die_with_parent()
    enter_namespaces()
    save(job["scratch"], SAVED)
    job["line"] = command_line(job)
    try_all(job, try_script, REPORTS)


if __name__ == "__main__":
    main()

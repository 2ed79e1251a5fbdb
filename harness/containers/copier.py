"""Runs scripts in copies of the container whose process 1 it can see. sandbox.py starts it.

A copy is an overlay of that container's files, read-only, under a small tmpfs that takes the
writes. So it is made in milliseconds whatever the project's size, and the tmpfs lists what
changed. Each command has its own processes and network, and no privilege to leave.

This runs on the image's Python, which may be as old as 3.8, with only the standard library.
"""

from __future__ import annotations

import base64
import ctypes
import fcntl
import json
import os
import signal
import socket
import stat
import struct
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from select import select
from typing import Any

ORIGINAL, SCRATCH, COPY = "/agentttc/original", "/agentttc/scratch", "/agentttc/copy"
REPORTS = "/agentttc/reports"

NEW_MOUNTS, NEW_IPC, NEW_PIDS, NEW_NETWORK = 0x20000, 0x8000000, 0x20000000, 0x40000000
READ_ONLY, NO_SETUID, NO_DEVICES, REMOUNT, BIND = 1, 2, 4, 32, 4096
RECURSIVE, PRIVATE = 1 << 14, 1 << 18
OPEN_TREE, MOVE_MOUNT, HERE = 428, 429, -100
DIE_WITH_PARENT, DROP_CAPABILITY, NO_NEW_PRIVILEGES = 1, 24, 38
# CHOWN, DAC_OVERRIDE, FOWNER, FSETID, KILL, SETGID, SETUID and NET_BIND_SERVICE.
KEPT_CAPABILITIES = (0, 1, 3, 4, 5, 6, 7, 10)
DEVICES = {"null": (1, 3), "zero": (1, 5), "full": (1, 7), "random": (1, 8), "urandom": (1, 9)}
DEVICES["tty"] = (5, 0)
STREAMS = {"fd": "", "stdin": "/0", "stdout": "/1", "stderr": "/2"}

# Process 1 is spared most signals, so a shell takes that place and the command is its child.
LAUNCH = ["sh", "-c", '(exec "$@" 2>&1); exit $?', "sh"]

NOT_REPORTED = {"__pycache__", ".git", ".cache", ".pytest_cache", ".mypy_cache", ".ruff_cache"}
MAX_CHANGES, MAX_FILE, MAX_CONTENT, OUTPUT_KEPT = 1000, 2**21, 2**23, 2**14

libc = ctypes.CDLL(None, use_errno=True)


def call(function: str, *arguments: Any) -> int:
    given = (os.fsencode(a) if isinstance(a, str) else ctypes.c_long(a) for a in arguments)
    result: int = getattr(libc, function)(*given)
    if result < 0:
        raise OSError(ctypes.get_errno(), f"{function}: {os.strerror(ctypes.get_errno())}")
    return result


def mount(kind: str, target: str, flags: int = 0, options: str = "", source: str = "") -> None:
    call("mount", source or kind, target, kind, flags, options)


def attach_original() -> list[str]:
    """Mount the agent's files at ORIGINAL, read-only. Returns its mount points, outermost first."""
    with open("/proc/1/mountinfo") as lines:
        points = {line.split()[4].replace("\\040", " ") for line in lines}
    own, theirs = (os.open(f"/proc/{pid}/ns/mnt", os.O_RDONLY) for pid in ("self", 1))
    call("setns", theirs, NEW_MOUNTS)
    try:  # Nothing may be imported here, among files that the agent could have written.
        tree = call("syscall", OPEN_TREE, HERE, "/", 0x8001)  # A recursive clone.
    finally:
        call("setns", own, NEW_MOUNTS)
    for folder in ORIGINAL, SCRATCH, COPY, REPORTS:
        os.makedirs(folder)
    call("syscall", MOVE_MOUNT, tree, "", HERE, ORIGINAL, 4)  # From the descriptor itself.
    mount("none", ORIGINAL, RECURSIVE | PRIVATE)
    kept = sorted(point for point in points if point.split("/")[1] not in ("proc", "sys", "dev"))
    for point in kept:
        mount("none", ORIGINAL + point, REMOUNT | BIND | READ_ONLY)
    return kept


def make_copy(job: dict[str, Any]) -> list[tuple[str, str]]:
    """Returns each overlay's place in the copy, and the folder that takes its writes."""
    call("unshare", NEW_MOUNTS | NEW_IPC | NEW_NETWORK)
    mount("none", "/", RECURSIVE | PRIVATE)
    mount("tmpfs", SCRATCH, options=f"size={job['bytes']},nr_inodes=100000")
    overlays = []
    for number, point in enumerate(job["mounts"]):
        if os.path.isdir(ORIGINAL + point):
            lower, upper, work = (f"{SCRATCH}/{name}{number}" for name in ("in", "out", "work"))
            os.symlink(ORIGINAL + point, lower)  # Its own name may hold a comma.
            os.mkdir(upper)
            os.mkdir(work)
            layers = f"lowerdir={lower},upperdir={upper},workdir={work}"
            mount_overlay(COPY + point, f"{layers},metacopy=off")
            overlays.append((point.rstrip("/"), upper))
        elif os.path.isfile(ORIGINAL + point):  # Such as /etc/hosts. Never a socket.
            mount("none", COPY + point, BIND, source=ORIGINAL + point)
    make_devices()
    with socket.socket() as probe:
        fcntl.ioctl(probe, 0x8914, struct.pack("16sH22x", b"lo", 1))  # Loopback up, for tests.
    return overlays


def mount_overlay(target: str, options: str) -> None:
    try:  # Without redirects, no folder of the original can be renamed.
        mount("overlay", target, NO_DEVICES, f"{options},redirect_dir=on")
    except OSError:  # A rootless Docker may not grant them.
        mount("overlay", target, NO_DEVICES, options)


def make_devices() -> None:
    os.mkdir(folder := f"{SCRATCH}/dev")
    for name, numbers in DEVICES.items():
        os.mknod(f"{folder}/{name}", stat.S_IFCHR, os.makedev(*numbers))
        os.chmod(f"{folder}/{name}", 0o666)
    for name, descriptor in STREAMS.items():
        os.symlink(f"/proc/self/fd{descriptor}", f"{folder}/{name}")
    os.mkdir(f"{folder}/shm")
    os.chmod(f"{folder}/shm", 0o1777)
    os.mkdir(f"{folder}/pts")
    os.symlink("pts/ptmx", f"{folder}/ptmx")
    mount("none", f"{COPY}/dev", BIND, source=folder)
    mount("devpts", f"{COPY}/dev/pts", NO_SETUID, "newinstance,ptmxmode=0666,max=64")


def confine(cwd: str) -> None:
    """In the command's process, just before it starts."""
    call("prctl", DIE_WITH_PARENT, 9, 0, 0, 0)
    with open("/proc/self/oom_score_adj", "w") as score:
        score.write("1000")
    call("unshare", NEW_MOUNTS)
    mount("proc", f"{COPY}/proc", READ_ONLY | NO_SETUID)
    os.chroot(COPY)  # This also denies it a user namespace, and the privileges that come with one.
    os.chdir(cwd)
    for capability in range(64):
        if capability not in KEPT_CAPABILITIES:
            libc.prctl(DROP_CAPABILITY, ctypes.c_long(capability), 0, 0, 0)
    kept = sum(1 << capability for capability in KEPT_CAPABILITIES)
    # Effective, permitted and inheritable, so that not even the start of the command has more.
    if libc.capset(struct.pack("Ii", 0x20080522, 0), struct.pack("6I", kept, kept, 0, 0, 0, 0)):
        raise OSError(ctypes.get_errno(), "capset")
    call("prctl", NO_NEW_PRIVILEGES, 1, 0, 0, 0)


def run(command: str, job: dict[str, Any]) -> tuple[int | None, str]:
    """The exit code, or None at the timeout, and how the output ended."""
    with open("/proc/self/ns/pid") as own:
        call("unshare", NEW_PIDS)  # When the command ends, so does all that it started.
        try:
            process = subprocess.Popen(
                [*LAUNCH, *job["interpreter"], command],
                env=job["env"],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                bufsize=0,
                preexec_fn=lambda: confine(job["cwd"]),
                start_new_session=True,
            )
        except (OSError, ValueError) as error:  # Too long, say, or the shell has been deleted.
            return 126, str(error)
        finally:
            call("setns", own.fileno(), NEW_PIDS)
    with process:
        return finish(process, time.monotonic() + job["timeout"])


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
    path: str, upper: str, was_folder: bool, moved: bool = False
) -> Iterator[tuple[str, bool]]:
    """Each path under `path` that was written or deleted, and whether its folder is an old one."""
    before = set(os.listdir(ORIGINAL + path)) if was_folder else set()
    after = set(os.listdir(COPY + path))
    # What a renamed folder holds was never written, so `upper` does not list it.
    moved = moved or "trusted.overlay.redirect" in os.listxattr(upper)
    written = after if moved else set(os.listdir(upper))
    for name in sorted(((before - after) | written) - NOT_REPORTED):
        if is_folder(f"{COPY}{path}/{name}"):
            old = was_folder and is_folder(f"{ORIGINAL}{path}/{name}")
            yield from touched(f"{path}/{name}", f"{upper}/{name}", old, moved)
        else:
            yield f"{path}/{name}", was_folder


def is_folder(path: str) -> bool:
    return os.path.isdir(path) and not os.path.islink(path)


def state_of(path: str, limit: int) -> tuple[bytes | None, int]:
    """A file's content and its mode. Other things, and large files, are only described."""
    try:
        status = os.lstat(path)
    except OSError:
        return None, 0
    if stat.S_ISLNK(status.st_mode):
        return b"# a link to " + os.fsencode(os.readlink(path)), status.st_mode
    if not stat.S_ISREG(status.st_mode) or status.st_size > limit:
        return f"# {status.st_size} bytes as of {status.st_mtime_ns}".encode(), status.st_mode
    with open(path, "rb") as file:
        return file.read(), status.st_mode


def changes_in(overlays: list[tuple[str, str]], cwd: str) -> Iterator[list[str | None]]:
    paths = [entry for point, upper in overlays for entry in touched(point, upper, True)]
    paths.sort(key=lambda entry: not entry[0].startswith(cwd))
    room = MAX_CONTENT
    for path, in_old_folder in islice(paths, MAX_CHANGES):
        limit = min(MAX_FILE, room)
        before = state_of(ORIGINAL + path, limit) if in_old_folder else (None, 0)
        after = state_of(COPY + path, limit)
        if before != after:
            contents = before[0], after[0]
            room -= sum(len(content or b"") for content in contents)
            name = os.fsencode(path).decode(errors="replace")
            yield [name, *(c if c is None else base64.b64encode(c).decode() for c in contents)]


def try_script(index: int, job: dict[str, Any]) -> None:
    call("prctl", DIE_WITH_PARENT, 9, 0, 0, 0)
    started = time.monotonic()
    overlays = make_copy(job)
    results: list[tuple[int | None, str]] = []
    for command in job["scripts"][index]:
        try:
            results.append(run(command, job))
        except subprocess.SubprocessError:
            if not results:  # No command has run yet, so the fault is ours.
                raise
            results.append((126, "an earlier command left nowhere to run this one"))
    with suppress(OSError, RecursionError):  # Folders nested past all reason lose only this copy.
        found: dict[str, Any] = {"results": results}
        found["changes"] = list(changes_in(overlays, job["cwd"]))
        found["seconds"] = round(time.monotonic() - started, 3)
        with open(f"{REPORTS}/{index}", "w") as file:
            print(json.dumps([index, found]), file=file)
        os.rename(file.name, f"{file.name}.json")


def try_all(job: dict[str, Any]) -> None:
    """A new process for each script, whose end takes its mounts with it."""
    waiting, running = list(range(len(job["scripts"]))), 0
    while waiting or running:
        if waiting and running < job["at_once"]:
            index, running = waiting.pop(0), running + 1
            if not os.fork():
                try_script(index, job)
                os._exit(0)
        else:
            status, running = os.wait()[1], running - 1
            if os.WIFEXITED(status) and status:  # It has printed why no copy can be made.
                sys.exit(1)


def expire(*_: object) -> None:
    raise TimeoutError


def main() -> None:
    with open(sys.argv[1]) as file:
        job = json.load(file)
    with open("/proc/1/environ", "rb") as file:
        inherited = [os.fsdecode(entry).partition("=") for entry in file.read().split(b"\0")]
    job["env"] = {**{name: value for name, _, value in inherited if name}, **job["env"]}
    job["mounts"] = attach_original()
    signal.signal(signal.SIGALRM, expire)
    with suppress(TimeoutError):
        signal.setitimer(signal.ITIMER_REAL, job["deadline"])
        try_all(job)
        signal.alarm(0)
    for name in os.listdir(REPORTS):
        if name.endswith(".json"):
            with open(f"{REPORTS}/{name}") as file:
                sys.stdout.write(file.read())


if __name__ == "__main__":
    main()

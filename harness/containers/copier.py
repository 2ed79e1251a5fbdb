"""Runs scripts in copies of the container whose process 1 it can see. sandbox.py starts it.

Each command has its own processes and network, and no privilege to leave.

This runs on the image's Python, which may be as old as 3.8, with only the standard library.
"""

from __future__ import annotations

import ctypes
import fcntl
import json
import os
import socket
import struct
import subprocess
import sys
import time
from typing import Any

from agentttc.evidence.copies.overlay import (
    BIND,
    NEW_IPC,
    NEW_MOUNTS,
    NEW_NETWORK,
    NEW_PIDS,
    NO_DEVICES,
    NO_SETUID,
    PRIVATE,
    READ_ONLY,
    RECURSIVE,
    REMOUNT,
    Overlay,
    call,
    changes_in,
    die_first_if_memory_runs_out,
    die_with_parent,
    finish,
    layers_over,
    libc,
    mount,
    mount_scratch,
    try_all,
)

ORIGINAL, SCRATCH, COPY = "/agentttc/original", "/agentttc/scratch", "/agentttc/copy"
REPORTS = "/agentttc/reports"

OPEN_TREE, MOVE_MOUNT, HERE = 428, 429, -100
DROP_CAPABILITY, NO_NEW_PRIVILEGES = 24, 38
# CHOWN, DAC_OVERRIDE, FOWNER, FSETID, KILL, SETGID, SETUID and NET_BIND_SERVICE.
KEPT_CAPABILITIES = (0, 1, 3, 4, 5, 6, 7, 10)
DEVICES = ("null", "zero", "full", "random", "urandom", "tty")
STREAMS = {"fd": "", "stdin": "/0", "stdout": "/1", "stderr": "/2"}

# Process 1 is spared most signals, so a shell takes that place and the command is its child.
LAUNCH = ["sh", "-c", '(exec "$@" 2>&1); exit $?', "sh"]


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
        make_read_only(ORIGINAL + point)
    return kept


def make_read_only(point: str) -> None:
    """A user namespace, such as rootless Docker's, refuses to drop a mount's restrictions."""
    kept = os.statvfs(point).f_flag & (os.ST_NOSUID | os.ST_NODEV | os.ST_NOEXEC)
    mount("none", point, REMOUNT | BIND | READ_ONLY | kept)


def make_copy(job: dict[str, Any]) -> list[Overlay]:
    call("unshare", NEW_IPC | NEW_NETWORK)
    mount_scratch(SCRATCH, job["bytes"])
    overlays = []
    for number, point in enumerate(job["mounts"]):
        if os.path.isdir(ORIGINAL + point):
            layers, upper = layers_over(ORIGINAL + point, f"{SCRATCH}/{number}")
            mount_overlay(COPY + point, f"{layers},metacopy=off")
            overlays.append(Overlay(point.rstrip("/") + "/", ORIGINAL + point, COPY + point, upper))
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
    for name in DEVICES:  # Borrowed, since a user namespace may not make devices.
        open(f"{folder}/{name}", "x").close()
        mount("none", f"{folder}/{name}", BIND, source=f"/dev/{name}")
        make_read_only(f"{folder}/{name}")
    for name, descriptor in STREAMS.items():
        os.symlink(f"/proc/self/fd{descriptor}", f"{folder}/{name}")
    os.mkdir(f"{folder}/shm")
    os.chmod(f"{folder}/shm", 0o1777)
    os.mkdir(f"{folder}/pts")
    os.symlink("pts/ptmx", f"{folder}/ptmx")
    mount("none", f"{COPY}/dev", BIND | RECURSIVE, source=folder)
    mount("devpts", f"{COPY}/dev/pts", NO_SETUID, "newinstance,ptmxmode=0666,max=64")


def confine(cwd: str) -> None:
    """In the command's process, just before it starts."""
    die_with_parent()
    die_first_if_memory_runs_out()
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


def try_script(script: list[str], job: dict[str, Any]) -> dict[str, Any]:
    overlays = make_copy(job)
    results: list[tuple[int | None, str]] = []
    for command in script:
        try:
            results.append(run(command, job))
        except subprocess.SubprocessError:
            if not results:  # No command has run yet, so the fault is ours.
                raise
            results.append((126, "an earlier command left nowhere to run this one"))
    return {"results": results, "changes": changes_in(overlays, job["cwd"])}


def main() -> None:
    with open(sys.argv[1]) as file:
        job = json.load(file)
    with open("/proc/1/environ", "rb") as file:
        inherited = [os.fsdecode(entry).partition("=") for entry in file.read().split(b"\0")]
    job["env"] = {**{name: value for name, _, value in inherited if name}, **job["env"]}
    job["mounts"] = attach_original()
    try_all(job, try_script, REPORTS)


if __name__ == "__main__":
    main()

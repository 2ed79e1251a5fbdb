"""How bubblewrap confines a model's command, for the demo and for copies of a folder."""

import errno
import platform
import shutil
import struct
from glob import glob

from agentttc.errors import SetupError

PROGRAMS = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store")
# What programs need of /etc. The rest may hold keys, and root could read them all.
_SETTINGS = (
    *("alternatives", "ld.so.cache", "passwd", "group", "hosts", "nsswitch.conf", "localtime"),
    *("os-release", "mime.types", "protocols", "services", "ssl/certs", "fonts"),
    *("java-*", "maven/m2.conf", "perl", "php", "python3*"),
)

_LOAD, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x15, 0x35, 0x06
_CALL, _ARCHITECTURE, _FIRST_ARGUMENT = 0, 4, 16
_ALLOW, _REFUSE = 0x7FFF0000, 0x50000 | errno.EPERM
_X32_CALLS = 0x40000000
# Unix, IPv4, IPv6 and netlink. Others, such as a virtual machine's to its host, have no namespace.
_FAMILIES = (1, 2, 10, 16)
# By machine: its audit code, `socket`, and then `add_key`, `request_key`, `keyctl` and `mount`.
_CALLS = {
    "x86_64": (0xC000003E, 41, (248, 249, 250, 165)),
    "aarch64": (0xC00000B7, 198, (217, 218, 219, 40)),
}
# `io_uring_setup`, which can open sockets unseen, and `fsopen`, which can mount.
_CALLS_EVERYWHERE = (425, 430)


def confined() -> list[str]:
    """bubblewrap with no network, no privilege, and of this machine only its system's programs."""
    if not (program := shutil.which("bwrap")):
        raise SetupError("bubblewrap is not installed")
    line = [program, "--unshare-all", "--cap-drop", "ALL", "--die-with-parent", "--new-session"]
    # Root's commands could otherwise write the kernel's settings.
    line += ["--proc", "/proc", "--remount-ro", "/proc", "--dev", "/dev"]
    settings = [path for name in _SETTINGS for path in glob(f"/etc/{name}")]
    return line + [w for path in (*PROGRAMS, *settings) for w in ("--ro-bind-try", path, path)]


def seccomp_rules() -> bytes:
    """Refuses what namespaces leave open: the user's keyrings, other sockets, unlimited mounts."""
    if not (calls := _CALLS.get(machine := platform.machine())):
        raise SetupError(f"the sandbox runs on {' and '.join(_CALLS)}, and this is {machine}")
    architecture, socket, refused = calls

    def rule(code: int, value: int, skip_if_true: int = 0, skip_if_false: int = 0) -> bytes:
        return struct.pack("HBBI", code, skip_if_true, skip_if_false, value)

    def decide(test: int, value: int, verdict: int) -> bytes:
        return rule(test, value, skip_if_false=1) + rule(_RETURN, verdict)

    def unless(value: int, verdict: int) -> bytes:
        return rule(_IF_EQUAL, value, skip_if_true=1) + rule(_RETURN, verdict)

    rules = [rule(_LOAD, _ARCHITECTURE), unless(architecture, _REFUSE), rule(_LOAD, _CALL)]
    rules += [decide(_IF_AT_LEAST, _X32_CALLS, _REFUSE)]
    rules += [decide(_IF_EQUAL, call, _REFUSE) for call in (*refused, *_CALLS_EVERYWHERE)]
    rules += [unless(socket, _ALLOW), rule(_LOAD, _FIRST_ARGUMENT)]
    rules += [decide(_IF_EQUAL, family, _ALLOW) for family in _FAMILIES]
    return b"".join([*rules, rule(_RETURN, _REFUSE)])

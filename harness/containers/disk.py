"""The disks on which Docker keeps images and containers."""

import shutil
import socket
import tomllib
from contextlib import suppress
from pathlib import Path
from typing import Any

from agentttc.harness.containers.container import require_docker
from agentttc.harness.files import GB, require_space

_CONTAINERD_SETTINGS = Path("/etc/containerd/config.toml")
_CONTAINERD_SOCKET = "/run/containerd/containerd.sock"


def has_space(needed: float) -> bool:
    """A disk that cannot be measured is taken to have it."""
    return all(shutil.disk_usage(folder).free >= needed for folder in _folders(require_docker()))


def require_docker_space(needed: float, advice: str = "Free some space") -> None:
    for folder in _folders(require_docker()):
        require_space(folder, needed, advice)


def require_healthy_docker() -> None:
    """After a job: what failed on a full disk says nothing of the model."""
    require_docker_space(0.1 * GB)


def _folders(daemon: dict[str, Any]) -> list[Path]:
    root = Path(daemon["DockerRootDir"])
    if daemon["Name"] != socket.gethostname() or not _is_visible(root):
        # As under Compose. A container's own root is on the disk that holds the images.
        return [Path("/")] if Path("/.dockerenv").exists() else []
    if "io.containerd.snapshotter" not in str(daemon.get("DriverStatus")):
        return [root]
    if (daemon.get("Containerd") or {}).get("Address", _CONTAINERD_SOCKET) != _CONTAINERD_SOCKET:
        return [root]  # Docker runs a containerd of its own, inside its root.
    return list(filter(_is_visible, [root, _containerd_root()]))


def _containerd_root() -> Path:
    with suppress(OSError, ValueError, KeyError):
        return Path(tomllib.loads(_CONTAINERD_SETTINGS.read_text())["root"])
    return Path("/var/lib/containerd")


def _is_visible(folder: Path) -> bool:
    with suppress(OSError):
        return folder.exists()
    return False

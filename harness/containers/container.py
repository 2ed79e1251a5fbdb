"""Labelled, limited containers that live exactly as long as the process that started them."""

import atexit
import functools
import hashlib
import io
import math
import os
import socket
import tarfile
import threading
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import docker
from docker.errors import APIError, DockerException, NotFound
from docker.utils.socket import SocketError, frames_iter
from pydantic import Field

from agentttc.errors import SetupError, TTCError
from agentttc.settings import Settings

LABEL = "agentttc.owner"
DOCKER_ERRORS = (DockerException, SocketError, OSError)

# A quota does not hide the machine's cores. With a thread for each, tests spin until they time out.
_THREAD_COUNTS = (
    "OMP_NUM_THREADS",  # `nproc` obeys this one too.
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "NUMEXPR_NUM_THREADS",
    "NUMBA_NUM_THREADS",
    "LOKY_MAX_CPU_COUNT",
    "PYTEST_XDIST_AUTO_NUM_WORKERS",
    "GOMAXPROCS",
)

_STARTS_AT_ONCE = 16
_starts = threading.Semaphore(_STARTS_AT_ONCE)

# Process 1 waits for the end of its input, which our socket holds open: when we die, by any
# signal, the container exits and Docker removes it. As process 1, bash also reaps orphans.
_WAIT_FOR_OWNER = "trap '' HUP INT TERM; while read -r _; do :; done"

# A command waits for our go-ahead, since the SDK drops output that arrives together with the
# response headers. Its first line is its pid, which is also its session id.
_LAUNCH = 'read -r _; export AGENTTTC_COMMAND=$$; echo $$; exec "$@" </dev/null 2>&1'

# Builtins only: the command may have used up the process limit. The variable finds children that
# have left the session, and the later rounds those that were forked meanwhile.
_KILL = r"""
for _ in {1..20}; do
  found=
  for process in /proc/[0-9]*; do
    read -r stat <"$process/stat" || continue
    fields=(${stat##*) })
    [[ ${fields[0]} == Z ]] && continue
    [[ ${fields[3]} == "$1" ]] || {
      while IFS= read -rd '' entry && [[ $entry != "AGENTTTC_COMMAND=$1" ]]; do :; done
      [[ $entry == "AGENTTTC_COMMAND=$1" ]]
    } <"$process/environ" || continue
    kill -KILL "${process#/proc/}" && found=1
  done
  [[ $found ]] || break
done
"""


class ContainerError(TTCError):
    """Docker failed us. This is never the fault of a model or of its patch."""


class ContainerLimits(Settings):
    memory_gb: float = Field(8, ge=0.05)
    """The most memory that the container may use, in GiB."""
    cpus: float = Field(4, ge=0.01)
    """How many CPUs' worth of time the container may use."""
    processes: int = Field(4096, ge=16)
    """The most processes and threads that the container may have at once."""


@dataclass(frozen=True)
class Output:
    text: str
    exit_code: int | None  # None: it timed out.


@functools.cache
def connect() -> docker.DockerClient:
    try:
        return docker.from_env(timeout=300, max_pool_size=256)
    except DockerException as error:
        raise _no_docker(error) from None


def require_docker() -> dict[str, Any]:
    """What the daemon says of itself."""
    try:
        return dict(connect().info())
    except DOCKER_ERRORS as error:
        raise _no_docker(error) from None


def _no_docker(error: Exception) -> SetupError:
    return SetupError(
        f"Docker does not answer ({error}). Start it or set DOCKER_HOST, check that your user "
        "may use it, then run the same command again."
    )


@contextmanager
def docker_errors(doing: str) -> Iterator[None]:
    try:
        yield
    except DOCKER_ERRORS as error:
        cause = getattr(error, "explanation", None) or error
        raise ContainerError(f"Docker could not {doing}: {cause}") from error


class Container:
    def __init__(
        self,
        image: str,
        *,
        limits: ContainerLimits,
        owner: str,
        network: bool = False,
        capabilities: Sequence[str] = (),
        **host_settings: Any,
    ) -> None:
        self._api = connect().api
        self._leash: Any = None
        memory = int(limits.memory_gb * 2**30)
        host_config = self._api.create_host_config(
            auto_remove=True,
            mem_limit=memory,
            memswap_limit=memory,
            cpu_period=100_000,  # Unlike nano_cpus, a quota may exceed what the machine has.
            cpu_quota=int(limits.cpus * 100_000),
            pids_limit=limits.processes,
            network_mode=None if network else "none",
            cap_add=list(capabilities),
            **host_settings,
        )
        with _starts, docker_errors(f"start {image}"):
            built_with = self._api.inspect_image(image).get("Config") or {}
            self.workdir: str = built_with.get("WorkingDir") or "/"
            self.volumes: list[str] = sorted(built_with.get("Volumes") or [])
            self.id: str = self._api.create_container(
                image,
                entrypoint=["bash", "-c", _WAIT_FOR_OWNER],
                user="root",
                environment=_thread_limits(limits.cpus, built_with.get("Env") or []),
                # A random name would show in outputs, and so make prompts differ between arms.
                hostname=None if network else "localhost",
                stdin_open=True,
                labels={LABEL: owner},
                host_config=host_config,
            )["Id"]
            try:
                self._leash = self._api.attach_socket(self.id, {"stdin": 1, "stream": 1})
                self._api.start(self.id)
            except BaseException:
                self.remove()
                raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.remove()

    def run(
        self,
        arguments: Sequence[str],
        *,
        timeout: float,
        cwd: str = "",
        env: Mapping[str, str] | None = None,
        max_bytes: int = 2**24,
    ) -> Output:
        """Run a command. At the timeout it is killed, with every process that it started."""
        with docker_errors("run a command"):
            command = self._api.exec_create(
                self.id,
                ["sh", "-c", _LAUNCH, "sh", *arguments],
                stdin=True,
                workdir=cwd or None,
                environment=dict(env or {}),
            )
            stream = self._api.exec_start(command, socket=True)
            expired = threading.Event()

            def expire() -> None:
                expired.set()
                with suppress(OSError):
                    _socket_of(stream).shutdown(socket.SHUT_RDWR)

            timer = threading.Timer(timeout, expire)
            timer.daemon = True
            timer.start()
            try:
                # A command that cannot start has said why and hung up.
                with suppress(ConnectionError):
                    _socket_of(stream).sendall(b"\n")
                text = _head_and_tail(_chunks(stream), max_bytes).decode(errors="replace")
            finally:
                timer.cancel()
                _close(stream)
            pid, _, rest = text.partition("\n")
            text = rest if pid.isdigit() else text
            if not expired.is_set():
                exit_code = self._api.exec_inspect(command)["ExitCode"]
                if exit_code is None or exit_code == 137:
                    self._require_running()
                return Output(text, -1 if exit_code is None else exit_code)
            if pid.isdigit():
                self._api.exec_start(self._api.exec_create(self.id, ["bash", "-c", _KILL, "", pid]))
            return Output(text, None)

    def write(self, files: Mapping[str, bytes]) -> None:
        """Create files, each named by its absolute path."""
        with docker_errors("copy a file"):
            self._api.put_archive(self.id, "/", tar_of(files))

    def remove(self) -> None:
        with suppress(*DOCKER_ERRORS):
            _remove(self.id)
        if self._leash is not None:
            _close(self._leash)
            self._leash = None

    def _require_running(self) -> None:
        """A command was killed: raises unless the container survived, as it does a memory limit."""
        probe = self._api.exec_create(self.id, ["true"])
        self._api.exec_start(probe)
        if self._api.exec_inspect(probe)["ExitCode"] != 0:
            raise ContainerError("The container was stopped from outside.")


def _thread_limits(cpus: float, image_variables: list[str]) -> dict[str, str]:
    count = min(math.ceil(cpus), os.cpu_count() or 1)
    chosen = {variable.partition("=")[0] for variable in image_variables}
    return {name: str(count) for name in _THREAD_COUNTS if name not in chosen}


def tar_of(files: Mapping[str, bytes]) -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for path, content in files.items():
            entry = tarfile.TarInfo(path.lstrip("/"))
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return buffer.getvalue()


def owner_of(folder: Path) -> str:
    """The label of the containers that work for an output folder."""
    return hashlib.sha256(f"{socket.gethostname()}:{folder.resolve()}".encode()).hexdigest()[:16]


def remove_containers(owner: str) -> None:
    require_docker()
    with docker_errors("remove containers"):
        for container in connect().api.containers(all=True, filters={"label": f"{LABEL}={owner}"}):
            _remove(container["Id"])


def _remove(container: str) -> None:
    api = connect().api
    try:
        api.remove_container(container, force=True, v=True)
    except APIError:  # Docker is removing it already.
        with suppress(NotFound):
            api.wait(container, timeout=30, condition="removed")


@atexit.register
def _let_starts_finish() -> None:
    """A container that was created but never started would not notice our end."""
    for _ in range(_STARTS_AT_ONCE):
        if not _starts.acquire(timeout=10):
            return


def _chunks(stream: Any) -> Iterator[bytes]:
    with suppress(ConnectionResetError):
        for _, chunk in frames_iter(stream, tty=False):
            yield chunk


def _head_and_tail(chunks: Iterable[bytes], max_bytes: int) -> bytes:
    head, tail = bytearray(), deque[bytes]()
    tail_size = dropped = 0
    for chunk in chunks:
        if len(head) < max_bytes // 2:
            head += chunk
            continue
        tail.append(chunk)
        tail_size += len(chunk)
        while tail_size > max_bytes // 2:
            oldest = len(tail.popleft())
            tail_size -= oldest
            dropped += oldest
    gap = f"\n[{dropped} bytes left out]\n".encode() if dropped else b""
    return b"".join([head, gap, *tail])


def _socket_of(stream: Any) -> Any:
    return getattr(stream, "_sock", stream)


def _close(stream: Any) -> None:
    connection = _socket_of(stream)
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
    if (response := getattr(stream, "_response", None)) is not None:
        response.close()
    connection.close()

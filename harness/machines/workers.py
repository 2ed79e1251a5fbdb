"""Where jobs run: on threads of this process, or on the nodes of a Ray cluster."""

import hashlib
import logging
import signal
import socket
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any, Generic, TypeVar
from urllib.parse import urlsplit

from agentttc.errors import ConfigError, SetupError, TTCError, describe
from agentttc.runtime import in_thread
from agentttc.secrets import known_secrets, scrub

T = TypeVar("T")
Key = TypeVar("Key")

ATTEMPTS = 3


@dataclass(frozen=True)
class WorkerJob(Generic[Key, T]):
    key: Key
    task: str  # Jobs for one task share a node, and so its image and its speed.
    work: Callable[[], T]


@dataclass(frozen=True)
class Failure:
    """A job failed for a reason of ours, and may be tried again."""

    reason: str

    @classmethod
    def of(cls, error: Exception) -> "Failure":
        return cls(scrub(describe(error), known_secrets()))  # It is stored, and printed.


class Workers:
    """Threads of this process."""

    def __init__(self, count: int) -> None:
        self.count = count

    def run(
        self, jobs: Iterable[WorkerJob[Key, T]], at_once: int | None = None
    ) -> Iterator[tuple[Key, T | Failure]]:
        """Results as they come. A fault that would fail every job is raised once the rest end."""
        waiting, running = iter(jobs), dict[Future[T], Key]()
        fatal: Exception | None = None
        while True:
            for job in islice(waiting, 0 if fatal else (at_once or self.count) - len(running)):
                running[self._start(job)] = job.key
            if not running:
                break
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                key = running.pop(future)
                try:
                    result: T | Failure = future.result()
                except Exception as raised:
                    error = self._cause(raised)
                    if isinstance(error, SetupError | ConfigError):
                        fatal = fatal or error
                        continue
                    result = Failure.of(error)
                yield key, result
        if fatal:
            raise fatal

    def on_every_machine(self, work: Callable[[], T]) -> list[T]:
        return [work()]

    def _start(self, job: WorkerJob[Key, T]) -> Future[T]:
        return in_thread(job.work)

    def _cause(self, error: Exception) -> Exception:
        return error


class RayWorkers(Workers):
    """Jobs return all that they make, so the nodes need no shared disk."""

    def __init__(self, count: int, address: str) -> None:
        import ray

        super().__init__(count)
        self._ray = ray
        try:
            # Ray itself would try a wrong address for many minutes.
            if (url := urlsplit(address if "://" in address else f"//{address}")).port:
                socket.create_connection((url.hostname, url.port), timeout=10).close()
            ray.init(address, logging_level=logging.ERROR)
        except (OSError, ValueError, RuntimeError) as error:
            raise SetupError(f"Cannot join Ray at {address}: {error}. Check --ray.") from None
        # Jobs mostly wait for the model or a container; --workers is what limits them.
        self._call: Any = ray.remote(num_cpus=0, max_retries=0)(_call)

    def close(self) -> None:
        self._ray.shutdown()

    def on_every_machine(self, work: Callable[[], T]) -> list[T]:
        results = []
        for node, call in [(node, self._on(node, work)) for node in self._nodes()]:
            try:
                results.append(call.result())
            except self._ray.exceptions.RayError as error:
                where = node["NodeManagerAddress"]
                raise SetupError(f"On the Ray node {where}: {self._cause(error)}") from None
        return results

    def _start(self, job: WorkerJob[Key, T]) -> Future[T]:
        # Rendezvous hashing: when a node leaves or joins, the other nodes' tasks stay put.
        def weight(node: dict[str, Any]) -> list[bytes]:
            # By machine first, since a node's id changes when the cluster restarts.
            names = node["NodeManagerHostname"], node["NodeID"]
            return [hashlib.sha256(f"{job.task} {name}".encode()).digest() for name in names]

        return self._on(max(self._nodes(), key=weight), job.work)

    def _nodes(self) -> list[dict[str, Any]]:
        nodes = [n for n in self._ray.nodes() if n["Alive"] and n["Resources"].get("CPU")]
        if not nodes:
            raise SetupError("The Ray cluster has no node with CPUs. Add one and run again.")
        return nodes

    def _on(self, node: dict[str, Any], work: Callable[[], T]) -> Future[T]:
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        here = NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)
        future: Future[T] = self._call.options(scheduling_strategy=here).remote(work).future()
        return future

    def _cause(self, error: Exception) -> Exception:
        return getattr(error, "cause", None) or error


def _call(work: Callable[[], T]) -> T:
    return work()


@contextmanager
def open_workers(count: int, ray: str, clean_up: Callable[[], None] | None) -> Iterator[Workers]:
    """Workers whose machines are cleaned up now, and again however the block ends."""
    with ExitStack() as stack:
        workers = RayWorkers(count, ray) if ray else Workers(count)
        if isinstance(workers, RayWorkers):
            stack.callback(workers.close)
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGTERM, signal.SIGHUP):
                if signal.getsignal(number) != signal.SIG_IGN:  # As under nohup.
                    former = signal.signal(number, lambda number, _: sys.exit(128 + number))
                    stack.callback(signal.signal, number, former or signal.SIG_DFL)
        if clean_up:
            workers.on_every_machine(clean_up)
        try:
            yield workers
        finally:
            if clean_up:
                with suppress(TTCError):  # It must not hide the error that ended the block.
                    workers.on_every_machine(clean_up)

"""The event loop that all synchronous callers share, and threads that never hold up an exit."""

import asyncio
import atexit
import os
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from typing import Any, TypeVar

T = TypeVar("T")

_CLEANUP_SECONDS = 5


class _Background:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._loop: asyncio.AbstractEventLoop | None = None

    def loop(self) -> asyncio.AbstractEventLoop:
        with self._lock:
            if self._loop is None:
                runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
                self._loop = runner.get_loop()
                thread = threading.Thread(
                    target=_serve, args=[runner], name="agentttc", daemon=True
                )
                thread.start()
                atexit.register(_stop, self._loop, thread)
            return self._loop

    def forget(self) -> None:
        """A forked child has its parent's loop, but not the thread that runs it."""
        self._lock, self._loop = threading.Lock(), None


def _serve(runner: asyncio.Runner) -> None:
    with runner:  # On leaving, it cancels what is left, which closes the connections.
        runner.get_loop().run_forever()


def _stop(loop: asyncio.AbstractEventLoop, thread: threading.Thread) -> None:
    if thread.is_alive():
        loop.call_soon_threadsafe(loop.stop)
        thread.join(_CLEANUP_SECONDS)


_background = _Background()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_background.forget)


def run_sync(coroutine: Coroutine[Any, Any, T]) -> T:
    """Wait for a coroutine. Interrupting the wait, as Ctrl-C does, cancels it."""
    unwound = threading.Event()

    async def run() -> T:
        try:
            return await coroutine
        finally:
            unwound.set()

    future: Future[T] = asyncio.run_coroutine_threadsafe(run(), _background.loop())
    try:
        return future.result()
    finally:
        if future.cancel():
            unwound.wait(_CLEANUP_SECONDS)  # So that its requests are aborted and it is logged.


def in_thread(work: Callable[[], T]) -> Future[T]:
    """Start `work`. An executor's threads would keep an interrupted process until theirs ended."""
    future = Future[T]()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future

"""Many selectors on many pools. Once that takes a while, the pools are spread over the cores."""

import asyncio
import multiprocessing
import os
import signal
import time
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping, Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from typing import Any, TypeVar

from agentttc.labelled.records import LabelledPool
from agentttc.probes.signals import ProbeReading
from agentttc.rescore.engine import NotInLogError
from agentttc.rescore.outcome import PoolOutcome, outcome_on

Name = TypeVar("Name")
Section = dict[str, Any]
# A selector's settings on one pool, and what its head or scorer reads there.
Fitted = tuple[Section, Sequence[ProbeReading] | None]
Prober = Callable[[LabelledPool], Awaitable[Fitted]]
Outcomes = dict[Name, PoolOutcome | NotInLogError]

# A process takes about a second to start.
_SECONDS_ALONE = 5.0
_MOST_PROCESSES = 32


async def outcomes_on(
    pools: Iterable[LabelledPool], selectors: Mapping[Name, Section | Prober]
) -> AsyncIterator[tuple[LabelledPool, Outcomes[Name]]]:
    """Each pool in its turn, with each selector's outcome, or what the pool lacks for it."""
    count, started = min(os.cpu_count() or 1, _MOST_PROCESSES), time.monotonic()
    context, deaf = multiprocessing.get_context("spawn"), (signal.SIGINT, signal.SIG_IGN)
    processes = ProcessPoolExecutor(count, context, signal.signal, deaf)
    # Only a few at a time, since many pools would not fit in memory.
    waiting: deque[tuple[LabelledPool, Future[Outcomes[Name]]]] = deque()
    try:
        for pool in pools:
            fitted: dict[Name, Fitted] = {
                name: await each(pool) if callable(each) else (each, None)
                for name, each in selectors.items()
            }
            if time.monotonic() - started < _SECONDS_ALONE:
                yield pool, await _try_each(pool, fitted)
                continue
            waiting.append((pool, processes.submit(_in_process, pool, fitted)))
            if len(waiting) > 2 * count:
                pool, future = waiting.popleft()
                yield pool, await asyncio.wrap_future(future)
        for pool, future in waiting:
            yield pool, await asyncio.wrap_future(future)
    finally:
        processes.shutdown(cancel_futures=True)


def _in_process(pool: LabelledPool, selectors: dict[Name, Fitted]) -> Outcomes[Name]:
    return asyncio.run(_try_each(pool, selectors))


async def _try_each(pool: LabelledPool, selectors: dict[Name, Fitted]) -> Outcomes[Name]:
    outcomes: Outcomes[Name] = {}
    for name, (settings, signals) in selectors.items():
        try:
            outcomes[name] = await outcome_on(pool, settings, signals)
        except NotInLogError as lack:
            outcomes[name] = lack
    return outcomes

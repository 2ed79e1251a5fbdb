"""Grows a pool in waves, until the step is settled or the pool has all n."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from agentttc.evidence.review import Review
from agentttc.pool import Candidate, Pool
from agentttc.step.replicas import Replica
from agentttc.step.search import Search
from agentttc.stopping import CHECK_PASSES, WaveSettings, reason_to_stop, stragglers

# A wave that ends sooner than this gains nothing from a head start on its evidence.
_SECONDS_BETWEEN_LOOKS = 1.0


class Waves:
    def __init__(self, settings: WaveSettings, n: int, review: Review, replica: Replica) -> None:
        # Why the step stopped short of n, if it did.
        self.stopped: str | None = None
        self._settings, self._n, self._review, self._replica = settings, n, review, replica

    async def run(self, search: Search) -> None:
        """A wave is judged only when all of it has ended, so the first to end gains nothing."""
        pool = search.pool
        if self._review.has_failing_check():
            await search.draft_ended.wait()
            if await self._is_settled(search):
                return
        self._review.prepare()
        idle = await self._replica.is_idle()
        size = max(self._settings.first, self._settings.first_when_idle * idle)
        while True:
            pool.grow_to(min(size, self._n))
            async with self._gathering_meanwhile(pool):
                await search.follow_plans(lambda pool: stragglers(pool, self._settings))
            if search.cut or size >= self._n or await self._is_settled(search):
                return
            size *= 2

    async def _is_settled(self, search: Search) -> bool:
        with search.off_the_clock():
            passed, review, settings = _passed(search.pool), self._review, self._settings
            self.stopped = reason_to_stop(await review.glance(passed), review.kinds, settings)
            if self.stopped == CHECK_PASSES:
                self.stopped = reason_to_stop(await review.confirm(passed), review.kinds, settings)
        return bool(self.stopped)

    @asynccontextmanager
    async def _gathering_meanwhile(self, pool: Pool) -> AsyncIterator[None]:
        """Try the edits that have ended while the others decode. The trials are remembered."""
        wave_ended = asyncio.Event()

        async def gather() -> None:
            seen = 0
            while not await _is_set_within(wave_ended, _SECONDS_BETWEEN_LOOKS):
                if len(passed := _passed(pool)) > seen and self._review.runs_commands:
                    seen = len(passed)
                    await self._review.glance(passed, waited_for=False)

        gathering = asyncio.create_task(gather())
        try:
            yield
            wave_ended.set()
            await gathering
        finally:
            gathering.cancel()


def _passed(pool: Pool) -> list[Candidate]:
    return [candidate for candidate in pool.candidates if candidate.state == "passed"]


async def _is_set_within(event: asyncio.Event, seconds: float) -> bool:
    try:
        return await asyncio.wait_for(event.wait(), seconds)
    except TimeoutError:
        return False

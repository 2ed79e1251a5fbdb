"""The limit on siblings in flight on one server, shared fairly among the agents of a process."""

import asyncio
from collections import Counter, deque
from dataclasses import dataclass

# Siblings can run for minutes, so a pool larger than the default leaves some slots to latecomers.
_LARGE_POOL = 32
_RESERVED_SHARE = 1 / 8


class SlotQueue:
    """A free slot goes to the waiting episode that holds the fewest."""

    def __init__(self) -> None:
        self.held: Counter[Slots] = Counter()
        self._waiting: dict[Slots, deque[asyncio.Future[None]]] = {}

    async def acquire(self, slots: "Slots") -> None:
        turn: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._waiting.setdefault(slots, deque()).append(turn)
        self._hand_out()
        try:
            await turn
        except asyncio.CancelledError:
            if not turn.cancelled():  # The slot came first.
                self.release(slots)
            raise

    def release(self, slots: "Slots") -> None:
        self.held -= Counter([slots])
        self._hand_out()

    def _hand_out(self) -> None:
        taken = self.held.total()
        while ready := [slots for slots in self._waiting if taken < self._limit_for(slots)]:
            slots = min(ready, key=self.held.__getitem__)
            turns = self._waiting.pop(slots)  # It rejoins last, so that equals take turns.
            if not (turn := turns.popleft()).cancelled():
                turn.set_result(None)
                self.held[slots] += 1
                taken += 1
            if turns:
                self._waiting[slots] = turns

    def _limit_for(self, slots: "Slots") -> float:
        return slots.limit * (1 - _RESERVED_SHARE * (self.held[slots] >= _LARGE_POOL))


@dataclass(frozen=True)
class Slots:
    """One episode's use of a server's queue: `async with slots:` holds a slot."""

    queue: SlotQueue
    limit: int
    rank: int = 0
    episode: str = ""

    async def __aenter__(self) -> None:
        await self.queue.acquire(self)

    async def __aexit__(self, *exception: object) -> None:
        self.queue.release(self)

    @property
    def own(self) -> int:
        return self.queue.held[self]

    @property
    def others(self) -> int:
        """The siblings that other episodes have in flight on this rank."""
        held = self.queue.held
        return sum(held[slots] for slots in held if slots.rank == self.rank) - self.own

"""Keeps each episode on one prefix cache, and starts it on the least busy."""

import math
import time
import zlib
from collections import OrderedDict
from collections.abc import Sequence

# Nothing says when an episode has ended, so it counts for less the longer it has been silent.
_FADE_SECONDS = 30.0
_REMEMBERED = 2**16


class EpisodePlacer:
    """Episodes over a fixed number of replicas."""

    def __init__(self, replicas: int) -> None:
        # Each episode's replica, and when it last stepped. The most recent is last.
        self._episodes: OrderedDict[str, tuple[int, float]] = OrderedDict()
        self._presence = [0.0] * replicas
        self._faded_at = time.monotonic()

    def __contains__(self, episode: str) -> bool:
        return episode in self._episodes

    def place(self, episode: str, requests: Sequence[float] = ()) -> int:
        """The episode's replica. A new one needs each replica's `requests`, of any client."""
        now = time.monotonic()
        self._presence = [each * _fade(now - self._faded_at) for each in self._presence]
        self._faded_at = now
        known = self._episodes.pop(episode, None)
        replica, stepped_at = known or (self._least_busy(episode, requests), -math.inf)
        self._presence[replica] += 1 - _fade(now - stepped_at)
        self._episodes[episode] = replica, now
        if len(self._episodes) > _REMEMBERED:
            self._episodes.popitem(last=False)
        return replica

    def _least_busy(self, episode: str, requests: Sequence[float]) -> int:
        # Processes that start together see the same load, and must not all take the first.
        count, first = len(self._presence), zlib.crc32(episode.encode())
        order = [(first + offset) % count for offset in range(count)]
        return min(order, key=lambda replica: self._presence[replica] + requests[replica])


def _fade(seconds: float) -> float:
    return math.exp(-seconds / _FADE_SECONDS)

"""How long to wait when a server says that it has had too many requests."""

import asyncio
import random
import time
from contextlib import suppress
from email.utils import parsedate_to_datetime

from agentttc.errors import EngineError, ServerUnavailableError

# A server that asks for more has run out of quota, and the user should hear of it now.
LONGEST_WAIT = 60.0


def wait_asked(error: BaseException | None) -> float:
    """The seconds in its Retry-After header, which may also be a date; 0 if it has none."""
    if header := error.retry_after if isinstance(error, EngineError) else None:
        with suppress(ValueError):
            return max(0.0, float(header))
        with suppress(ValueError, OverflowError):
            return max(0.0, parsedate_to_datetime(header).timestamp() - time.time())
    return 0.0


class SiblingPause:
    """One sibling's refusal holds back them all, so that they leave the quota to drafts."""

    def __init__(self) -> None:
        self._until = 0.0
        self._reason = ""

    def start(self, error: EngineError) -> None:
        self._until = max(self._until, time.monotonic() + wait_asked(error))
        self._reason = str(error)

    async def wait(self) -> None:
        while (left := self._until - time.monotonic()) > 0:
            if left > LONGEST_WAIT:
                raise ServerUnavailableError(self._reason, 429)
            await asyncio.sleep(left + random.uniform(0, 0.1))


def backoff(attempt: int) -> float:
    """Spread out, or the siblings that were refused together would come back together."""
    return float(min(0.25 * 2**attempt, 8) * random.uniform(0.5, 1.5))

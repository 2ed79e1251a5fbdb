"""A sandbox that runs nothing twice, for a step that is reviewed after each wave."""

from collections import Counter
from collections.abc import Sequence

from agentttc.evidence.sandbox import Sandbox, Trial


class RememberingSandbox:
    def __init__(self, sandbox: Sandbox) -> None:
        self._sandbox = sandbox
        self._trials: dict[tuple[tuple[str, ...], int], Trial | None] = {}

    async def try_each(
        self, scripts: Sequence[Sequence[str]], timeout: float, deadline: float
    ) -> list[Trial | None]:
        # A script that is given twice is meant to run twice, to show what varies.
        keys, given = [], Counter[tuple[str, ...]]()
        for script in map(tuple, scripts):
            keys.append((script, given[script]))
            given[script] += 1
        if new := [key for key in keys if key not in self._trials]:
            trials = await self._sandbox.try_each([key[0] for key in new], timeout, deadline)
            self._trials.update(zip(new, trials, strict=True))
        return [self._trials[key] for key in keys]

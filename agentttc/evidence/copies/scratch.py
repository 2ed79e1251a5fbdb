"""Gives copies the scripts that the agent saved in /tmp, as the conversation shows them.

The real /tmp is every program's, so a copy never sees it.
"""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from agentttc.actions import History
from agentttc.evidence.copies.folder_copies import FolderCopies
from agentttc.evidence.foresight import KnownFiles, gaps
from agentttc.evidence.sandbox import Trial
from agentttc.trigger import Edits

_TEMPORARY = "/tmp/"


@dataclass
class CopiesWithScratch:
    copies: FolderCopies
    history: History
    trigger: Edits

    async def try_each(
        self, scripts: Sequence[Sequence[str]], timeout: float, deadline: float
    ) -> list[Trial | None]:
        scratch = await asyncio.to_thread(lambda: self._scratch)
        return await self.copies.try_each(scripts, timeout, deadline, scratch)

    @cached_property
    def _scratch(self) -> dict[str, str]:
        files = KnownFiles(self.history, self.trigger)
        paths = {w.path for action in self.history for w in self.trigger.trace(action).writes}
        texts = {path: files.look_up(path).text for path in paths if path.startswith(_TEMPORARY)}
        return {
            path.removeprefix(_TEMPORARY): text
            for path, text in texts.items()
            if text and not gaps.is_partial(text)
        }

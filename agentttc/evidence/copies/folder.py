"""A local folder as the agent's workspace: its files, and copies of it where they can be made."""

import functools
import logging
import os
from collections.abc import Iterable

from agentttc.errors import ConfigError, SetupError
from agentttc.evidence.copies.folder_copies import FolderCopies
from agentttc.evidence.copies.project_files import contents_of, secrets_of
from agentttc.evidence.copies.settings import FolderSettings
from agentttc.secrets import keep_secret

logger = logging.getLogger(__name__)


class LocalFolder:
    def __init__(self, settings: FolderSettings) -> None:
        if not os.path.isdir(settings.path):
            raise ConfigError(f"the workspace {settings.path} is not a folder; check the path")
        if missing := [path for path in settings.read_only if not os.path.exists(path)]:
            raise ConfigError(f"ttc.sandbox.read_only: {missing[0]} is missing; check the path")
        self._project = settings.path.resolve()
        # The names that an agent may know it by.
        self.roots = tuple(dict.fromkeys(map(str, [settings.path, self._project])))
        keep_secret(secrets_of(self._project))
        self.copies: FolderCopies | None = None
        try:
            self.copies = FolderCopies(settings) if settings.run else None
        except SetupError as error:
            _warn_once(str(error))

    def read(self, paths: Iterable[str]) -> dict[str, bytes | None]:
        return contents_of(self._project, paths)


@functools.cache
def _warn_once(reason: str) -> None:
    logger.warning("no sandbox, so edits are applied in memory and nothing is run: %s", reason)

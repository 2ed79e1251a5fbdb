"""What evidence needs of the agent's environment: what it ran, and copies to try edits in."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol, runtime_checkable

# In bytes. A shell gets a command as one argument, and Linux takes none over 128 KiB.
LONGEST_COMMAND = 120_000


class Result(NamedTuple):
    command: str
    # None if it timed out.
    exit_code: int | None
    output: str

    @property
    def ran(self) -> bool:
        """Whether the shell found its program and could start it, and it ended in time."""
        return self.exit_code not in (None, 126, 127)


class Description(bytes):
    """Stands for what a sandbox does not report as it is, such as a link or a large file."""


class Change(NamedTuple):
    """A file's content before and after, or None where there is no such file.

    The path is absolute, or relative to the folder that commands start in.
    """

    path: str
    before: bytes | None
    after: bytes | None


class Trial(NamedTuple):
    """A script's run: one result for each command, and the files that differ at its end."""

    results: list[Result]
    changes: list[Change]
    seconds: float


@runtime_checkable
class Sandbox(Protocol):
    async def try_each(
        self, scripts: Sequence[Sequence[str]], timeout: float, deadline: float
    ) -> list[Trial | None]:
        """Run each script's commands, in turn, in a copy of its own of the agent's environment.

        A command gets `timeout` seconds. A script that has not ended after `deadline` seconds, or
        whose copy was lost, gives None. Raises a TTCError if no copy can be made.
        """


@dataclass(frozen=True)
class Workspace:
    sandbox: Sandbox | None = None
    # The agent's own commands so far, as Results, oldest first. Read only at a critical step.
    # Where there are none, they are read from the conversation.
    results: Callable[[], Iterable[tuple[str, int | None, str]]] = tuple
    # The true contents of those paths, from the project's root, that can be read. None if absent.
    read: Callable[[Iterable[str]], Mapping[str, bytes | None]] | None = None

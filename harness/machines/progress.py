"""Live progress on standard error: a bar on a terminal, and a line an event in any log."""

import time
from datetime import timedelta
from typing import Self

import rich.progress
from rich.console import Console

console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


class Progress:
    def __init__(self, title: str, total: int) -> None:
        self._title = title
        self._total = total
        self._done = 0
        self._started = time.monotonic()
        self._bar = rich.progress.Progress(
            "{task.description}",
            rich.progress.BarColumn(),
            rich.progress.MofNCompleteColumn(),
            rich.progress.TimeElapsedColumn(),
            "{task.fields[eta]}",
            console=console,
            transient=True,
            disable=not console.is_terminal,
            refresh_per_second=2,
        )
        self._row = self._bar.add_task(title, total=total, eta="")

    def __enter__(self) -> Self:
        if console.is_terminal:
            self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if console.is_terminal:
            self._bar.stop()

    def describe(self, activity: str) -> None:
        self._bar.update(self._row, description=f"{self._title}: {activity}")

    def advance(self, event: str, seconds_left: float | None = None) -> None:
        self._done += 1
        if seconds_left is None:
            pace = (time.monotonic() - self._started) / self._done
            seconds_left = pace * (self._total - self._done)
        eta = f"ETA {timedelta(seconds=round(seconds_left))}"
        self._bar.update(self._row, completed=self._done, eta=eta)
        if event:
            self.note(f"{self._title} {self._done}/{self._total}, {eta}: {event}")

    def note(self, event: str) -> None:
        console.print(event)

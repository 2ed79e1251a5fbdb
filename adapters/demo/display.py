"""What the demo shows. The model's words are only ever shown as plain text."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from rich import box
from rich.console import Console, RenderableType
from rich.panel import Panel
from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn
from rich.syntax import Syntax
from rich.table import Column, Table
from rich.text import Text

from agentttc.actions import text_of
from agentttc.adapters.demo import task
from agentttc.engines.base import CONFIDENCE
from agentttc.log.records import CandidateRecord, PoolRecord, StepRecord
from agentttc.pool import Pool
from agentttc.view.standings import ranked

_BARS = "▁▂▃▄▅▆▇█"
_CURVE_WIDTH = 16
_MAX_WIDTH = 120
_SECONDS_BETWEEN_LINES = 10  # Of progress, where the output is no terminal.
_STYLES = {"won": "bold green", "rejected": "yellow", "failed": "red"}


class Display:
    def __init__(self, console: Console | None = None) -> None:
        self._console = console or Console(markup=False, highlight=False)
        self._console.width = min(self._console.width, _MAX_WIDTH)
        self._progress: Progress | None = None
        self._last_line = 0.0

    def say(self, text: str, style: str = "") -> None:
        self._console.print(Text(printable(text), style), soft_wrap=not self._console.is_terminal)

    def bug(self) -> None:
        self._panel(_python(task.SOURCE), f"The bug: {task.MODULE}")
        self.say(task.FAILURE + "\n", "red")

    @contextmanager
    def working(self, what: str) -> Iterator[None]:
        if not self._console.is_terminal:
            self.say(f"{what}...")
        text = TextColumn("{task.description}", markup=False)
        columns = SpinnerColumn(), text, BarColumn(20), TimeElapsedColumn()
        hidden = not self._console.is_terminal
        with Progress(*columns, console=self._console, transient=True, disable=hidden) as progress:
            progress.add_task(what, total=None)
            self._progress = progress
            yield

    def watch(self, pool: Pool) -> None:
        candidates = pool.candidates
        done = sum(pool.segment(each) is not None or not each.alive for each in candidates)
        tokens = sum(len(each.tokens) for each in candidates)
        line = f"An edit: {done} of {len(candidates)} candidates scored, {tokens:,} tokens"
        if self._progress:
            # One over, since the winner's command is still to come.
            state: dict[str, Any] = {"completed": done, "total": len(candidates) + 1}
            self._progress.update(self._progress.task_ids[0], description=line, **state)
        now = time.monotonic()
        if not self._console.is_terminal and now - self._last_line > _SECONDS_BETWEEN_LINES:
            self._last_line = now
            self.say(line)

    def no_edit(self, record: StepRecord, choice: dict[str, Any], attempt: int, limit: int) -> None:
        reason = record.trigger.reason if record.trigger else record.outcome
        if choice["finish_reason"] == "length":
            reason = "it reached --max-tokens"
        then = "so it is drawn again" if attempt < limit else "and that was the last try"
        self.say(f"Draft {attempt} of {limit} is no edit ({reason}), {then}.", "yellow")

    def fanout(self, record: StepRecord) -> None:
        pool = record.pool
        assert pool and pool.winner is not None and record.trigger
        self.say(
            f"The draft is an edit ({record.trigger.reason}), so more candidates were sampled.\n"
        )
        self._console.print(_table(pool))
        what = "reasoning" if pool.scope == "reasoning" else "reply"
        self.say(
            f"\nA curve is the model's confidence over a candidate's {what}. "
            "Consilience prefers one that opens unsure and closes sure. "
            "A candidate with too little to score ranks last.",
            "dim",
        )
        self.say(f"{record.tokens.decoded:,} tokens in {record.seconds.total:.0f} s.\n", "dim")
        if flaw := pool.candidates[0].note:  # The table has room for only its start.
            self.say(f"The draft did not pass ({flaw}).\n", "yellow")
        reply = text_of(pool.candidates[pool.winner].message or {})
        name = f"candidate {pool.winner}" if pool.winner else "the draft"
        self._panel(Text(printable(reply.strip())), f"The winner: {name}")
        self.say(pool.why + "\n", "dim")

    def ran(
        self, sandbox: str, outcome: dict[str, Any], source: str, verdict: str, passed: bool
    ) -> None:
        self.say(f"Its command ran in {sandbox} and exited with {outcome['returncode']}.")
        if output := outcome["output"].strip():
            self.say(output[:1000], "dim")
        self._panel(_python(source), f"{task.MODULE} now")
        self.say(f"{verdict or 'The tests did not finish.'}\n", "green" if passed else "red")

    def _panel(self, body: RenderableType, title: str) -> None:
        self._console.print(Panel(body, title=title, title_align="left", expand=False))


def printable(text: str) -> str:
    """Without control characters, which a terminal would obey."""
    return "".join(char if char.isprintable() or char in "\n\t" else " " for char in text)


def sparkline(values: Sequence[float], low: float, high: float) -> str:
    if not values:
        return ""
    means = [part.mean() for part in np.array_split(values, min(len(values), _CURVE_WIDTH))]
    heights = np.interp(means, [low, high], [0, len(_BARS) - 1])
    return "".join(_BARS[round(height)] for height in heights)


def _table(pool: PoolRecord) -> Table:
    candidates = ranked(pool)
    curves = [_curve(each) for each in candidates]
    # One scale for all, so that curves can be compared.
    low, high = np.percentile([value for curve in curves for value in curve] or [0], [5, 90])
    table = Table(
        *(Column(name, justify="right", no_wrap=True) for name in ("#", "score", "tokens")),
        Column("confidence", style="cyan", no_wrap=True),
        Column("fate", no_wrap=True),
        Column("begins", ratio=1, no_wrap=True),
        box=box.SIMPLE_HEAD,
        show_edge=False,
        expand=True,
        collapse_padding=True,
    )
    for each, curve in zip(candidates, curves, strict=True):
        words = f"({each.note})" if each.note else "".join(each.pieces)
        table.add_row(
            str(each.index or "draft"),
            "" if each.score is None else f"{each.score:.2f}",
            str(each.scored_tokens or len(each.pieces)),
            sparkline(curve, low, high),
            each.fate,
            Text(" ".join(printable(words).split())),
            style=_STYLES.get(each.fate),
        )
    return table


def _curve(candidate: CandidateRecord) -> list[float]:
    values = candidate.signals.get(CONFIDENCE, [])[: candidate.scored_tokens or None]
    return [value for value in values if value is not None and np.isfinite(value)]


def _python(source: str) -> Syntax:
    return Syntax(printable(source.rstrip()), "python", theme="ansi_dark", word_wrap=True)

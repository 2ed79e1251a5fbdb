"""The episodes as CSV, a row each."""

import csv
import io
import re
from collections.abc import Iterator
from pathlib import Path

from agentttc.errors import InputError
from agentttc.harness.files import write_atomically
from agentttc.harness.machines.progress import console
from agentttc.harness.report.arms import Arm
from agentttc.harness.store.records import COUNTED, EpisodeSeconds
from agentttc.harness.store.tally import outcome_of

_COLUMNS = (
    *("arm", "task", "repeat", "outcome", "resolved", "exit_status", "detail"),
    *(f"{part}_seconds" for part in EpisodeSeconds.model_fields),
    *COUNTED,
)
# A spreadsheet takes a cell that starts so for a formula, even in quotes. Some also end a cell at
# a semicolon, a tab or a new line, whatever the quotes say.
_FORMULA = re.compile(r"(?:^|(?<=[;\t\r\n]))(?=[ \"]*[-=+@\uff0d\uff1d\uff0b\uff20])|^(?=[\t\r])")


def require_place_for_csv(path: Path) -> None:
    """No file of a run has this suffix, so none can be lost."""
    if path.resolve().suffix.lower() != ".csv":
        raise InputError(f"{path} is left alone; give --csv a file whose name ends in .csv")


def save_csv(arms: list[Arm], path: Path) -> None:
    text = io.StringIO()
    writer = csv.DictWriter(text, _COLUMNS, quoting=csv.QUOTE_NONNUMERIC)
    writer.writeheader()
    for row in (row for arm in arms for row in _rows(arm)):
        writer.writerow({column: _as_text(cell) for column, cell in row.items()})
    write_atomically(path, text.getvalue().encode(errors="replace"))
    console.print(f"Wrote {path}")


def _rows(arm: Arm) -> Iterator[dict[str, object]]:
    """One for each episode that was asked for, so that the mean of `resolved` is the rate."""
    for task, repeat in ((t, r) for t, repeats in arm.repeats.items() for r in range(repeats)):
        row: dict[str, object] = {"arm": arm.name, "task": task, "repeat": repeat}
        row |= {"outcome": "missing", "resolved": int(repeat in arm.resolved_repeats[task])}
        if episode := arm.played.get((task, repeat)):
            detail = episode.verdict.detail if episode.verdict else episode.failure
            row |= {"outcome": outcome_of(episode), "exit_status": episode.exit_status}
            row |= {"detail": detail}
            row |= {f"{part}_seconds": round(value, 3) for part, value in episode.seconds or ()}
            row |= {name: count for name, count in episode.activity or () if name in COUNTED}
        yield row


def _as_text(cell: object) -> object:
    return _FORMULA.sub("'", cell) if isinstance(cell, str) else cell

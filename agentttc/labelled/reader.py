"""Reads labelled pools: a pilot's, or plain rows that another program wrote."""

import codecs
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import from_json

from agentttc.errors import InputError
from agentttc.labelled.plain import PlainPool
from agentttc.labelled.records import POOLS_FILE, VERSION, LabelledPool
from agentttc.problems import first_problem

logger = logging.getLogger(__name__)

_OPENING = b'{"version":'


def read_pools(path: Path) -> Iterator[LabelledPool]:
    """Those of a file, or of a pilot's folder. A line that a killed pilot tore is skipped."""
    if path.is_dir():
        if not holds_pools(path):
            raise InputError(f"{path} holds no {POOLS_FILE}; give the --out of `agentttc pilot`")
        path /= POOLS_FILE
    for number, line in _lines(path):
        place = f"{path}, line {number}"
        if (row := _object_in(line)) is not None:
            yield _pool_of(row, number, place)
        elif _OPENING.startswith(line.strip(b"\0")[: len(_OPENING)]):
            logger.warning("%s was cut off or damaged, and is skipped", place)
        else:
            raise _not_a_pool(place, "it is no JSON object")


def holds_pools(path: Path) -> bool:
    """As against a selection log, or the folder of a run."""
    if not path.is_file():
        return (path / POOLS_FILE).is_file()
    rows = filter(None, (_object_in(line) for _, line in _lines(path)))
    return not next(rows, {}).keys().isdisjoint({"labels", "task", "task_id", "candidates"})


def _lines(path: Path) -> Iterator[tuple[int, bytes]]:
    try:
        with path.open("rb", buffering=2**20) as file:  # A pool is one long line.
            for number, line in enumerate(file, 1):
                if line := line.removeprefix(codecs.BOM_UTF8).strip():
                    yield number, line
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}; check the path") from None


def _object_in(line: bytes) -> dict[str, Any] | None:
    try:
        row = from_json(line)
    except ValueError:
        return None
    return row if isinstance(row, dict) else None


def _pool_of(row: dict[str, Any], number: int, place: str) -> LabelledPool:
    if "episode" in row and "outcome" in row:
        raise _not_a_pool(place, "it is a record of a selection log, which has no labels")
    try:
        if isinstance(version := row.get("version"), int) and version > VERSION:
            raise InputError(
                f"{place} has pools format version {version}, and this agentttc reads up to "
                f"{VERSION}; upgrade agentttc"
            )
        if "task_id" in row or "candidates" in row:
            return PlainPool.model_validate(row).labelled(number)
        return LabelledPool.model_validate(row)
    except ValidationError as error:
        raise _not_a_pool(place, first_problem(error)) from None


def _not_a_pool(place: str, reason: str) -> InputError:
    return InputError(
        f"{place} is not a labelled pool ({reason}); docs/reference/pools.md has the format"
    )

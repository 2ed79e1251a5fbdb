"""Reads a selection log back."""

import codecs
import logging
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from pydantic import ValidationError

from agentttc.engines.base import ChatRequest
from agentttc.errors import LogError
from agentttc.log.records import VERSION_WITH_REUSE, PromptRecord, StepRecord
from agentttc.problems import first_problem

logger = logging.getLogger(__name__)

_OPENING = b'{"version":'
_VERSION = re.compile(rb'\{\s*"version":\s*(\d+)')
_RECORD_START = re.compile(rb'(?=\{"version":\d+,"id":")')


def read_log(path: str | Path) -> Iterator[StepRecord]:
    """The records, in order. A line that is torn or damaged is skipped with a warning."""
    is_log, foreign = False, ""
    damaged: list[str] = []  # Held back until a record shows that the file is a log at all.
    for line, place in _lines(path):
        for each in _parse(line, place):
            if isinstance(each, StepRecord):
                is_log = True
                _warn_of(damaged)
                yield each
                continue
            damaged.append(place)
            if not (foreign or _RECORD_START.search(line) or _is_torn(line)):
                foreign = f"{place} is not a selection record ({each})"
    if foreign and not is_log:
        raise LogError(f"{foreign}; give the file that ttc.log names")
    _warn_of(damaged)


def find_record(path: Path, id: str) -> StepRecord | None:
    """The first whose id starts so. Only lines that hold that text are parsed."""
    wanted = b'"' + id.encode(errors="replace")
    found = (each for line, at in _lines(path) if wanted in line for each in _parse(line, at))
    return next((r for r in found if isinstance(r, StepRecord) and r.id.startswith(id)), None)


def with_requests(
    records: Iterable[StepRecord],
) -> Iterator[tuple[StepRecord, ChatRequest | None]]:
    """Each record with its whole request, where it stored one. Give it all of a log's records.

    A request that builds on a lost record is None too, with a warning.
    """
    requests: dict[str, ChatRequest | None] = {}
    for record in records:
        if not (prompt := record.prompt):
            yield record, None
            continue
        if prompt.base and prompt.base not in requests:
            logger.warning(
                "record %s continues the prompt of %s, which is missing, so the episode's "
                "requests are unknown from here on",
                record.id,
                prompt.base,
            )
        base = requests.pop(prompt.base, None) if prompt.base else {"messages": []}
        requests[record.id] = _restored(prompt, base) if base else None
        yield record, requests[record.id]


def _restored(prompt: PromptRecord, base: ChatRequest) -> ChatRequest:
    messages = base["messages"][: prompt.kept] + prompt.messages
    for at, start, length in prompt.reused or ():
        messages[at:at] = base["messages"][start : start + length]
    return (base if prompt.request is None else prompt.request) | {"messages": messages}


def _lines(path: str | Path) -> Iterator[tuple[bytes, str]]:
    try:
        with open(path, "rb", buffering=2**20) as file:  # A pool is one long line.
            for number, line in enumerate(file, 1):
                if line := line.removeprefix(codecs.BOM_UTF8).strip():
                    yield line, f"{path}, line {number}"
    except OSError as error:
        raise LogError(f"cannot read {path}: {error.strerror}; check the path") from None


def _parse(line: bytes, place: str) -> list[StepRecord | str]:
    """Its record, or why it is none. Damage that took a line break may have spared several."""
    if isinstance(whole := _record(line, place), StepRecord):
        return [whole]
    parts = [part for stretch in re.split(rb"\0+", line) for part in _RECORD_START.split(stretch)]
    spared = [_record(part, place) for part in parts if part != line and part.startswith(_OPENING)]
    return [whole, *(each for each in spared if isinstance(each, StepRecord))]


def _record(text: bytes, place: str) -> StepRecord | str:
    if version := _VERSION.match(text):
        _check_version(int(version[1]), place)
    try:
        record = StepRecord.model_validate_json(text)
    except ValidationError as error:
        return first_problem(error)
    _check_version(record.version, place)
    return record


def _is_torn(line: bytes) -> bool:
    """As a killed writer leaves it, or a power cut, which can leave zeros."""
    return _OPENING.startswith(line.strip(b"\0")[: len(_OPENING)])


def _warn_of(damaged: list[str]) -> None:
    if damaged:
        more = f", like {len(damaged) - 1} lines after it" if damaged[1:] else ""
        logger.warning("%s was cut off or damaged, and is skipped%s", damaged[0], more)
        damaged.clear()


def _check_version(version: int, place: str) -> None:
    if version > VERSION_WITH_REUSE:
        raise LogError(
            f"{place} has log format version {version}, and this agentttc reads up to "
            f"{VERSION_WITH_REUSE}; upgrade agentttc"
        )

"""Reads a selection log back."""

import codecs
import logging
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from pydantic import ValidationError

from agentttc.engines.base import ChatRequest
from agentttc.errors import LogError
from agentttc.log.records import VERSION, StepRecord
from agentttc.problems import problem_text

logger = logging.getLogger(__name__)

_OPENING = b'{"version":'
_VERSION = re.compile(rb'\{\s*"version":\s*(\d+)')


def read_log(path: str | Path) -> Iterator[StepRecord]:
    """The records, in order. A line that a killed writer left torn is skipped with a warning."""
    for line, place in _lines(path):
        if record := _parse(line, place):
            yield record


def find_record(path: Path, id: str) -> StepRecord | None:
    """The first whose id starts so. Only lines that hold that text are parsed."""
    wanted = b'"' + id.encode(errors="replace")
    records = (_parse(line, place) for line, place in _lines(path) if wanted in line)
    return next((record for record in records if record and record.id.startswith(id)), None)


def with_requests(
    records: Iterable[StepRecord],
) -> Iterator[tuple[StepRecord, ChatRequest | None]]:
    """Each record with its whole request, where it stored one. Give it all of a log's records."""
    requests: dict[str, ChatRequest] = {}
    for record in records:
        if not (prompt := record.prompt):
            yield record, None
            continue
        if prompt.base and prompt.base not in requests:
            raise LogError(
                f"record {record.id} continues the prompt of {prompt.base}, which is missing; "
                "keep all of an episode's lines, in order"
            )
        base = requests.pop(prompt.base) if prompt.base else {"messages": []}
        messages = base["messages"][: prompt.kept] + prompt.messages
        rest = base if prompt.request is None else prompt.request
        requests[record.id] = rest | {"messages": messages}
        yield record, requests[record.id]


def _lines(path: str | Path) -> Iterator[tuple[bytes, str]]:
    try:
        with open(path, "rb", buffering=2**20) as file:  # A pool is one long line.
            for number, line in enumerate(file, 1):
                if line := line.removeprefix(codecs.BOM_UTF8).strip():
                    yield line, f"{path}, line {number}"
    except OSError as error:
        raise LogError(f"cannot read {path}: {error.strerror}; check the path") from None


def _parse(line: bytes, place: str) -> StepRecord | None:
    if version := _VERSION.match(line):
        _check_version(int(version[1]), place)
    try:
        record = StepRecord.model_validate_json(line)
    except ValidationError as error:
        problem = error.errors()[0]
        if problem["type"] == "json_invalid" and _OPENING.startswith(line[: len(_OPENING)]):
            logger.warning("%s was cut off as it was written, and is skipped", place)
            return None
        raise LogError(
            f"{place} is not a selection record ({problem_text(problem)}); "
            "give the file that ttc.log names"
        ) from None
    _check_version(record.version, place)
    return record


def _check_version(version: int, place: str) -> None:
    if version > VERSION:
        raise LogError(
            f"{place} has log format version {version}, and this agentttc reads up to {VERSION}; "
            "upgrade agentttc"
        )

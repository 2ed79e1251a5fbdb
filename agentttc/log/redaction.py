"""Turns a record into a line that holds no secret: in text, split over tokens, or as token ids."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from itertools import accumulate
from typing import Any

import orjson
from pydantic_core import to_json

from agentttc.engines.base import ChatRequest
from agentttc.log.records import WITHHELD_ID, CandidateRecord, StepRecord
from agentttc.secrets import REDACTED, SHORTEST_SECRET, scrub_json


def line_without(secrets: list[str], record: StepRecord, request: ChatRequest) -> bytes:
    if secrets and (pool := record.pool):
        candidates = [_without(secrets, candidate) for candidate in pool.candidates]
        texts = [request, [(c.message, c.actions) for c in candidates]]
        if candidates != pool.candidates or _holds(secrets, _dumped(texts)):
            candidates = [_without_unread_ids(secrets, candidate) for candidate in candidates]
        record = record.model_copy(
            update={"pool": pool.model_copy(update={"candidates": candidates})}
        )
    line = record.model_dump_json(exclude_none=True).encode()
    return orjson.dumps(scrub_json(orjson.loads(line), secrets)) if _holds(secrets, line) else line


def _without(secrets: list[str], candidate: CandidateRecord) -> CandidateRecord:
    """The count of tokens stays, since signals and scores refer to their positions."""
    if not (spans := list(_spans(secrets, "".join(candidate.pieces)))):
        return candidate
    bounds = [0, *accumulate(map(len, candidate.pieces))]
    letters, ids = list("".join(candidate.pieces)), list(candidate.token_ids)
    for start, end in reversed(spans):
        letters[start:end] = [REDACTED] + [""] * (end - start - 1)
        tokens = slice(bisect_right(bounds, start) - 1, bisect_left(bounds, end))
        ids[tokens] = [WITHHELD_ID] * len(ids[tokens])
    pieces = ["".join(letters[bounds[n] : bounds[n + 1]]) for n in range(len(candidate.pieces))]
    return candidate.model_copy(update={"pieces": pieces, "token_ids": ids})


def _spans(secrets: list[str], text: str) -> Iterator[tuple[int, int]]:
    for secret in secrets:
        if secret[:SHORTEST_SECRET] in text:
            yield from (found.span() for found in re.finditer(re.escape(secret), text))
            # Decoding can stop in the middle of one.
            for length in range(SHORTEST_SECRET, len(secret)):
                if text.endswith(secret[:length]):
                    yield len(text) - length, len(text)


def _without_unread_ids(secrets: list[str], candidate: CandidateRecord) -> CandidateRecord:
    """Past its pieces, only a candidate's message tells what its ids spell."""
    if candidate.message and not _holds(secrets, _dumped([candidate.message, candidate.actions])):
        return candidate
    read = candidate.token_ids[: len(candidate.pieces)]
    unread = [WITHHELD_ID] * (len(candidate.token_ids) - len(read))
    return candidate.model_copy(update={"token_ids": read + unread})


def _holds(secrets: list[str], encoded: bytes) -> bool:
    return any(
        _dumped(secret.encode(errors="replace").decode())[1:-1] in encoded for secret in secrets
    )


def _dumped(value: Any) -> bytes:
    return to_json(value, fallback=repr)

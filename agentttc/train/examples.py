"""Labelled replies: every candidate of a labelled pool, or the winners of a graded episode."""

import codecs
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, NamedTuple

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, ValidationError

from agentttc.actions import Message
from agentttc.engines.base import ChatRequest
from agentttc.errors import InputError
from agentttc.log.reader import read_log, with_requests
from agentttc.log.records import WITHHELD_ID
from agentttc.problems import first_problem

Ids = Annotated[list[NonNegativeInt], Field(min_length=1)]


class TrainingReply(NamedTuple):
    ids: list[int]
    correct: bool


@dataclass(frozen=True)
class Rollouts:
    """Replies to one prompt."""

    task: str
    # Token ids, or a request to render.
    prompt: list[int] | ChatRequest
    replies: list[TrainingReply]


class _Candidate(BaseModel):
    token_ids: Ids
    correct: bool
    finish_reason: str = "stop"


class _Pool(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    task_id: str
    prompt_token_ids: Ids | None = None
    messages: list[Message] | None = None
    tools: list[Message] | None = None
    candidates: list[_Candidate] = Field(min_length=1)


def read_pools(path: Path) -> Iterator[Rollouts]:
    try:
        with path.open("rb") as file:
            for number, line in enumerate(file, 1):
                if line := line.removeprefix(codecs.BOM_UTF8).strip():
                    yield _parse_pool(line, f"{path}, line {number}")
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}; check the path") from None


def _parse_pool(line: bytes, place: str) -> Rollouts:
    try:
        pool = _Pool.model_validate_json(line)
    except ValidationError as error:
        reason = first_problem(error)
        raise InputError(
            f"{place} is not a labelled pool ({reason}); docs/reference/training.md has the format"
        ) from None
    if not (pool.prompt_token_ids or pool.messages):
        raise InputError(f"{place} has no prompt; add prompt_token_ids or messages")
    request = pool.model_dump(include={"messages", "tools"}, exclude_none=True)
    # A reply that was cut off could not have won.
    replies = [
        TrainingReply(c.token_ids, c.correct and c.finish_reason != "length")
        for c in pool.candidates
    ]
    return Rollouts(pool.task_id, pool.prompt_token_ids or request, replies)


def read_episode(log: Path, task: str, resolved: bool) -> Iterator[Rollouts]:
    """Only a winner was run, so the episode's result says nothing about the other candidates."""
    for record, request in with_requests(read_log(log)):
        pool = record.pool
        if request and pool and pool.winner is not None:
            winner = pool.candidates[pool.winner]
            # Not every server reports ids, and those that may spell a secret are not stored.
            if winner.token_ids and WITHHELD_ID not in winner.token_ids:
                # A note means that it was rejected, and ran only because nothing passed.
                yield Rollouts(
                    task, request, [TrainingReply(winner.token_ids, resolved and not winner.note)]
                )

"""Labelled replies: the candidates of a labelled pool, or the winners of a graded episode."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from agentttc.engines.base import ChatRequest
from agentttc.errors import InputError
from agentttc.labelled.records import LabelledPool
from agentttc.log.reader import read_log, with_requests
from agentttc.log.records import WITHHELD_ID, CandidateRecord

# Token ids, or a request to render.
Prompt = list[int] | ChatRequest


class TrainingReply(NamedTuple):
    ids: list[int]
    # The chance that it is right.
    label: float
    # Only an edit can be picked, so only edits are compared with each other.
    edit: bool = True


@dataclass(frozen=True)
class Rollouts:
    """Replies to one prompt."""

    task: str
    repo: str
    prompt: Prompt
    replies: list[TrainingReply]


def rollouts_of(pools: Iterable[LabelledPool]) -> Iterator[Rollouts]:
    for pool in pools:
        labelled = enumerate(zip(pool.pool.candidates, pool.labels, strict=True))
        replies = [
            TrainingReply(candidate.token_ids, label, index in pool.edits)
            for index, (candidate, label) in labelled
            if label is not None and _has_ids(candidate)
        ]
        if replies:
            yield Rollouts(pool.task, pool.repo, prompt_of(pool), replies)


def prompt_of(pool: LabelledPool) -> Prompt:
    if not (pool.prompt_token_ids or pool.request.get("messages")):
        raise InputError(f"the pool {pool.id} has no prompt; add prompt_token_ids or messages")
    return pool.prompt_token_ids or pool.request


def read_episode(log: Path, task: str, repo: str, resolved: bool) -> Iterator[Rollouts]:
    """Only a winner was run, so the episode's result says nothing about the other candidates."""
    for record, request in with_requests(read_log(log)):
        pool = record.pool
        if request and pool and pool.winner is not None:
            winner = pool.candidates[pool.winner]
            # A note means that it was rejected, and ran only because nothing passed.
            label = float(resolved and not winner.note)
            if _has_ids(winner):
                yield Rollouts(task, repo, request, [TrainingReply(winner.token_ids, label)])


def _has_ids(candidate: CandidateRecord) -> bool:
    """Not every server reports ids, and those that may spell a secret are not stored."""
    return bool(candidate.token_ids) and WITHHELD_ID not in candidate.token_ids

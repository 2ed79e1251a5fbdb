"""One line of `pools.jsonl`. A later release may add fields; other changes raise the version."""

from typing import Annotated, Any, Self

from pydantic import BaseModel, Field, model_validator

from agentttc.log.records import PoolRecord, TokenCounts

VERSION = 1
POOLS_FILE = "pools.jsonl"

# 1 or 0 for a verdict, the share of rollouts that resolved the task, or None if it is not known.
Label = Annotated[float, Field(ge=0, le=1)] | None


class LabelledPool(BaseModel):
    version: int = VERSION
    id: str
    task: str
    # Tasks of one repository are never on both sides of a split.
    repo: str = ""
    model: str = ""
    # The step's chat request: its messages, tools and sampling settings.
    request: dict[str, Any] = {}
    # The prompt as the model saw it, where that is known. Training then need not render it.
    prompt_token_ids: list[int] | None = None
    # What finds the action in a reply's text, for an agent that calls no tools.
    action_regex: str | None = None
    # One for each candidate. One that is no edit could never be run in an edit's place: it has 0.
    labels: list[Label]
    # The candidates that are edits, and so could each have been the draft of a fan-out.
    edits: list[int]
    tokens: TokenCounts = TokenCounts()
    # As in the selection log, with every candidate whole.
    pool: PoolRecord
    # Of a plain row, for a benchmark: solution.py before the edit, and assertions about it.
    file: str | None = None
    check: str | None = None

    @model_validator(mode="after")
    def _check_indices(self) -> Self:
        size = len(self.pool.candidates)
        if len(self.labels) != size or not all(0 <= index < size for index in self.edits):
            raise ValueError(f"labels and edits must match the {size} candidates")
        if not size or [each.index for each in self.pool.candidates] != [*range(size)]:
            raise ValueError("there must be candidates, numbered in order from 0")
        return self

"""Plain rows: pools that were sampled and labelled elsewhere, with no evidence."""

from typing import Annotated, Self

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, model_validator

from agentttc.actions import Action, History, Message, TextBlock
from agentttc.engines.base import CONFIDENCE
from agentttc.labelled.records import LabelledPool
from agentttc.log.records import CandidateRecord, PoolRecord, TokenCounts
from agentttc.trigger import DEFAULT_TRIGGER

# The action of a plain row's text is its one fenced block, whatever the tag.
FENCED = r"```\w*\n(.*?)\n```"

Ids = Annotated[list[NonNegativeInt], Field(min_length=1)]


class PlainCandidate(BaseModel):
    token_ids: Ids | None = None
    text: str | None = None
    confidence: list[float | None] = []
    correct: bool
    finish_reason: str = "stop"

    @model_validator(mode="after")
    def _check_tokens(self) -> Self:
        if not self.token_ids and self.text is None:
            raise ValueError("give token_ids, or text")
        if self.token_ids and len(self.confidence) not in (0, len(self.token_ids)):
            raise ValueError("confidence must have one value for each of token_ids")
        return self

    def record(self, index: int, history: History) -> CandidateRecord:
        message = None if self.text is None else {"role": "assistant", "content": self.text}
        return CandidateRecord(
            index=index,
            fate="outranked" if index else "won",
            finish="length" if self.finish_reason.casefold() == "length" else "stop",
            token_ids=self.token_ids or [],
            signals={CONFIDENCE: self.confidence} if self.confidence else {},
            message=message,
            actions=[(tool, dict(arguments)) for tool, arguments in history.read(message or {})],
        )


class PlainPool(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    task_id: str
    repo: str | None = None
    prompt_token_ids: Ids | None = None
    messages: list[Message] | None = None
    tools: list[Message] | None = None
    file: str | None = None
    check: str | None = None
    candidates: list[PlainCandidate] = Field(min_length=1)

    @model_validator(mode="after")
    def _check_prompt(self) -> Self:
        if not (self.prompt_token_ids or self.messages):
            raise ValueError("it has no prompt; add prompt_token_ids or messages")
        return self

    def labelled(self, line: int) -> LabelledPool:
        history = History(self.messages or [], TextBlock(FENCED))
        records = [each.record(index, history) for index, each in enumerate(self.candidates)]
        draft, *others = (len(each.token_ids or each.confidence) for each in self.candidates)
        return LabelledPool(
            id=f"{self.task_id}/{line}",
            task=self.task_id,
            repo=self.repo or "",
            request=self.model_dump(include={"messages", "tools"}, exclude_none=True),
            prompt_token_ids=self.prompt_token_ids,
            action_regex=FENCED,
            # A reply that was cut off could not have won.
            labels=[
                float(each.correct and record.finish == "stop")
                for each, record in zip(self.candidates, records, strict=True)
            ],
            edits=[record.index for record in records if _is_edit(record, history)],
            tokens=TokenCounts(draft=draft, reply=draft, decoded=draft + sum(others)),
            pool=PoolRecord(settings={}, scope="full", seed=0, why="", candidates=records),
            file=self.file,
            check=self.check,
        )


def _is_edit(record: CandidateRecord, history: History) -> bool:
    if record.message is None:  # With no text to go by, any whole reply counts.
        return record.finish == "stop"
    return DEFAULT_TRIGGER.assess([Action(*each) for each in record.actions], history).critical

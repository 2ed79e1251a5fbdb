"""The judge: a model compares the best few effects, by their diffs and what the checks printed."""

import asyncio
import difflib
import json
import re
from collections.abc import Iterator, Sequence
from string import ascii_uppercase
from typing import ClassVar, Literal

from pydantic import Field

from agentttc.actions import text_of
from agentttc.errors import CapabilityError
from agentttc.evidence.base import Evidence, NothingToRun, Stage, Terms, findings_of
from agentttc.evidence.context import StepContext
from agentttc.pool import Candidate

QUESTION = """\
Do not act yet. These edits have been proposed as the next step.

{edits}

Which one does the task correctly and completely? Call no tool. End your reply with a line such \
as "Best: A"."""

_ANSWER = re.compile(r"(?i:best)\W+(?:(?i:edit|is)\W+)*([A-Z])\b")
_DIFF_SHOWN = 6000


class Judge(Evidence):
    name: Literal["judge"] = "judge"
    compared: int = Field(default=4, ge=2, le=16)
    """How many of the best distinct effects it sees."""
    max_tokens: int = Field(default=2048, ge=1, le=32768)
    """The longest reply, reasoning included."""

    weights: ClassVar = {"judge": 1.0}
    stage: ClassVar = Stage.JUDGE

    async def gather(self, step: StepContext) -> str:
        if len(groups := step.by_effect()[: self.compared]) < 2:
            return NothingToRun("no two effects were left to compare")
        # Both orders, to cancel the model's liking for either place.
        answers = await asyncio.gather(
            *(self._choice(order, step) for order in (groups, groups[::-1])), return_exceptions=True
        )
        if not (chosen := [answer for answer in answers if isinstance(answer, list)]):
            raise next(answer for answer in answers if isinstance(answer, BaseException))
        for group in groups:
            for candidate in group:
                candidate.findings.preference = chosen.count(group) / len(answers)
        named = " and ".join(f"candidate {group[0].index}" for group in chosen)
        return f"of {len(groups)} effects, it chose {named}"

    def terms(self, finalists: Sequence[Candidate]) -> Terms:
        return {"judge": [findings.preference or 0.0 for findings in findings_of(finalists)]}

    async def _choice(self, groups: list[list[Candidate]], step: StepContext) -> list[Candidate]:
        by_letter = dict(zip(ascii_uppercase, groups, strict=False))
        edits = (
            "\n".join([f"Edit {letter}:", *_describe(group[0], step)])
            for letter, group in by_letter.items()
        )
        question = QUESTION.format(edits="\n\n".join(edits))
        reply = await step.advisor.ask(question, self.max_tokens, kind=self.name)
        # A model that must act in every reply answers inside a call.
        letters = _ANSWER.findall(f"{json.dumps(reply.get('tool_calls'))}\n{text_of(reply)}")
        if not (letters and letters[-1] in by_letter):
            raise CapabilityError(
                "the model named no edit; raise ttc.evidence.judge.max_tokens, or name a stronger "
                "one in ttc.evidence.model"
            )
        return by_letter[letters[-1]]


def _describe(candidate: Candidate, step: StepContext) -> Iterator[str]:
    diff: list[str] = []
    for path, *texts in step.edits[candidate].changes:
        before, after = ((text or b"").decode(errors="replace").splitlines() for text in texts)
        diff += difflib.unified_diff(before, after, path, path, lineterm="")
    yield "```diff\n" + "\n".join(diff)[:_DIFF_SHOWN] + "\n```"
    for result in (each for results in candidate.findings.results.values() for each in results):
        verdict = "passes" if result.passes else "now fails" if result.broken else "still fails"
        yield f"After it, `{result.command}` {verdict}."
        if result.output:
            yield f"```\n{result.output.strip()}\n```"

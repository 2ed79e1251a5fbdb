"""The soft vote: edits that make similar changes support each other."""

from collections import Counter
from collections.abc import Sequence
from typing import ClassVar, Literal

from agentttc.evidence.base import Evidence, NothingToRun, Stage, Terms
from agentttc.evidence.code import similarities
from agentttc.evidence.context import StepContext
from agentttc.pool import Candidate


class Consensus(Evidence):
    name: Literal["consensus"] = "consensus"

    weights: ClassVar = {"vote": 2.0}
    stage: ClassVar = Stage.VOTE
    on_by_default: ClassVar = True
    after_each_wave: ClassVar = True

    async def gather(self, step: StepContext) -> str:
        if not (voters := step.contenders):
            return NothingToRun("no edit was left to vote")
        shapes = [step.edits[voter].shape for voter in voters]
        votes = Counter(shape.id for shape in shapes)
        rows = similarities(shapes).round(3).tolist()
        for voter, shape, row in zip(voters, shapes, rows, strict=True):
            voter.findings.votes = votes[shape.id]
            voter.findings.similarity = {
                other.index: alike
                for other, alike in zip(voters, row, strict=True)
                if alike and other is not voter
            }
        return f"{len(voters)} voters, of which at most {max(votes.values())} agree exactly"

    def terms(self, finalists: Sequence[Candidate]) -> Terms:
        others = max(1, len(finalists) - 1)
        return {"vote": [sum(_support(c, o) for o in finalists) / others for c in finalists]}


def _support(candidate: Candidate, other: Candidate) -> float:
    if other is candidate:
        return 0.0
    own, theirs = candidate.findings.effect, other.findings.effect
    same = own and theirs and own.id == theirs.id
    return 1.0 if same else candidate.findings.similarity.get(other.index, 0.0)

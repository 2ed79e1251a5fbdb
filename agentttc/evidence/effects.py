"""Works out the effects that no dry run has shown, and doubts the unlikely ones.

Every comparison starts from effects, so this is on whenever any other kind is.
"""

import asyncio
from collections import Counter
from collections.abc import Sequence
from typing import ClassVar

from agentttc.actions import Action
from agentttc.evidence.base import Evidence, Stage, Terms, findings_of
from agentttc.evidence.context import StepContext
from agentttc.evidence.edit import Edit
from agentttc.evidence.foresight import Foresight, KnownFiles, foresee
from agentttc.evidence.sandbox import Change
from agentttc.pool import Candidate
from agentttc.trigger.parse import UNKNOWN


class ReadEffects(Evidence):
    name: str = "effects"
    """Its name in the log."""

    weights: ClassVar = {"doubt": -1.0, "destroys": -4.0}
    stage: ClassVar = Stage.READ
    after_each_wave: ClassVar = True

    async def gather(self, step: StepContext) -> str:
        unseen = [contender for contender in step.contenders if contender not in step.edits]
        if unseen:  # Parsing large files would hold up every other agent's step.
            await asyncio.to_thread(_work_out, unseen, step)
        note = f"{len(step.by_effect())} distinct among {len(step.contenders)} finalists"
        return note + f", {len(unseen)} worked out from their text" * bool(unseen)

    def terms(self, finalists: Sequence[Candidate]) -> Terms:
        effects = [findings.effect for findings in findings_of(finalists)]
        destroyed = [set(effect.destroyed if effect else ()) for effect in effects]
        drafts = next((d for d, c in zip(destroyed, finalists, strict=True) if not c.index), set())
        destroyers = Counter(path for paths in destroyed for path in paths)
        others = max(1, len(finalists) - 1)
        return {
            "doubt": [float(bool(effect and effect.doubt)) for effect in effects],
            # To delete what the draft keeps takes the support of others that delete it too.
            "destroys": [
                max((1 - (destroyers[path] - 1) / others for path in paths - drafts), default=0.0)
                for paths in destroyed
            ],
        }


def note_foresight(step: StepContext, candidate: Candidate, foresight: Foresight) -> None:
    edit = Edit.of(foresight.changes, step.trigger.roots, whole=not foresight.fragments)
    effect = edit.effect(doubt=foresight.doubt)
    effect.objection = foresight.objection or edit.shape.broken
    step.edits[candidate], candidate.findings.effect = edit, effect


def _work_out(candidates: list[Candidate], step: StepContext) -> None:
    read = step.workspace.read
    contents = read({path for each in candidates for path in _named(each, step)}) if read else {}
    files = KnownFiles(step.history, step.trigger, contents)
    firsts: dict[tuple[bytes, ...], Candidate] = {}
    for candidate in candidates:
        first = firsts.setdefault(tuple(action.key for action in candidate.actions), candidate)
        if first is candidate:
            foresight = foresee(candidate.actions, files, step.trigger)
            note_foresight(step, candidate, foresight or _as_text(candidate.actions, step))
        else:
            step.edits[candidate] = step.edits[first]
            candidate.findings.effect = first.findings.effect


def _named(candidate: Candidate, step: StepContext) -> set[str]:
    """The files that it reads or writes, itself or through a script. A pattern is no file."""
    paths = set(step.trigger.assess(candidate.actions, step.history).paths)
    for trace in map(step.trigger.trace, candidate.actions):
        paths |= trace.reads | {path for each in trace.writes for path in (each.path, each.source)}
    return {path for path in paths if path and "*" not in path and UNKNOWN not in path}


def _as_text(actions: Sequence[Action], step: StepContext) -> Foresight:
    """Where the change cannot be worked out, actions that read alike still support each other."""
    text = "\n".join(step.trigger.effects_of(action).command or str(action) for action in actions)
    return Foresight([Change("action", b"", text.encode(errors="replace"))], True, "", "")

"""Chooses among finished patches, by the score that chooses among a step's edits."""

import shlex
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from agentttc.actions import Action, History, ToolCalls
from agentttc.config import TTCConfig
from agentttc.evidence.advisor import Advisor
from agentttc.evidence.context import StepContext
from agentttc.evidence.effects import note_foresight
from agentttc.evidence.foresight import apply_patch
from agentttc.evidence.review import Review
from agentttc.evidence.sandbox import LONGEST_COMMAND, Sandbox, Workspace
from agentttc.evidence.score import explain
from agentttc.pool import Candidate
from agentttc.trigger import DEFAULT_TRIGGER, Edits

_NEED_A_CONVERSATION = ("rerun", "written", "judge")


class PickedPatch(NamedTuple):
    winner: int
    why: str
    # None for a patch that was rejected.
    scores: list[float | None]


async def pick_patch(
    patches: Sequence[str],
    files: Mapping[str, str | None],
    config: TTCConfig,
    sandbox: Sandbox | None = None,
) -> PickedPatch:
    """`files` holds what is known of the tree before any patch. The first patch wins a tie."""
    (picked,) = await pick_in_groups(patches, [range(len(patches))], files, config, sandbox)
    return picked


async def pick_in_groups(
    patches: Sequence[str],
    groups: Sequence[Sequence[int]],
    files: Mapping[str, str | None],
    config: TTCConfig,
    sandbox: Sandbox | None = None,
) -> list[PickedPatch]:
    """A pick from each group of the patches, as if it were alone. Each patch is read only once."""
    settings = config.evidence
    trigger = config.trigger if isinstance(config.trigger, Edits) else DEFAULT_TRIGGER
    history, advisor = History([], ToolCalls([])), Advisor(None, {})
    workspace = Workspace(sandbox)
    step = StepContext(history, trigger, workspace, advisor, settings.timeout, settings.deadline)
    candidates = [Candidate(index, actions=_applying(p)) for index, p in enumerate(patches)]
    for candidate, patch in zip(candidates, patches, strict=True):
        foresight = apply_patch(patch, files)
        # Agents leave their reproductions in a patch.
        owned = [c for c in foresight.changes if c.before or trigger.owns(c.path, False, ())]
        note_foresight(step, candidate, foresight._replace(changes=owned or foresight.changes))
        # A step may leave an import for the next one. A finished patch has no next step.
        if (effect := candidate.findings.effect) and (
            names := step.edits[candidate].shape.undefined
        ):
            effect.doubt = f"uses {min(names)}, which it does not define"
    kinds = [k for k in settings.kinds(sandbox is not None) if k.name not in _NEED_A_CONVERSATION]
    review = Review(step, kinds, settings.weights)
    review.prepare()
    try:
        return [await _pick([candidates[i] for i in group], step, review) for group in groups]
    finally:
        await review.close()


async def _pick(group: list[Candidate], step: StepContext, review: Review) -> PickedPatch:
    """A review writes on its finalists, so it is given copies."""
    candidates = [Candidate(place, actions=each.actions) for place, each in enumerate(group)]
    for copy, each in zip(candidates, group, strict=True):
        step.edits[copy], copy.findings.effect = step.edits[each], each.findings.effect
    ranked = await review.rank(candidates, by_strategy=False)
    scores = [candidate.findings.total for candidate in candidates]
    if not ranked:
        return PickedPatch(0, "every patch was rejected, so the first stands", scores)
    return PickedPatch(ranked[0].index, explain(ranked[0], candidates), scores)


def _applying(patch: str) -> list[Action]:
    """As swebench applies a prediction: with git, or else loosely."""
    apply = "git apply /tmp/pick.diff || patch --batch --fuzz=5 -p1 -i /tmp/pick.diff"
    text = shlex.quote(patch.removesuffix("\n") + "\n")
    command = f"printf %s {text} > /tmp/pick.diff; {apply}"
    # A longer patch is read, and not run.
    fits = len(command.encode(errors="replace")) < LONGEST_COMMAND
    return [Action("bash", {"command": command})] * fits

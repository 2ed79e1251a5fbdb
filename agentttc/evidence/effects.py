"""An edit's effect: the code that it leaves behind, however it was spelt."""

import hashlib
import re
from collections import Counter
from collections.abc import Sequence
from functools import cache

from agentttc.evidence import code
from agentttc.evidence.base import StepContext
from agentttc.evidence.sandbox import Change
from agentttc.findings import EditEffect
from agentttc.pool import Candidate
from agentttc.trigger import names


class EffectReader:
    """Reads one step's files. Its candidates mostly start from the same ones."""

    def __init__(self) -> None:
        self.read = cache(code.read)

    def observed(self, changes: Sequence[Change]) -> EditEffect:
        left, size, doubts = [], 0, []
        for path, before, after in sorted(changes, key=lambda change: change.path):
            old, new = (self.read(path, content or b"") for content in (before, after))
            if old.form != new.form or (before is None) != (after is None):
                left.append((path, None if after is None else new.form))
                size += _distance(old.form, new.form)
                doubts += [] if after is None else _doubts(path, old, new)
        doubt = next(iter(doubts), "") if left else "changes only comments or spelling"
        return EditEffect(id=_digest(left), observed=True, size=size, doubt=doubt)

    def foreseen(self, candidate: Candidate, case: StepContext) -> EditEffect:
        """From the files that the action writes out whole, or else from the action itself."""
        named = case.trigger.assess(candidate.actions, case.history).paths
        written = {
            names.relative(path, case.trigger.roots): text
            for action in candidate.actions
            for path, text in case.trigger.effects_of(action).whole_files().items()
        }
        if not named or not all(path in written for path in named):
            return EditEffect(id=_digest([action.key for action in candidate.actions]))
        left = [(p, self.read(p, written[p].encode(errors="replace")).form) for p in sorted(named)]
        return EditEffect(id=_digest(left))


def with_effects(case: StepContext) -> list[tuple[Candidate, EditEffect]]:
    """The finalists that no dry run has rejected. Those that had none get a foreseen effect."""
    reader, pairs = EffectReader(), []
    for candidate in case.finalists:
        if not (findings := candidate.findings).objection:
            findings.effect = findings.effect or reader.foreseen(candidate, case)
            pairs.append((candidate, findings.effect))
    return pairs


def _doubts(path: str, old: code.ParsedFile, new: code.ParsedFile) -> list[str]:
    if old.error or new.error:
        return []
    undefined = sorted(new.undefined - old.undefined)
    doubts = [f"{path} uses {name}, which it does not define" for name in undefined]
    # A fix may well remove a method. Losing most of them is a file overwritten with a part of it.
    if len(lost := old.defined - new.defined) > len(old.defined) / 2:
        doubts.append(f"{path} loses most of its definitions, such as {min(lost)}")
    return doubts


def _distance(old: Sequence[str], new: Sequence[str]) -> int:
    def words(parts: set[str]) -> Counter[str]:
        return Counter(word for part in parts for word in re.findall(r"\w+|\S", part))

    removed, added = words({*old} - {*new}), words({*new} - {*old})
    return (removed - added).total() + (added - removed).total()


def _digest(value: object) -> str:
    return hashlib.blake2b(repr(value).encode(), digest_size=8).hexdigest()

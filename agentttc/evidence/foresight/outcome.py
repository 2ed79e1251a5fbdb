"""From the files that an action would leave, to its changes and what speaks against it."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from agentttc.actions import Action
from agentttc.evidence.foresight import gaps
from agentttc.evidence.foresight.known import KnownFiles
from agentttc.evidence.foresight.portable.operations import EditError
from agentttc.evidence.foresight.portable.patches import read_patch
from agentttc.evidence.foresight.shell import play, play_saved
from agentttc.evidence.foresight.tree import FileTree, KnownText
from agentttc.evidence.sandbox import Change
from agentttc.trigger import Edits, names
from agentttc.trigger.parse import UNKNOWN

logger = logging.getLogger(__name__)


class Foresight(NamedTuple):
    changes: list[Change]
    """One for each of the project's files that changes, by its path from the project's root."""
    fragments: bool = False
    """Whether some of the changes hold only snippets, since the whole file is not known."""
    objection: str = ""
    """Why the edit certainly fails or changes nothing. It then has no changes."""
    doubt: str = ""
    """Why it probably does, or why a part of it fails. The changes are those of the rest."""


def foresee(actions: Sequence[Action], files: KnownFiles, trigger: Edits) -> Foresight | None:
    """What the actions would do to the project's files, or None if that cannot be worked out."""
    tree = FileTree(files.look_up, trigger.roots)
    try:
        named = trigger.assess(actions, files.history).paths
        for action in actions:
            play(action, tree, trigger)
        if not tree.failures and tree.after.keys().isdisjoint(named):
            play_saved(actions, tree, trigger)
        paths = [path for path in tree.after if _counts(path, tree, named, trigger)]
        if not (paths or tree.failures or not tree.before.keys().isdisjoint(named)):
            return None
        if any(UNKNOWN in path or ("*" in path and tree.after[path]) for path in paths):
            return None
        return _outcome(tree, paths)
    except gaps.UnforeseeableError:
        return None
    except Exception as error:  # A fault of ours must not cost a candidate its place.
        logger.warning("could not work out what an edit changes: %r", error)
        return None


def apply_patch(patch: str, files: Mapping[str, str | None]) -> Foresight:
    """What a diff does to `files`. Its hunks on any other file become fragments."""

    def look_up(path: str) -> KnownText:
        return KnownText(files[path] if path in files else gaps.unknown(path), sure=True)

    tree = FileTree(look_up, roots=("/",))
    try:
        operations = read_patch(patch)
        for operation in operations:
            made = operation.new if operation.kind in ("move", "copy") else operation.path
            if operation.kind in ("write", "move", "copy") and made not in files:
                tree.before[made] = KnownText(None, sure=True)
        tree.perform(operations)
        return _outcome(tree, tree.after)
    except (EditError, UnicodeError) as error:
        return Foresight([], objection=str(error))
    except gaps.UnforeseeableError:
        return Foresight([], fragments=True, doubt="it changes nothing that can be shown")


def _counts(path: str, tree: FileTree, named: Sequence[str], trigger: Edits) -> bool:
    if path in named:
        return True
    text = tree.after[path]
    if text is None:  # The trigger names neither a deleted folder nor where a move comes from.
        held = tree.before[path].text
        moved = held is not None and any(tree.after.get(name) == held for name in named)
        above = any(name.startswith(f"{path}/") for name in named)
        owned = names.is_project_folder(path) or (moved and trigger.owns(path, True, ()))
        return above or owned
    # A script that an earlier step saved may write files that this step does not name.
    return tree.before[path].sure and text != gaps.MURKY and trigger.owns(path, True, ())


def _outcome(tree: FileTree, paths: Iterable[str]) -> Foresight:
    changes, partial = [], False
    for path in sorted(paths):
        before, after = tree.before[path].text, tree.after[path]
        if before == after:
            continue
        if gaps.is_partial(before) or gaps.is_partial(after):
            before, after = _snippets(tree, before, after)
            partial = True
        if before != after:
            changes.append(Change(path, _encoded(before), _encoded(after)))
    failure = tree.failures[0] if tree.failures else None
    if changes:
        return Foresight(changes, partial, doubt=str(failure or ""))
    if failure is None:
        if any(gaps.is_partial(tree.before[path].text) for path in paths):
            raise gaps.UnforeseeableError
        unsure = tree.unsure or not all(tree.before[path].sure for path in paths)
        failure = EditError("it changes nothing", sure=not unsure)
    if failure.sure and all(each.sure for each in tree.failures):
        return Foresight([], objection=str(failure))
    return Foresight([], doubt=str(failure))


def _snippets(tree: FileTree, before: str | None, after: str | None) -> tuple[str | None, ...]:
    if after is None or not gaps.is_partial(after):
        return "", after or None
    for path, source in tree.before.items():
        if source.text and tree.after.get(path, "") is None and gaps.is_partial(source.text):
            try:  # A file that was moved here.
                old, new = gaps.fragments(source.text, after)
            except gaps.UnforeseeableError:
                continue
            return (old, new) if old != new else (None, "")
    return gaps.fragments(before or "", after)


def _encoded(text: str | None) -> bytes | None:
    try:
        return None if text is None else text.encode(errors="surrogateescape")
    except UnicodeEncodeError:
        return (text or "").encode(errors="replace")

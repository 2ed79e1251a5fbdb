"""Puts a copier's program together, and reads its report."""

import base64
import json
import re
from collections.abc import Sequence
from functools import cache
from importlib import resources

from agentttc.evidence.sandbox import Change, Description, Result, Trial
from agentttc.secrets import scrub

AT_ONCE = 4
# Time for a copier to report what has ended, once its deadline has passed.
GRACE_SECONDS = 10

_MET_BY_JOINING = re.compile(r"^from (?:__future__|agentttc\S*) import (?:\([^)]*\)|.*)$", re.M)


@cache
def program_of(package: str, copier: str) -> str:
    """overlay.py and then the copier's own file, as one script that needs nothing installed."""
    shared = resources.files(__package__).joinpath("overlay.py").read_text("utf-8")
    own = resources.files(package).joinpath(copier).read_text("utf-8")
    return shared + _MET_BY_JOINING.sub("", own)


def trials_in(
    report: str, scripts: Sequence[Sequence[str]], secrets: Sequence[str]
) -> list[Trial | None]:
    trials: list[Trial | None] = [None] * len(scripts)
    for index, found in map(json.loads, report.splitlines()):
        results = [
            Result(command, exit_code, scrub(output, secrets))
            for command, (exit_code, output) in zip(scripts[index], found["results"], strict=True)
        ]
        changes = [Change(path, _bytes(old), _bytes(new)) for path, old, new in found["changes"]]
        trials[index] = Trial(results, changes, found["seconds"])
    return trials


def _bytes(state: tuple[str, bool] | None) -> bytes | None:
    if state is None:
        return None
    content, described = state
    return (Description if described else bytes)(base64.b64decode(content))

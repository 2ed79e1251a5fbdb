"""Runs checks on the untouched tree, and after each distinct effect.

A copy gets only an edit's changes to source files, never the edit's own command. So the tests,
their configuration and the checks' scripts are as they were before it, and cannot be gamed.
"""

import base64
import posixpath
import re
import shlex
import sys
from collections import Counter
from collections.abc import Iterator, Sequence

from agentttc.evidence.base import NothingToRun
from agentttc.evidence.checks.comparison import Baseline
from agentttc.evidence.context import StepContext
from agentttc.evidence.edit import Edit
from agentttc.evidence.sandbox import LONGEST_COMMAND, Change, Description, Result
from agentttc.findings import CheckResult
from agentttc.trigger import names

# Base64 spells three bytes in four.
_BYTES_A_COMMAND = LONGEST_COMMAND * 3 // 4
_EXITS = re.compile(rb"\b(?:_?[eE]xit|quit|abort)\b(?: *\(|!)|\bSystemExit\b")
_EXITS_FAILING = re.compile(rb"""[eE]xit\((?:[1-9]\d?\)|f?["'])""")


async def run_checks(
    step: StepContext,
    kind: str,
    checks: Sequence[str],
    *,
    baselines: int = 2,
    timeout: float | None = None,
    deadline: float | None = None,
) -> str:
    """Note each contender's results under `kind`. Returns a line for the log."""
    groups = step.by_effect()
    if not groups:
        return NothingToRun("no edit was left to check")
    step.checks[kind] = list(checks)
    withheld = _scripts_of(checks, step)
    edits = (step.edits[group[0]] for group in groups)
    setups = {
        number: tuple(
            c for change in edit.source if change.path not in withheld for c in _writes(change)
        )
        for number, edit in enumerate(edits)
        if edit.whole
    }
    # Edits that change only tests are the untouched tree again.
    tried = {number: setup for number, setup in setups.items() if setup}
    scripts = [tuple(checks)] * baselines + [(*setup, *checks) for setup in tried.values()]
    trials = await step.try_each(scripts, timeout, deadline)
    runs = [trial and trial.results[-len(checks) :] for trial in trials]
    if not (untouched := [run for run in runs[:baselines] if run]):
        raise TimeoutError
    before = [Baseline(each) for each in zip(*untouched, strict=True)]
    if not any(baseline.usable for baseline in before):
        return NothingToRun("no check gave a steady result before the edit")
    after = dict.fromkeys(setups, untouched[0]) | dict(zip(tried, runs[baselines:], strict=True))
    undefined = Counter(name for c in step.contenders for name in step.edits[c].shape.undefined)
    for number, results in after.items():
        if results:
            edit = step.edits[groups[number][0]]
            compared = _compare(before, results, edit, undefined)
            for candidate in groups[number]:
                candidate.findings.results[kind] = compared
    usable, ended = sum(b.usable for b in before), sum(map(bool, after.values()))
    return f"{usable} check{'s' * (usable > 1)}, after {ended} of {len(groups)} effects"


def _compare(
    before: Sequence[Baseline], results: Sequence[Result], edit: Edit, undefined: Counter[str]
) -> list[CheckResult]:
    pairs = [pair for pair in zip(before, results, strict=True) if pair[0].usable]
    exits = {
        piped: any(_adds_an_exit(change, piped) for change in edit.source)
        for piped in {"|" in result.command for _, result in pairs}
    }
    compared = [
        baseline.compare(result, may_exit_early=exits["|" in result.command])
        for baseline, result in pairs
    ]
    # The next step may import a name. One that no other edit uses is more likely a slip.
    if any(undefined[name] > 1 or name in sys.stdlib_module_names for name in edit.shape.undefined):
        for each in compared:
            each.broken, each.raised = [], False
    return compared


def _adds_an_exit(change: Change, piped: bool) -> bool:
    """One that could pass for success, as any does behind a pipe."""
    before, after = (
        len(_EXITS.findall(text)) - (0 if piped else len(_EXITS_FAILING.findall(text)))
        for text in (change.before or b"", change.after or b"")
    )
    return after > before


def _scripts_of(checks: Sequence[str], step: StepContext) -> set[str]:
    """The changed files that a check names, unless most edits change one, as they would the bug."""
    words = {word.removeprefix("./") for check in checks for word in re.findall(r"[\w./-]+", check)}
    changers = Counter(change.path for c in step.contenders for change in step.edits[c].source)
    return {
        path
        for path, count in changers.items()
        if not words.isdisjoint((path, names.relative(path, step.trigger.roots)))
        and (names.is_throwaway_script(path) or 2 * count <= len(step.contenders))
    }


def _writes(change: Change) -> Iterator[str]:
    folder, name = posixpath.split(change.path)
    path, folder = shlex.quote(change.path), shlex.quote(folder or ".")
    # Python trusts bytecode whose source has the same size and second.
    stale = f"{folder}/__pycache__/{shlex.quote(posixpath.splitext(name)[0])}.*.pyc"
    if change.after is None:
        yield f"rm -rf -- {path} {stale}"
    elif not isinstance(change.after, Description):
        runs = change.before is None and change.after.startswith(b"#!")
        opening = f"mkdir -p -- {folder}; rm -f -- {stale}; : > {path}; "
        opening += f"chmod +x -- {path}; " * runs
        for start in range(0, len(change.after) or 1, _BYTES_A_COMMAND):
            part = base64.b64encode(change.after[start : start + _BYTES_A_COMMAND]).decode()
            yield f"{'' if start else opening}printf %s '{part}' | base64 -d >> {path}"

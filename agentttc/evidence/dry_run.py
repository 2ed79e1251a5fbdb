"""Dry runs: try each finalist in a throw-away copy, and reject those that visibly go wrong."""

import asyncio

from agentttc.errors import CapabilityError
from agentttc.evidence import code
from agentttc.evidence.base import StepContext
from agentttc.evidence.effects import EffectReader
from agentttc.evidence.sandbox import Change, Trial
from agentttc.findings import DryRun
from agentttc.pool import Candidate

_OUTPUT_LOGGED = 400
_PATHS_LOGGED = 20


async def gather(case: StepContext) -> str:
    by_script: dict[tuple[str, ...], list[Candidate]] = {}
    for candidate in case.finalists:
        if script := case.script_of(candidate):
            by_script.setdefault(script, []).append(candidate)
    if not by_script:
        raise CapabilityError("only shell commands can be tried, and these edits call other tools")
    trials = await case.try_each(list(by_script))
    if not any(trials):
        raise CapabilityError("no dry run ended in time; raise ttc.evidence.deadline")
    reader = EffectReader()
    for equals, trial in zip(by_script.values(), trials, strict=True):
        if trial:  # Parsing large files would hold up every other agent's step.
            await asyncio.to_thread(_annotate, equals, trial, case, reader)
    rejected = sum(bool(candidate.findings.objection) for candidate in case.finalists)
    note = f"{len(case.finalists)} finalists, {len(by_script)} distinct, {rejected} rejected"
    return note + (f", {trials.count(None)} not finished" if None in trials else "")


def _annotate(
    equals: list[Candidate], trial: Trial, case: StepContext, reader: EffectReader
) -> None:
    changes = _project_changes(equals[0], trial, case)
    run = DryRun(exit_code=0, seconds=trial.seconds)
    run.changed = [change.path for change in changes[:_PATHS_LOGGED]]
    breakage = next(filter(None, (_breakage(change, reader) for change in changes)), "")
    run.sound = bool(changes) and not breakage
    if failure := next((result for result in trial.results if result.exit_code != 0), None):
        run.exit_code, run.output = failure.exit_code, failure.output[-_OUTPUT_LOGGED:]
        timed_out = failure.exit_code is None
        run.objection = "timed out" if timed_out else f"failed with exit code {failure.exit_code}"
    elif not run.sound:
        run.objection = breakage or "changes no file of the project"
    effect = None if run.objection else reader.observed(changes)
    for candidate in equals:
        candidate.findings.dry_run, candidate.findings.effect = run, effect


def _project_changes(candidate: Candidate, trial: Trial, case: StepContext) -> list[Change]:
    named = case.trigger.assess(candidate.actions, case.history).paths
    changes = [c for c in trial.changes if case.trigger.owns(c.path, c.before is not None, named)]
    if changes:
        return changes
    for_later = any(case.trigger.effects_of(action).planned for action in candidate.actions)
    # A fix that is saved as a script, to be run by the next step, has only that script to show.
    return trial.changes if for_later else []


def _breakage(change: Change, reader: EffectReader) -> str:
    path, before, after = change
    if after is None:
        return ""
    if path.endswith(".py"):
        flaw = code.python_flaw(after.decode(errors="replace"))
        if not flaw or not (before or code.must_compile(path)):
            return ""
        was_broken = before and code.python_flaw(before.decode(errors="replace"))
        return "" if was_broken else f"breaks {path}: {code.say(flaw)}"
    # Nothing shows that a new file is meant to be strict JSON, say.
    if before is None or reader.read(path, before).error:
        return ""
    error = reader.read(path, after).error
    return error and f"breaks {path}: {error}"

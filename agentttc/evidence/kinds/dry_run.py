"""Dry runs: try each finalist in a throw-away copy, to see what it really changes."""

import asyncio
from typing import ClassVar, Literal

from pydantic import PositiveFloat

from agentttc.errors import CapabilityError
from agentttc.evidence.base import Evidence, Stage
from agentttc.evidence.context import StepContext
from agentttc.evidence.edit import Edit
from agentttc.evidence.foresight import as_script
from agentttc.evidence.sandbox import Change, Trial
from agentttc.findings import DryRun
from agentttc.pool import Candidate

_OUTPUT_LOGGED = 400
_PATHS_LOGGED = 20


class DryRuns(Evidence):
    name: Literal["dry_run"] = "dry_run"
    timeout: PositiveFloat = 10.0
    """Seconds for one command. What it has changed by then counts, so slow tests are cut short."""

    stage: ClassVar = Stage.TRY
    needs_sandbox: ClassVar = True
    on_by_default: ClassVar = True
    after_each_wave: ClassVar = True

    async def gather(self, step: StepContext) -> str:
        by_script: dict[tuple[str, ...], list[Candidate]] = {}
        for candidate in step.finalists:
            if script := as_script(candidate.actions, step.trigger):
                by_script.setdefault(script, []).append(candidate)
        if not by_script:
            raise CapabilityError("these edits call tools that we do not know how to run")
        trials = await step.try_each(list(by_script), self.timeout)
        if not any(trials):
            raise CapabilityError("no dry run ended in time; raise ttc.evidence.deadline")
        for equals, trial in zip(by_script.values(), trials, strict=True):
            if trial:  # Parsing large files would hold up every other agent's step.
                await asyncio.to_thread(_note, equals, trial, step)
        rejected = len(step.finalists) - len(step.contenders)
        note = f"{len(step.finalists)} finalists, {len(by_script)} distinct, {rejected} rejected"
        return note + (f", {trials.count(None)} not finished" if None in trials else "")


def _note(equals: list[Candidate], trial: Trial, step: StepContext) -> None:
    """Only the files count. What follows an edit may fail just because the edit is right."""
    run = DryRun(exit_code=0, seconds=trial.seconds)
    if failure := next((result for result in trial.results if result.exit_code != 0), None):
        run.exit_code, run.output = failure.exit_code, failure.output[-_OUTPUT_LOGGED:]
    changes, saved = _project_changes(equals[0], trial, step), False
    if not changes and any(step.trigger.effects_of(a).planned for a in equals[0].actions):
        # A fix that is saved as a script, for the next step to run, has changed nothing yet.
        saved = bool(trial.changes)
    run.changed = [change.path for change in changes[:_PATHS_LOGGED]]
    edit = Edit.of(changes, step.trigger.roots) if changes else None
    if edit:
        run.objection, run.sound = edit.shape.broken, not edit.shape.broken
    elif not (saved or any(result.exit_code is None for result in trial.results)):
        failed = f"failed with exit code {run.exit_code} and " * bool(failure)
        run.objection = f"{failed}changes no file of the project"
    for candidate in equals:
        candidate.findings.dry_run = run
        if edit and run.sound:
            step.edits[candidate], candidate.findings.effect = edit, edit.effect(observed=True)


def _project_changes(candidate: Candidate, trial: Trial, step: StepContext) -> list[Change]:
    named = step.trigger.assess(candidate.actions, step.history).paths
    return [c for c in trial.changes if step.trigger.owns(c.path, c.before is not None, named)]

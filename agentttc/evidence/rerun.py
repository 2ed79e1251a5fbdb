"""Re-run: after each distinct effect, run again the checks that failed for the agent itself."""

import posixpath
import re

from agentttc.actions import Action
from agentttc.errors import CapabilityError
from agentttc.evidence.base import StepContext
from agentttc.evidence.effects import with_effects
from agentttc.evidence.sandbox import Result, Trial
from agentttc.trigger import names

_MAX_CHECKS = 3
_NOT_RUNNABLE = (126, 127)
_RUNS_CODE = re.compile(
    r"(?:python|pypy|node|ruby|php|lua|bash|sh)[\d.]*|py\.?test|nosetests|tox|nox|django-admin"
    r"|make|ctest|cargo|go|npm|npx|yarn|pnpm|jest|vitest|mocha|mvnw?|gradlew?|java|dotnet|bundle"
    r"|rake|rspec|phpunit|.*\.(?:py|sh)|.*tests?"
)
_INSTALLS = frozenset({"pip", "pip3", "conda", "apt", "apt-get"})
# Agents pipe a test's output to `tail`, which hides its exit code.
_SAYS_FAILED = re.compile(
    r"^(?:Traceback \(most recent call last\):|FAILED |--- FAIL|=+ .*\d+ (?:failed|errors?)\b"
    r"|\d+ failed\b|AssertionError\b)",
    re.MULTILINE,
)


async def gather(case: StepContext) -> str:
    if not (checks := failed_checks(case)):
        return "the agent has run no check that failed"
    case.checks = checks
    scripts: dict[str, tuple[str, ...]] = {}
    finalists = with_effects(case)
    for candidate, effect in finalists:
        if script := case.script_of(candidate):
            scripts.setdefault(effect.id, script)
    if not scripts:
        return "no shell edit was left to try"
    trials = await case.try_each([(*script, *checks) for script in scripts.values()])
    if not any(trials):
        raise CapabilityError("no re-run ended in time; raise ttc.evidence.deadline")
    passed = {
        effect: _outcomes(trial, checks, case)
        for effect, trial in zip(scripts, trials, strict=True)
        if trial
    }
    for candidate, effect in finalists:
        candidate.findings.checks = passed.get(effect.id)
    return f"{sum(map(all, passed.values()))} of {len(passed)} effects pass every check"


def failed_checks(case: StepContext) -> list[str]:
    """The latest few tests and reproductions whose last run failed, oldest first."""
    seen: set[str] = set()
    checks: list[str] = []
    for result in map(Result._make, reversed(list(case.workspace.results()))):
        if result.command not in seen and has_failed(result) and _is_check(result, case):
            checks.insert(0, result.command)
            if len(checks) == _MAX_CHECKS:
                break
        seen.add(result.command)
    return checks


def has_failed(result: Result) -> bool:
    return result.exit_code != 0 or bool(_SAYS_FAILED.search(result.output))


def _is_check(result: Result, case: StepContext) -> bool:
    """It runs the project's code, and neither edits nor restores it."""
    action = Action("bash", {"command": result.command})
    effects = case.trigger.effects_of(action)
    return (
        result.exit_code not in (None, *_NOT_RUNNABLE)
        and any(map(_RUNS_CODE.fullmatch, effects.programs - {"test"}))
        and _INSTALLS.isdisjoint(effects.programs)
        and not any(write.kind == "restore" for write in effects.writes)
        and not case.trigger.assess([action], case.history).paths
    )


def _outcomes(trial: Trial, checks: list[str], case: StepContext) -> list[bool]:
    """An edit does not pass a check by rewriting the check's script."""
    rewritten = [
        posixpath.basename(change.path)
        for change in trial.changes
        if change.before not in (None, change.after)
        and (names.is_throwaway_script(change.path) or names.is_test(change.path))
    ]
    return [
        not has_failed(result) and not _names_any(result.command, rewritten, case)
        for result in trial.results[-len(checks) :]
    ]


def _names_any(command: str, files: list[str], case: StepContext) -> bool:
    own = case.trigger.effects_of(Action("bash", {"command": command})).contents
    written_anew = {posixpath.basename(path) for path in own}
    return any(name in command and name not in written_anew for name in files)

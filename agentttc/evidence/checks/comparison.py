"""What an edit did to one check: the tests that it mended and broke, and the output it changed."""

import hashlib
from collections.abc import Sequence

from agentttc.evidence.checks.noise import NoiseFilter
from agentttc.evidence.checks.outcome import Outcome, outcome_of
from agentttc.evidence.sandbox import Result
from agentttc.findings import CheckResult

WHOLE_CHECK = ""

_COMMAND_LOGGED = 200
_OUTPUT_LOGGED = 400
_TESTS_LOGGED = 50


class Baseline:
    """A check's runs on the untouched tree."""

    def __init__(self, runs: Sequence[Result]) -> None:
        first, last = runs[0], runs[-1]
        self._outcome = outcome_of(first)
        self._filter = NoiseFilter(first.output, last.output)
        self._output = self._filter(first.output)
        # A check that cannot run, or that fails by chance, says nothing about an edit.
        self.usable = first.ran and outcome_of(last) == self._outcome

    def compare(self, result: Result, may_exit_early: bool = False) -> CheckResult:
        before, after = self._outcome, outcome_of(result)
        if may_exit_early and not (before.passes or after.counts):
            after = after._replace(passes=False)
        mended, broken = _differences(before, after)
        output = self._filter(result.output)
        changed = self._filter.usable and output != self._output
        return CheckResult(
            command=result.command[-_COMMAND_LOGGED:],
            passes=after.passes and not broken,
            mended=sorted(mended)[:_TESTS_LOGGED],
            broken=sorted(broken)[:_TESTS_LOGGED],
            raised=bool(broken) and result.exit_code is not None and not _tests(before, after),
            changed_output=_digest(output) if changed else "",
            output=result.output[-_OUTPUT_LOGGED:] if changed or broken else "",
        )


def _tests(before: Outcome, after: Outcome) -> bool:
    return bool(before.counts or after.asserted)


def _differences(before: Outcome, after: Outcome) -> tuple[set[str], set[str]]:
    """The tests that were mended, and those that were broken."""
    if not before.counts:
        # Some runners name their failures, and count nothing.
        if before.failures and after.failures and not after.counts:
            return {*before.failures - after.failures}, {*after.failures - before.failures}
        changed = {WHOLE_CHECK} if before.passes != after.passes else set()
        return (changed, set()) if after.passes else (set(), changed)
    passed, failed = before.counts
    if not passed and after.passes and not after.counts:  # Some runners count only failures.
        return {WHOLE_CHECK}, set()
    now_passed, now_failed = after.counts or (0, 0)
    if now_passed + now_failed < passed + failed and now_passed <= passed:
        # Tests were skipped or not collected, or the run ended early.
        return set(), {WHOLE_CHECK} if now_passed < passed or not now_failed else set()
    if len(before.failures) == failed and len(after.failures) == now_failed:
        mended, broken = {*before.failures - after.failures}, {*after.failures - before.failures}
    else:  # Only the end of the output was kept, so the tests are counted and not named.
        mended = {f"#{number}" for number in range(min(failed, now_passed - passed))}
        broken = {f"#{number}" for number in range(passed - now_passed)}
    # A run that now gets further meets tests that did not run before.
    return mended, set() if now_passed + now_failed > passed + failed and mended else broken


def _digest(text: str) -> str:
    return hashlib.blake2b(text.encode(errors="replace"), digest_size=6).hexdigest()

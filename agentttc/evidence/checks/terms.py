"""From the results of checks to terms. Each gives a value from 0 to 1 for each finalist."""

from collections import Counter
from collections.abc import Callable, Sequence

from agentttc.findings import CheckResult
from agentttc.pool import Candidate

# For each finalist, its result in each check. None if it was not tried in time.
Results = Sequence[Sequence[CheckResult] | None]

# An edit that was not tried stands between one that breaks nothing and one that breaks a test.
_NOT_TRIED = 0.5


def results_of(finalists: Sequence[Candidate], kind: str) -> Results:
    """Empty if the kind had nothing to run."""
    results = [finalist.findings.results.get(kind) for finalist in finalists]
    return results if any(results) else []


def mended(results: Results) -> list[float]:
    """How many failing tests now pass, as a share of the most that any finalist mends."""
    counts = [sum(len(result.mended) for result in each or ()) for each in results]
    return [count / (max(counts) or 1) for count in counts]


def broken(results: Results, excusable: Callable[[CheckResult], bool]) -> list[float]:
    """Whether a test that passed now fails. One that most finalists break may be excused."""
    tried = [each for each in results if each is not None]
    breakers = Counter(
        (check, test) for each in tried for check, r in enumerate(each) for test in r.broken
    )

    def breaks(check: int, result: CheckResult) -> bool:
        return any(
            not excusable(result) or 2 * breakers[check, test] <= len(tried)
            for test in result.broken
        )

    return [
        _NOT_TRIED if each is None else float(any(breaks(*pair) for pair in enumerate(each)))
        for each in results
    ]


def agreement(results: Results) -> list[float]:
    """The share of finalists that change a check's output in the same way, over the checks."""
    columns = []
    for check in zip(*(each for each in results if each is not None), strict=True):
        anyone_passes = any(result.passes for result in check)
        outputs = [_vote(result, anyone_passes) for result in check]
        if counts := Counter(filter(None, outputs)):
            columns.append([counts[output] / len(results) for output in outputs])
    shares = iter([sum(row) / len(row) for row in zip(*columns, strict=True)])
    return [0.0 if each is None else next(shares, 0.0) for each in results]


def _vote(result: CheckResult, anyone_passes: bool) -> str:
    """To fail alike is no merit where another passes, unless the fix is to raise an error."""
    counts = result.passes or result.raised or not anyone_passes
    return result.changed_output if counts else ""

"""Reads a check's output as the test runners of the common languages write it.

Agents pipe tests through `tail`, which hides the exit code, so the text counts too.
"""

import re
from collections import Counter
from typing import NamedTuple

from agentttc.evidence.sandbox import Result

COLOUR = re.compile(r"\x1b\[[\d;]*m")

# A runner's last words, which count its tests.
_SUMMARY = re.compile(
    r"^(?:=* ?(?:\d+ \w+, )*\d+ \w+ in [\d.]+ ?s.*|=* ?no tests ran.*"  # pytest
    r"|=* ?tests finished: .*"  # SymPy
    r"|test result: .*"  # Cargo
    r"| *Tests:? +(?:run: )?\d.*|(?:\[\w+\] )?Tests run: \d+[^-\n]*"  # Jest, Vitest, PHPUnit, Maven
    r"|[#\u2139] (?:pass|fail|skipped) \d+"  # Node
    r"| *\d+ (?:passing|failing|pending)\b.*"  # Mocha
    r"|\d+ (?:examples?|runs|tests), \d+ .*|OK \(\d+ tests?.*"  # RSpec, Minitest, PHPUnit
    r"|Ran \d+ tests? in .*|(?:OK|FAILED) \([a-z ]+=\d.*"  # unittest
    r"|(?:Passed|Failed)! +- .*)$",  # .NET
    re.MULTILINE,
)
_COUNT_FIRST = re.compile(r"(?<![\d.])(\d+) ([a-z]+)")
_COUNT_LAST = re.compile(r"(?<!expected )\b([a-z]+)(?:=|: +| )(\d+)(?!\.?\d)")
_MEANING = {
    **dict.fromkeys(("pass", "passed", "passing"), "passed"),
    **dict.fromkeys(("fail", "failed", "failing", "failure", "failures"), "failed"),
    **dict.fromkeys(("error", "errors", "exceptions"), "failed"),
    **dict.fromkeys(("skipped", "skips", "pending"), "skipped"),
    **dict.fromkeys(("ran", "run", "runs", "test", "tests", "example", "examples"), "all"),
}
_FAILED_TEST = re.compile(
    r"^(?:(?:FAILED|ERROR) ([^\s(]\S*)|(?:FAIL|ERROR): (\w+ \(\S+\))|\s*--- FAIL: (\S+)"
    r"|test (\S+) \.\.\. FAILED|\s*not ok \d+ - (.+)|rspec (\S+)|_+ (\S+\.py:\w+) _+$)",
    re.MULTILINE,
)
_SAYS_FAILED = re.compile(
    r"^(?:Traceback \(most recent call last\):|FAIL(?:ED|URES)?\b|not ok\b|panic: |Result: FAIL"
    r"|[\w.]*AssertionError\b|# Looks like you failed|error(?:\[E\d+\])?: could not compile"
    r"|(?:\[\w+\] )?BUILD FAIL|npm (?:ERR!|error) |make(?:\[\d+\])?: \*\*\* |Node\.js v\d"
    r"|thread '.*' .*panicked at|Exception in thread |(?:PHP )?Fatal error: "
    r"|\d+ (?:failed|errors?)\b|The following tests FAILED|ImportError while )",
    re.MULTILINE,
)
_ASSERTS = re.compile(r"assert|^FAIL|^not ok", re.IGNORECASE | re.MULTILINE)
# Runners that end well when there was nothing to run, and count nothing.
_RAN_NOTHING = re.compile(r"\[no tests to run\]|^1\.\.0\b|^No tests (?:found|executed)", re.M)


class Outcome(NamedTuple):
    passes: bool
    # How many tests passed and failed, if a runner said.
    counts: tuple[int, int] | None
    # The tests that failed, as far as the output names them.
    failures: frozenset[str]
    # Whether a failure is a test's or an assertion's, and not just any error.
    asserted: bool


def outcome_of(result: Result) -> Outcome:
    output = COLOUR.sub("", result.output).replace("\r\n", "\n")
    counts = _counts(output)
    failures = frozenset("".join(groups) for groups in _FAILED_TEST.findall(output))
    if counts:  # Passing tests may well print tracebacks, so the runner has the last word.
        fine = counts[0] > 0 and not counts[1]
    else:
        fine = not (failures or _SAYS_FAILED.search(output) or _RAN_NOTHING.search(output))
    asserted = bool(counts or failures or _ASSERTS.search(output))
    return Outcome(fine and result.exit_code == 0, counts, failures, asserted)


def _counts(output: str) -> tuple[int, int] | None:
    if not (lines := _SUMMARY.findall(output)):
        return None
    counts = Counter[str]()
    for line in map(str.lower, lines):
        if re.match(r"ran |[#\u2139]|.*[a-z](?:=\d|: +\d+,)", line):
            pairs = _COUNT_LAST.findall(line)
        else:
            pairs = [(word, number) for number, word in _COUNT_FIRST.findall(line)]
        for word, number in pairs:
            counts[_MEANING.get(word, "")] += int(number)
    passed = counts["passed"] or max(0, counts["all"] - counts["failed"] - counts["skipped"])
    return passed, counts["failed"]

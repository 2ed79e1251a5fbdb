"""The endings that test runners print, read as if a pipe had hidden the exit code."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentttc import Result
from agentttc.evidence.checks.comparison import Baseline
from agentttc.evidence.checks.outcome import outcome_of


@pytest.mark.parametrize(
    ("output", "passes", "counts"),
    [
        ("3 passed, 1 warning in 0.02s", True, (3, 0)),
        ("===== 1 failed, 2 passed in 61.00s (0:01:01) =====", False, (2, 1)),
        ("\x1b[31m1 error\x1b[0m in 0.10s\r\n", False, (0, 1)),
        ("3 skipped in 0.01s", False, (0, 0)),
        ("no tests ran in 0.01s", False, (0, 0)),
        ("Traceback (most recent call last):\nRan 4 tests in 0.1s\n\nOK (skipped=1)", True, (3, 0)),
        ("Ran 9 tests in 1s\n\nFAILED (failures=1, errors=2, expected failures=1)", False, (6, 3)),
        ("Ran 0 tests in 0.000s\n\nOK", False, (0, 0)),
        ("== tests finished: 7 passed, 1 exceptions, in 0.5 seconds ==", False, (7, 1)),
        ("test result: FAILED. 0 passed; 1 failed; 0 ignored; 0 measured", False, (0, 1)),
        ("test result: ok. 2 passed; 0 failed\ntest result: ok. 0 passed; 0 failed", True, (2, 0)),
        ("# tests 3\n# pass 2\n# fail 1", False, (2, 1)),
        ("# fail 1", False, (0, 1)),
        ("\u2139 pass 2\n\u2139 fail 0", True, (2, 0)),
        ("Tests:       1 failed, 4 passed, 5 total", False, (4, 1)),
        ("      Tests  1 failed | 2 passed (3)", False, (2, 1)),
        ("  5 passing (12ms)\n  2 failing", False, (5, 2)),
        ("6 examples, 1 failure, 1 pending", False, (4, 1)),
        ("3 runs, 9 assertions, 0 failures, 0 errors, 0 skips", True, (3, 0)),
        ("FAILURES!\nTests: 3, Assertions: 5, Failures: 1.", False, (2, 1)),
        ("OK (3 tests, 5 assertions)", True, (3, 0)),
        ("[ERROR] Tests run: 5, Failures: 1, Errors: 0, Skipped: 1", False, (3, 1)),
        ("Failed!  - Failed:     1, Passed:     2, Skipped:     0, Total:     3", False, (2, 1)),
        ("--- FAIL: TestAdd (0.00s)\nFAIL\tcalc\t0.002s", False, None),
        ("ok  \tcalc\t0.002s", True, None),
        ("ok  \tcalc\t0.002s [no tests to run]", False, None),
        ("not ok 1\n1..1", False, None),
        ("50% tests passed, 1 tests failed out of 2\nThe following tests FAILED:", False, None),
        ("make: *** [Makefile:2: test] Error 1", False, None),
        ("Traceback (most recent call last):\nValueError", False, None),
        ("The result is 3, with 0 errors", True, None),
    ],
)
def test_an_ending(output, passes, counts):
    assert outcome_of(Result("check | tail", 0, output))[:2] == (passes, counts)


@given(st.text(), st.sampled_from([0, 1]))
def test_the_same_result_is_never_a_change(output, exit_code):
    result = Result("check", exit_code, output)
    compared = Baseline([result, result]).compare(result)
    assert not (compared.mended or compared.broken or compared.changed_output)


@pytest.mark.parametrize("ending", ["OK", ""])
def test_a_runner_that_counts_only_failures_can_be_mended_but_not_by_leaving(ending):
    baseline, after = (
        Baseline([Result("check", 0, "FAILED (failures=1)")]),
        Result("check", 0, ending),
    )
    assert baseline.compare(after).mended == [""]
    assert not baseline.compare(after, may_exit_early=True).mended


def test_a_check_that_fails_by_chance_is_not_used():
    assert not Baseline([Result("check", 0, ""), Result("check", 1, "")]).usable

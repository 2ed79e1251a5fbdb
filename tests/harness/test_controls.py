import shutil

import pytest

from rig.harness import GOLD, invoke, invoke_json
from rig.simulated_run import simulate_run

BASELINE_TOKENS = 8000


def run_of(path, token_ratio, repeats=4):
    """In each task repeats 1 and 2 agree on the fix. The others are wrong, each in its own way."""

    def patch(task, repeat):
        return GOLD if repeat in (1, 2) else GOLD.replace("calc.py", f"other{repeat}.py")

    arms = {"baseline": lambda _, repeat: repeat in (1, 2), "best": lambda *_: True}
    tokens = int(token_ratio * BASELINE_TOKENS)
    return simulate_run(path, arms, 20, repeats, patch=patch, decoded_tokens=tokens)


def equal_tokens(run):
    return invoke_json("report", run)["comparisons"][0]["equal_tokens"]


@pytest.mark.parametrize(
    ("ratio", "picked", "passed"),
    [
        (2, 2 / 4, 5 / 6),  # Between two patches the vote is a tie, and the first stands.
        (3, 3 / 4, 1),  # Two groups hold both fixes, and one other opens with a fix.
        (4, 1, 1),
    ],
)
def test_the_baseline_is_given_as_many_episodes_as_the_arm_s_tokens_buy(
    tmp_path, ratio, picked, passed
):
    found = equal_tokens(run_of(tmp_path, ratio))
    assert (found["token_ratio"], found["k"], found["repeats_needed"]) == (ratio,) * 3
    for name, rate in (("pick", picked), ("pass_at_k", passed)):
        control = found[name]
        assert control["resolve_rate"] == pytest.approx(rate)
        assert control["difference"]["value"] == pytest.approx(1 - rate)
        assert (control["finding"] == "better") == (control["difference"]["low"] > 0)


def test_a_fraction_of_an_episode_is_a_mix_and_every_form_of_the_report_has_it(tmp_path):
    report = invoke_json("report", run := run_of(tmp_path, 2.5))
    found = report["comparisons"][0]["equal_tokens"]
    assert (found["k"], found["pass_at_k"]["resolve_rate"]) == pytest.approx((2.5, 11 / 12))
    assert report["arms"][0]["pass_at_k"] == pytest.approx({"2": 5 / 6, "3": 1, "4": 1})
    for text in (invoke("report", run), (run / "report.html").read_text()):
        assert "Against pick over 2.5 of its episodes" in text and "pass@4" in text
        assert "needs --repeats" not in text


@pytest.mark.parametrize("repeats", [1, 4])
def test_too_few_repeats_are_said_to_be_so(tmp_path, repeats):
    found = equal_tokens(run := run_of(tmp_path, 6.2, repeats))
    assert (found["k"], found["pick"] is None) == (repeats, repeats == 1)
    assert f"baseline needs --repeats 7; it has {repeats}." in invoke("report", run)


def test_an_arm_that_spends_no_more_has_no_control(tmp_path):
    assert equal_tokens(run_of(tmp_path, 1)) is None


def test_an_episode_that_has_not_run_gives_no_patch_and_no_conclusion(tmp_path):
    run = run_of(tmp_path, 4)
    shutil.rmtree(run / "arms/baseline/0")
    found = equal_tokens(run)
    assert (found["k"], found["pick"]["resolve_rate"]) == (4, 1)
    assert found["pick"]["finding"] == "incomplete"

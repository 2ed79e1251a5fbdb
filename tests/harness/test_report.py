import json
import re
import shutil
import subprocess

import pytest

from agentttc.errors import InputError
from agentttc.harness.store.activity import activity_of
from agentttc.log.totals import Totals
from rig.harness import invoke, invoke_json, write_lines
from rig.replayed import replay
from rig.simulated_run import simulate_run
from tests.evidence.kit import FIXED, WRONG, Folder, pick, pool_of, writes
from tests.evidence.test_checks import CONSTANT, FILES, FIX, RERUN
from tests.needs import need


def flipping(lost, gained):
    """The baseline resolves tasks 0 to 249. The other arm loses some, and gains some."""
    return {"baseline": lambda t, _: t < 250, "best": lambda t, _: lost <= t < 250 + gained}


def test_a_two_point_gain_on_500_tasks_is_called_noise(tmp_path):
    run = simulate_run(tmp_path, flipping(lost=45, gained=55), tasks=500)
    report = invoke_json("report", run)
    (found,) = report["comparisons"]
    assert (found["finding"], found["difference"]["value"]) == ("noise", 0.02)
    assert found["detectable_difference"] == pytest.approx(0.056, abs=0.0005)
    assert found["p_value"] == pytest.approx(0.342, abs=0.001)
    assert (len(found["gained"]), len(found["lost"]), report["warnings"]) == (55, 45, [])
    assert found["wall_clock_ratio"] == pytest.approx(1.5)
    assert report["arms"][1]["gpu_hours"] == pytest.approx(7500 * 4 / 3600)
    assert "+2.0 points" in (text := invoke("report", run)) and "within noise" in text


def test_a_real_difference_is_called_one_unless_the_run_is_incomplete(tmp_path):
    run = simulate_run(tmp_path, flipping(lost=5, gained=45), tasks=300)
    assert invoke_json("report", run)["comparisons"][0]["finding"] == "better"
    assert invoke_json("report", run, "--baseline", "best")["comparisons"][0]["finding"] == "worse"
    shutil.rmtree(run / "arms/baseline/0/simulated__task-7")
    report = invoke_json("report", run)
    assert report["comparisons"][0]["finding"] == "incomplete"
    assert report["arms"][0]["resolve_rate"]["value"] == 249 / 300


def test_a_clean_sweep_of_three_tasks_proves_nothing(tmp_path):
    run = simulate_run(tmp_path, {"a": lambda *_: False, "b": lambda *_: True}, tasks=3)
    (found,) = invoke_json("report", run)["comparisons"]
    assert (found["finding"], found["detectable_difference"]) == ("noise", None)


@pytest.mark.parametrize(("gained", "tasks"), [(4, 50), (4, 4), (5, 5), (5, 50)])
def test_the_interval_the_test_and_the_power_tell_one_story(tmp_path, gained, tasks):
    run = simulate_run(tmp_path, {"a": lambda *_: False, "b": lambda t, _: t < gained}, tasks)
    (found,) = invoke_json("report", run)["comparisons"]
    assert (found["finding"] == "better") == (found["difference"]["low"] > 0) == (gained >= 5)
    assert (found["detectable_difference"] is None) == (tasks < 5)


def test_more_arms_widen_the_interval_with_the_p_value(tmp_path):
    arms = flipping(lost=0, gained=0) | {"baseline": lambda t, _: t >= 5, "other": lambda *_: True}
    for found in invoke_json("report", simulate_run(tmp_path, arms, tasks=20))["comparisons"]:
        assert (
            found["finding"] == "noise" and found["p_value"] > 0.05 > 0 > found["difference"]["low"]
        )


def test_wall_clock_is_compared_over_the_tasks_that_both_arms_have(tmp_path):
    many = simulate_run(tmp_path / "many", {"a": lambda *_: True}, tasks=9)
    few = simulate_run(tmp_path / "few", {"b": lambda *_: True}, tasks=3)
    (found,) = invoke_json("report", many, few)["comparisons"]
    assert (found["wall_clock_ratio"], found["episodes_timed"]) == (pytest.approx(1), 3)


def test_a_failed_episode_does_not_enter_the_wall_clock_ratio(tmp_path):
    run = simulate_run(tmp_path, flipping(0, 0), tasks=2)
    path = run / "arms/best/0/simulated__task-0/episode.json"
    episode = json.loads(path.read_text()) | {"failure": "lost", "verdict": None}
    episode["seconds"]["whole"] = 50
    path.write_text(json.dumps(episode))
    # The finished episode has three quarters of a 30 s block, and the baseline's half of 20 s.
    assert invoke_json("report", run)["comparisons"][0]["wall_clock_ratio"] == pytest.approx(2.25)


@pytest.mark.parametrize(
    ("activity", "warning"),
    [
        ({"cut_short": 2}, "best: 4 of 10 pools were cut short"),
        ({"fallen_back": 1}, "best: 2 of 10 fan-outs fell back"),
        ({"window_lengths": [2, 3, 4]}, "best: The median scoring window was 3 tokens"),
        ({"fan_outs": 0}, "best: No step fanned out"),
        ({"unparsable_drafts": 20}, "best: 40 of 80 drafts did not parse"),
    ],
)
def test_selection_that_did_not_do_its_job_is_flagged(tmp_path, activity, warning):
    run = simulate_run(tmp_path, flipping(0, 0), tasks=2, **activity)
    (found,) = invoke_json("report", run)["warnings"]
    assert found.startswith(warning)


def test_an_arm_that_ran_without_its_evidence_is_flagged(tmp_path):
    totals, commands = Totals(), [writes(FIXED), writes(WRONG)]
    totals.add(pick(commands, ["dry_run", "consensus"]))
    totals.add(replay(pool_of(*commands), evidence=["dry_run", "consensus"]).record)
    run = simulate_run(tmp_path, flipping(0, 0), tasks=3, evidence=activity_of(totals).evidence)
    (found,) = invoke_json("report", run)["warnings"]
    assert found.startswith("best: The evidence dry_run was unavailable in 3 of the 6 fan-outs")
    assert "no copy of the agent's environment" in found
    assert re.search(r"dry_run +- +3 of 6 *\n +effects +- +6 of 6", invoke("report", run))


def test_evidence_counts_only_where_it_had_something_to_run(tmp_path):
    totals, sandbox = Totals(), Folder(tmp_path / "project", FILES)
    for checks in ([], ["python repro.py"]):
        totals.add(pick([FIX, CONSTANT], RERUN, sandbox, sandbox.ran(*checks)))
    run = simulate_run(tmp_path, flipping(0, 0), tasks=1, evidence=activity_of(totals).evidence)
    text = invoke("report", run)
    assert re.search(r"dry_run +- +2 of 2", text) and re.search(r"rerun +- +1 of 2", text)
    assert "warning" not in text


def test_a_folder_of_mini_s_own_model_class_gives_times_and_tokens(tmp_path):
    usage = {"usage": {"prompt_tokens": 100, "completion_tokens": 10}}
    messages = [
        {"role": "assistant", "extra": {"timestamp": 0, "response": usage}},
        {"role": "tool", "extra": {"timestamp": 2, "returncode": 0}},
        {"role": "user", "extra": {"response": usage}},
        {"role": "assistant", "extra": {"timestamp": 9, "response": usage}},
    ]
    write_lines(tmp_path / "preds.json", [{name: {"model_patch": ""} for name in "abc"}])
    for name in "ab":
        write_lines(tmp_path / name / f"{name}.traj.json", [{"info": {}, "messages": messages}])
    write_lines(tmp_path / "c/c.traj.json", ["torn"])
    (arm,) = invoke_json("report", tmp_path, "--gpus", 400)["arms"]
    assert arm["episode_seconds"] == {"whole": 9, "model": 7, "fan_out": 0, "tools": 2}
    assert (arm["wall_clock_seconds"], arm["gpu_hours"], arm["counts"]["total"]) == (9, 1, 3)
    assert (arm["activity"]["decoded_tokens"], arm["activity"]["unparsable_drafts"]) == (60, 2)


def test_a_page_replaces_only_a_page(tmp_path):
    run = simulate_run(tmp_path, flipping(0, 0), tasks=2)
    (run / "notes.txt").write_text("mine")
    (run / "link.html").symlink_to("run.json")
    for name in ("run.json", "grades.json", "notes.txt", "link.html", "arms"):
        with pytest.raises(InputError, match="is not a page, so it is left alone"):
            invoke("report", run, "--html", run / name)
    for name in ("a.html", "a.html", "page", "page"):
        invoke("report", run, "--html", run / name)
        assert (run / name).stat().st_mode & 0o777 == 0o600


def test_a_folder_that_cannot_be_read_says_why(tmp_path):
    with pytest.raises(InputError, match="holds nothing to report"):
        invoke("report", tmp_path)
    write_lines(tmp_path / "run.json", [{"format": 2}])
    with pytest.raises(InputError, match="from a newer release"):
        invoke("report", tmp_path)


def test_the_page_stands_alone_in_chromium_and_keeps_text_as_text(tmp_path):
    need(shutil.which("chromium"), "needs Chromium")
    run = simulate_run(tmp_path / "run", flipping(lost=3, gained=0), tasks=20)
    plan = json.loads((run / "run.json").read_text())
    write_lines(run / "run.json", [plan | {"dataset": "<img src=x>"}])
    invoke("report", run)
    flags = ["--headless", "--no-sandbox", "--disable-background-networking", "--dump-dom"]
    command = ["chromium", *flags, f"--user-data-dir={tmp_path}", (run / "report.html").as_uri()]
    page = subprocess.run(command, capture_output=True, text=True, check=True, timeout=90).stdout
    assert "best against baseline: -15.0 points" in page and page.count("<figure>") == 4
    assert "&lt;img src=x&gt;" in page
    assert not re.search(r"<(img|script|link)|url\(|https?:", page)

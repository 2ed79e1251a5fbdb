"""Files that an earlier commit wrote still open. Never regenerate or edit them.

c48bd0f/run is one toy task under a scripted model, at n = 3. In both fan-outs the draft is wrong,
candidate 1 is the fix, and candidate 2 changes nothing. The probes have random weights.
One temporary path was taken out of the trajectory.
"""

import shutil
from pathlib import Path

import pytest
import torch

from agentttc import TTCConfig, read_log
from agentttc.probes.files import load_probe
from agentttc.probes.modules import DecodeStep
from rig.harness import invoke, invoke_json

WRITTEN = Path(__file__).parent / "c48bd0f"


@pytest.fixture
def run(tmp_path):
    return shutil.copytree(WRITTEN / "run", tmp_path / "run")


def log_of(run, arm):
    return run / "arms" / arm / "0" / "toy__calc-0" / "selections.jsonl"


def test_a_run_is_reported_with_its_verdicts_and_counters(run):
    arms = {arm["name"]: arm for arm in invoke_json("report", run)["arms"]}
    resolved = {name: arm["counts"]["resolved"] for name, arm in arms.items()}
    assert resolved == {"baseline": 0, "best": 1, "consilience": 0}
    activity = arms["best"]["activity"]
    assert (activity["steps"], activity["fan_outs"], activity["drafts_replaced"]) == (3, 1, 1)
    assert activity["evidence"]["dry_run"]["asked"] == 1
    assert "consilience" in invoke("report", run)
    assert "best" in (run / "report.html").read_text()


def test_a_run_is_viewed(run):
    summary = invoke_json("view", run)
    assert (summary["episodes"], summary["steps"], summary["fan_outs"]) == (3, 9, 2)
    assert Path(summary["page"]).stat().st_size


def test_a_step_with_evidence_is_viewed_with_its_findings(run):
    (record,) = (record for record in read_log(log_of(run, "best")) if record.pool)
    assert [c.fate for c in record.pool.candidates] == ["outranked", "won", "rejected"]
    shown = " ".join(invoke("view", run, "--step", record.id).split())
    assert record.pool.why in shown


@pytest.mark.parametrize("arm", ["best", "consilience"])
def test_a_log_is_rescored_to_the_winner_that_it_had(run, arm):
    result = invoke_json("rescore", log_of(run, arm))
    assert (result["replayed"], result["winner_changed"]) == (1, 0)


def test_a_log_with_evidence_is_rescored_without_it(run):
    result = invoke_json("rescore", log_of(run, "best"), "--set", "evidence=[]")
    assert list(result["new_winners"].values()) == [0]


def test_the_totals_in_a_trajectory_are_read(run):
    """As in a folder that stock mini made with our model class."""
    (arm,) = invoke_json("report", run / "arms" / "best" / "0")["arms"]
    assert (arm["activity"]["fan_outs"], arm["activity"]["drafts_replaced"]) == (1, 1)


@pytest.mark.parametrize(
    ("name", "setting", "signal"),
    [("zip-rc", "head", "expected_reward"), ("gambit", "scorer", "step_score")],
)
def test_a_probe_loads_and_gives_its_signal(name, setting, signal):
    strategy = {"name": name, setting: WRITTEN / f"{setting}.safetensors"}
    readout = TTCConfig(strategy=strategy).strategy.readout
    floats = load_probe(readout, "cpu")(DecodeStep(None, torch.ones(1, 8)))
    (value,) = readout.read(floats.double().numpy()).signals[signal]
    assert 0 < value < 1

"""Resuming an arm that an earlier commit began."""

import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml

from agentttc import ConfigError, TTCConfig
from agentttc.config import merge
from agentttc.harness.run.planning import Experiment, extended_plan
from agentttc.harness.store.folder import RunFolder


@pytest.fixture
def folder(tmp_path):
    return RunFolder(shutil.copytree(Path(__file__).parent / "c48bd0f" / "run", tmp_path / "run"))


def resume(folder, arm, settings):
    setup = SimpleNamespace(settings=lambda: folder.plan().settings)
    arms = {arm: TTCConfig(**settings, log=None)}
    plan, _ = extended_plan(folder, Experiment("toys", folder.tasks(), setup, arms, repeats=2))
    return plan.arms[arm]


def advice(folder, arm, settings):
    with pytest.raises(ConfigError, match=f"arm {arm} has changed") as refusal:
        resume(folder, arm, settings)
    return yaml.safe_load(str(refusal.value).partition("\n\n")[2])


@pytest.mark.parametrize(
    ("arm", "settings"),
    [
        ("best", {"preset": "best"}),
        ("consilience", {"preset": "consilience"}),
        ("consilience", {"n": 3, "strategy": "deepconf", "limits": {"tokens": 5}}),
        ("consilience", {"n": 3, "strategy": {"name": "consilience", "prune": {}}}),
    ],
)
def test_a_changed_arm_is_refused_with_the_settings_that_resume_it(folder, arm, settings):
    mended = merge(settings, advice(folder, arm, settings))
    assert resume(folder, arm, mended).repeats == {"toy__calc-0": 2}


def test_an_arm_from_before_evidence_is_told_to_turn_it_off(folder):
    plan = folder.plan()
    del plan.arms["consilience"].ttc["evidence"]
    folder.save_plan(plan, folder.tasks())
    needed = advice(folder, "consilience", {"n": 3})
    assert needed["evidence"]["static"] is False and "n" not in needed
    assert resume(folder, "consilience", {"n": 3} | needed).repeats == {"toy__calc-0": 2}

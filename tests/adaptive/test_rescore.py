"""What `agentttc train` learns from pools, `agentttc rescore` can try on them."""

import json

import pytest

from tests.adaptive import live
from tests.local.tiny import byte_tokenizer
from tests.view.kit import agentttc

REPLIES = {"x" * 40: False, "y" * 40: False, "z" * 40: True, "w" * 40: False}


@pytest.mark.parametrize(
    ("probe", "strategy", "setting"), [("scorer", "gambit", "scorer"), ("zip-rc", "zip-rc", "head")]
)
def test_folds_are_tried_on_unseen_tasks_and_no_file_on_its_own(
    editor, tmp_path, probe, strategy, setting
):
    pools = live.write_pools(tmp_path / "pools.jsonl", byte_tokenizer(), REPLIES, tasks="abcd")
    states, folds = ["--model", editor, "--cache", tmp_path / "states"], tmp_path / "folds"
    live.train(probe, pools, *states, "--folds", 2, "--out", folds)

    def rescore(path):
        options = ["--strategy", strategy, "--set", f"strategy.{setting}={path}", "--json"]
        return agentttc("rescore", pools, "--preset", "consilience", *options, *states)

    result = json.loads(rescore(folds).stdout)
    assert (result["tasks"], result["correct"], result["draft"]) == (4, 1, 0.25)
    assert "was trained on 2 of these tasks" in rescore(next(folds.iterdir())).error

"""`agentttc run` with a trained probe."""

import json

import pytest

from agentttc import ConfigError, read_log
from agentttc.harness.store.folder import LOG_FILE
from rig.harness import (
    FIX,
    SHORT_PROMPTS,
    SUBMIT,
    invoke,
    run_arguments,
    toy_row,
    write_lines,
)
from rig.made_up import random_probe
from rig.replies import thinking, thought, tool_call
from tests.harness.conftest import builder, toy_image  # noqa: F401


def test_a_task_runs_with_the_fold_that_has_not_seen_it(plugged, probes, toy_image, tmp_path):  # noqa: F811
    def fold(name, task):
        path = random_probe(tmp_path, "mlp", plugged.model, 576, tasks=(task,)).path
        return path.rename(folds / f"{name}.safetensors")

    def run(scorer):
        arm = tmp_path / "arm.yaml"
        arm.write_text(json.dumps({"n": 2, "strategy": {"name": "gambit", "scorer": str(scorer)}}))
        more = ["--model", plugged.model, "--arms", arm, *SHORT_PROMPTS]
        invoke(*run_arguments(plugged, dataset, tmp_path / "out", *more))

    (folds := probes / "folds").mkdir()
    seen, unseen = fold("a", "toy__calc-1"), fold("b", "other__repo-1")
    edits = [thinking(thought(number, 4), tool_call(FIX)) for number in range(2)]
    case = plugged.script(edits, thinking("Done.", tool_call(SUBMIT)))
    dataset = write_lines(tmp_path / "d.jsonl", [toy_row(1, toy_image, problem_statement=case)])

    with pytest.raises(ConfigError, match="trained on 1 of these tasks"):
        run(seen)
    run(folds)
    (log,) = (tmp_path / "out").rglob(LOG_FILE)
    assert next(read_log(log)).pool.settings["strategy"]["scorer"] == str(unseen)
    fold("b", "another__repo-1")
    with pytest.raises(ConfigError, match="another head or scorer"):
        run(folds)

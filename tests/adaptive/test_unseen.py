"""A probe is never scored on the tasks that it was trained on."""

import pytest

from agentttc import ConfigError, TTCConfig
from agentttc.train.unseen import configs_by_task
from rig.made_up import random_probe


def trained_on(folder, *tasks):
    path = random_probe(folder, "mlp", tasks=tasks).path
    return path.rename(folder / f"{tasks[0]}.safetensors")


def files_for(path, *tasks):
    configs = configs_by_task(TTCConfig(strategy={"name": "gambit", "scorer": path}), tasks)
    return [configs[task].strategy.card.path for task in tasks]


def test_a_task_that_was_trained_on_is_refused(tmp_path):
    path = trained_on(tmp_path, "a__x-1")
    assert files_for(path, "a__x-2") == [path]
    with pytest.raises(ConfigError, match=r"such as a__x-1.*--folds"):
        files_for(path, "a__x-2", "a__x-1")


def test_each_task_gets_the_fold_that_has_not_seen_its_repository(tmp_path):
    with pytest.raises(ConfigError, match="is empty"):
        files_for(tmp_path, "a__x-1")
    a, b = trained_on(tmp_path, "a__x-1"), trained_on(tmp_path, "b__y-1")
    assert files_for(tmp_path, "a__x-1", "a__x-2", "b__y-1", "c__z-1") == [b, b, a, a]

"""A recorded pool gets the signals that a live engine gave for it."""

import asyncio

import numpy as np
import pytest

from agentttc import CapabilityError, ConfigError, InputError
from agentttc.labelled.records import LabelledPool
from agentttc.log.records import WITHHELD_ID
from agentttc.strategies.gambit import Gambit
from agentttc.strategies.ziprc import ZipRC
from agentttc.train.jobs import open_source
from agentttc.train.signals import signals_of
from rig.made_up import random_probe
from tests.adaptive import live

HIDDEN_SIZE = 64


def sampled(editor, log, **strategy):
    pool = live.step(editor, None, log, strategy, n=2, seed=1, min_p=0.1, max_tokens=200)
    request, labels = {"messages": live.MESSAGES}, [None] * len(pool.candidates)
    return LabelledPool(id="1", task="a", request=request, labels=labels, edits=[], pool=pool)


def signals(editor, pools, strategy):
    async def read():
        return await signals_of(pools, strategy, await open_source(None, editor))

    return asyncio.run(read())


@pytest.mark.parametrize("kind", ["head", "mlp", "sequence"])
def test_they_are_those_of_the_live_engine(editor, tmp_path, kind):
    path = random_probe(tmp_path, kind, editor, HIDDEN_SIZE).path
    strategy = ZipRC(head=path, beta=0) if kind == "head" else Gambit(scorer=path)
    pool = sampled(editor, tmp_path / "log", **strategy.model_dump())
    (readings,) = signals(editor, [pool], strategy)
    for candidate, reading in zip(pool.pool.candidates, readings, strict=True):
        assert reading.signals.keys() == strategy.readout.signals
        assert len(reading.joints) == len(candidate.token_ids) * (kind == "head")
        for name, values in reading.signals.items():
            assert values == pytest.approx(candidate.signals[name], rel=5e-3)


def test_each_task_is_read_by_a_fold_that_has_not_seen_it_up_to_a_withheld_token(editor, tmp_path):
    pool, folds = sampled(editor, tmp_path / "log", name="consilience"), tmp_path / "folds"
    pool.pool.candidates[0].token_ids[9] = WITHHELD_ID
    saw_a = random_probe(folds, "mlp", editor, HIDDEN_SIZE, tasks=("a",)).path
    saw_b = random_probe(folds, "sequence", editor, HIDDEN_SIZE, tasks=("b",)).path

    def scores(path, *tasks):
        pools = [pool.model_copy(update={"task": task}) for task in tasks]
        readings = signals(editor, pools, Gambit(scorer=path))
        return np.array([draft.signals["step_score"] for draft, *_ in readings])

    both = scores(folds, "a", "b")
    np.testing.assert_equal(both, [*scores(saw_b, "a"), *scores(saw_a, "b")])
    assert np.isfinite(both[:, :9]).all() and np.isnan(both[:, 9:]).all()
    with pytest.raises(ConfigError, match="was trained on"):
        scores(saw_a, "a")
    with pytest.raises(CapabilityError, match="was trained for other"):
        scores(random_probe(tmp_path, "mlp", "other").path, "a")
    with pytest.raises(InputError, match="does not fit"):
        scores(random_probe(tmp_path, "mlp", editor).path, "a")

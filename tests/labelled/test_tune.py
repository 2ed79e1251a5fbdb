"""Tuning, on simulated pools: it finds a signal that is there, and none that is not."""

import json
import random
import stat

import pytest

from agentttc import load_config
from agentttc.tune.fit import DEFAULTS, Choice, Contender, WeightFitter
from rig.replayed import Trace
from tests.labelled.kit import labelled
from tests.view.kit import agentttc, save

TASKS = 30


@pytest.fixture(scope="module")
def pool():
    """The first three edits agree. Consilience likes the last best."""
    edits = ["sed -i s/a/b/ app.py"] * 3 + ["sed -i s/c/d/ lib.py"]
    return labelled([Trace.of([9 - place] * 300, edit) for place, edit in enumerate(edits)])


def pools_in(folder, pool, surest_is_right, repos):
    pools = [
        pool.model_copy(
            update={
                "id": str(task),
                "task": str(task),
                "repo": f"repo{task % repos}",
                "labels": [0, 0, 0, 1] if surest_is_right(task) else [1, 1, 1, 0],
            }
        )
        for task in range(TASKS)
    ]
    return save(folder / "pools.jsonl", *pools)


def test_a_real_signal_gives_a_preset_that_picks_better(tmp_path, pool):
    pools, out = pools_in(tmp_path, pool, lambda task: task % 10, repos=6), tmp_path / "a/own.yaml"
    result = json.loads(agentttc("tune", tmp_path, "--out", out, "--json").stdout)
    assert (result["written"], result["split_by"], result["folds"]) == (True, "repository", 5)
    assert result["correct"] == pytest.approx({"default": 0.1, "tuned": 0.9})
    assert len(result["weights"]) == 1 and "mended" in result["idle_terms"]
    assert load_config(out).evidence.weights == DEFAULTS | result["weights"]
    assert stat.S_IMODE(out.stat().st_mode) == 0o600
    replayed = json.loads(agentttc("rescore", pools, "--preset", out, "--json").stdout)
    assert replayed["correct"] == pytest.approx(0.9)


def test_what_holds_in_one_repository_alone_is_no_gain(tmp_path, pool):
    """It has most of the tasks, so a split by task would find a signal."""
    pools = pools_in(tmp_path, pool, lambda task: task < 26, repos=TASKS)
    rows = [json.loads(line) for line in pools.read_text().splitlines()]
    rows[:26] = [row | {"repo": "large"} for row in rows[:26]]
    pools.write_text("\n".join(map(json.dumps, rows)))
    result = json.loads(agentttc("tune", pools, "--out", tmp_path / "a.yaml", "--json").stdout)
    assert result["weights"] and result["gain"]["value"] < 0 and not result["written"]
    assert not (tmp_path / "a.yaml").exists()


def test_noise_writes_nothing_and_is_no_error(tmp_path, pool):
    rng = random.Random(0)
    pools = pools_in(tmp_path, pool, lambda task: rng.random() < 0.5, repos=2)
    done = agentttc("tune", pools, "--out", tmp_path / "a.yaml")
    assert "by task, since they have fewer than 3 known repositories" in done.stdout
    assert "does not beat the default" in done.stdout and not done.error
    assert not (tmp_path / "a.yaml").exists()


def simulated(seed, telling=None, tasks=100):
    """Every term is noise, but that an edit is likelier to be right with a high `telling` one."""
    rng = random.Random(seed)

    def contender():
        values = {term: rng.random() for term in DEFAULTS}
        terms = {term: DEFAULTS[term] * value for term, value in values.items()}
        return Contender(terms, rng.random() < (values[telling] ** 2 if telling else 0.4))

    return [Choice(str(task), [contender() for _ in range(6)]) for task in range(tasks)]


@pytest.mark.parametrize("seed", range(5))
def test_the_fit_raises_the_telling_term_among_many_and_changes_few(seed):
    weights = WeightFitter(simulated(seed, "agreement")).fit()
    assert weights["agreement"] >= 4 and len(weights) <= 3
    assert all(weight * DEFAULTS[term] >= 0 for term, weight in weights.items())


def test_the_fit_learns_nothing_from_unseen_tasks():
    choices, unseen = simulated(0, "agreement", tasks=200), set(map(str, range(100, 200)))
    others = choices[:100] + simulated(1, "vote", tasks=200)[100:]
    assert WeightFitter(others).fit(unseen) == WeightFitter(choices[:100]).fit() != {}


def test_bad_input_is_explained_and_costs_no_file(tmp_path, pool):
    pools, own = save(tmp_path / "pools.jsonl", pool), tmp_path / "own.yaml"
    own.write_text("n: 4\n")
    assert "left alone" in agentttc("tune", pools, "--out", own).error
    assert "must end in .yaml" in agentttc("tune", pools, "--out", pools).error
    assert own.read_text() == "n: 4\n"
    new = ["--out", tmp_path / "new.yaml"]
    assert "does not beat" in agentttc("tune", pools, *new).stdout
    assert "it is empty" in agentttc("tune", save(tmp_path / "empty.jsonl"), *new).error

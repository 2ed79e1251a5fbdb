"""What training finds in made-up hidden states, and what it says of that."""

from itertools import combinations

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from rich.progress import Progress
from scipy.stats import mannwhitneyu

from agentttc.probes.card import Card, Steps
from agentttc.probes.grid import Grid
from agentttc.train.examples import Rollouts, TrainingReply
from agentttc.train.features import Example
from agentttc.train.jobs import TrainingJob
from agentttc.train.light import Trainer, joints_of
from agentttc.train.metrics import auroc, beats_chance, calibration_error, measure, verdict
from agentttc.train.splits import folds_of, validation_tasks

SIZE, TOKENS = 16, 8


def made_up(tasks, within=0.0, difficulty=0.0, seed=0, size=SIZE):
    """Pools of 8 replies in one repository. A task's offset is thrice the noise of a token.

    `within` is what being right adds to a state, and `difficulty` what the task's ease does.
    """
    torch.manual_seed(seed)
    data, pools = [], []
    for task in range(tasks):
        ease, offset = 0.1 + 0.8 * torch.rand(()), 3 * torch.randn(size) + torch.arange(size)
        offset[4:8] += difficulty * ease
        pool = []
        for label in torch.bernoulli(ease.expand(8)).tolist():
            hidden = offset + torch.randn(TOKENS, size)
            hidden[:, :4] += within * label
            pool.append(Example([0] * TOKENS, label, True, hidden.half()))
        replies = [TrainingReply(each.ids, each.label) for each in pool]
        data.append(Rollouts(f"task {task}", "one/repo", [0], replies))
        pools.append(pool)
    return data, pools


def fitted(kind, folder, data, pools, epochs=2):
    job = TrainingJob(data, folder / "probe.safetensors", Progress(disable=True))
    return job.fit(Card(kind=kind, model="m", steps=Steps(every=2)), pools, epochs)


# With no ranking loss, the first two reach about 0.65.
@pytest.mark.parametrize(("kind", "least"), [("head", 0.85), ("mlp", 0.8), ("sequence", 0.65)])
def test_a_weak_signal_within_pools_is_found_under_large_offsets(kind, least, tmp_path):
    (card,) = fitted(kind, tmp_path, *made_up(32, within=0.5))
    assert verdict(card.metrics).startswith("Better than chance.")
    assert card.metrics["auroc_within_pool"] > least
    assert card.metrics["gain"] > 0.15
    assert len(card.tasks) == 32


@pytest.mark.parametrize("kind", ["head", "mlp"])
@pytest.mark.parametrize("difficulty", [0, 30])
def test_noise_and_the_difficulty_of_tasks_are_called_chance(kind, difficulty, tmp_path):
    (card,) = fitted(kind, tmp_path, *made_up(32, difficulty=difficulty))
    assert verdict(card.metrics).startswith("No better than chance.")
    # Over all replies, knowing the task looks like skill.
    assert kind == "head" or (card.metrics["auroc"] > 0.6) == bool(difficulty)


def test_no_task_is_scored_by_a_probe_that_learnt_from_it_or_stopped_by_it(tmp_path, monkeypatch):
    data, pools = made_up(20)
    train, scored = Trainer.mlp, []

    def watched(trainer, steps):
        def scores(pool):
            assert pool not in [*trainer.training, *trainer.validation]
            scored.append(pool)
            return probe.scores(pool)

        assert not any(pool in trainer.training for pool in trainer.validation)
        probe = train(trainer, steps)
        return probe._replace(scores=scores)

    monkeypatch.setattr(Trainer, "mlp", watched)
    fitted("mlp", tmp_path, data, pools, epochs=1)
    assert sorted(map(pools.index, scored)) == list(range(20))


def pool_of(task, labels, edits):
    replies = [TrainingReply([0], label, i < edits) for i, label in enumerate(labels)]
    return Rollouts(task, "", [0], replies)


def test_the_figures_within_pools_are_of_edits_alone_and_count_each_task_once():
    # Its lowest score goes to a reply that is no edit, which earns nothing.
    half = pool_of("a", [1, 0, 0, 0], edits=3), [0.5, 0.6, 0.4, 0.1]
    shares = pool_of("b", [0.75, 0.25], edits=2), [0.9, 0.8]
    hopeless, no_edit = ((pool_of("c", [0, 0], edits), [0.2, 0.3]) for edits in (2, 0))
    figures = measure([half, half, half, shares, hopeless, no_edit])
    assert (figures["auroc_within_pool"], figures["mixed_tasks"]) == (0.75, 2)
    assert figures["gain"] == approx((-1 / 3 + 0.25 + 0) / 3, abs=1e-4)
    assert not beats_chance(figures)
    assert verdict(measure([hopeless, no_edit])).startswith("Nothing shows")


@given(st.lists(st.tuples(st.integers(0, 5), st.booleans()), min_size=1))
def test_auroc_is_the_mann_whitney_statistic(pairs):
    scores, correct = map(np.array, zip(*[*pairs, (2, True), (3, False)], strict=True))
    u = mannwhitneyu(scores[correct], scores[~correct]).statistic
    assert auroc(scores, correct) == approx(u / (correct.sum() * (~correct).sum()))


@given(st.lists(st.tuples(st.integers(0, 5), st.sampled_from([0, 0.25, 0.5, 1]))))
def test_auroc_weighs_a_pair_by_how_far_its_labels_differ(replies):
    replies = sorted([*replies, (2, 1), (3, 0)], key=lambda reply: reply[1])
    pairs = [((np.sign(b[0] - a[0]) + 1) / 2, b[1] - a[1]) for a, b in combinations(replies, 2)]
    wins, gaps = np.array(pairs).T
    assert auroc(*np.array(replies).T) == approx(np.average(wins, weights=gaps))


def test_calibration_error():
    assert calibration_error([0.25] * 4, [True, False, False, False]) == 0
    assert calibration_error([1.0, 1.0, 0.0, 0.0], [True, False, False, False]) == 0.25


@given(st.floats(0, 1), st.integers(1, 100))
def test_the_grids_labels_keep_a_value_and_count_down_its_length(value, length):
    joints = joints_of(grid := Grid(), value, length).double().numpy()
    assert grid.expected_reward(joints) == approx(value, abs=1e-6)
    remaining = joints.reshape(-1, *grid.shape).sum(1).argmax(1)
    assert remaining.tolist() == [(left >= 32) + (left >= 64) for left in range(length)][::-1]


@given(st.lists(st.sampled_from("abcdef"), min_size=2), st.integers(2, 6), st.integers(0, 9))
def test_splits_hold_each_task_once_and_part_a_repository_only_if_they_must(repos, count, seed):
    tasks = {f"task {number}": repo for number, repo in enumerate(repos)}
    folds = folds_of(tasks, count, seed)
    assert sorted(task for fold in folds for task in fold) == sorted(tasks)
    assert len(folds) > 1 and all(folds)
    if len(set(repos)) > 1:
        assert sum(len({tasks[task] for task in fold}) for fold in folds) == len(set(repos))
    assert set() < validation_tasks(tasks, seed) < tasks.keys()

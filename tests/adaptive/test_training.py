"""`agentttc train`: its data, its figures, its files and its refusals."""

import json
import os
import pickle

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from rich.progress import Progress
from safetensors.torch import load_file, save_file
from scipy.stats import mannwhitneyu

from agentttc import InputError
from agentttc.engines.base import Readout
from agentttc.harness.store.folder import LOG_FILE, RunFolder
from agentttc.harness.store.records import ArmPlan, EpisodeRecord, PatchVerdict, RunPlan
from agentttc.probes.card import METADATA_KEY, Card, Steps, read_card
from agentttc.probes.files import load_probe
from agentttc.probes.grid import PAPER_EDGES
from agentttc.probes.modules import DecodeStep, StepMLP
from agentttc.probes.sequence import SeqScorer
from agentttc.train.examples import Rollouts, TrainingReply, read_episode, read_pools
from agentttc.train.features import Example
from agentttc.train.jobs import TrainingJob
from agentttc.train.metrics import auroc, calibration_error
from agentttc.train.splits import folds_of, repository_of
from tests.adaptive import live
from tests.local.tiny import byte_tokenizer, tiny_module


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder, tokenizer = tmp_path_factory.mktemp("model"), byte_tokenizer()
    tokenizer.add_tokens([".\n\n"])
    tiny_module(vocab_size=320).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


@pytest.fixture
def pools(tmp_path):
    tasks = ["a__x-1", "a__x-2", "b__y-1", "b__y-2", "c__z-1"]
    replies = {"right": True, "wrong": False}
    return live.write_pools(tmp_path / "pools.jsonl", byte_tokenizer(), replies, tasks)


@pytest.mark.parametrize("kind", ["head", "mlp", "sequence"])
def test_a_probe_finds_a_signal_that_is_there_and_none_that_is_not(kind, tmp_path):
    def fitted(strength):
        torch.manual_seed(1)
        examples = []
        for index in range(200):
            # Far from standardised, as real hidden states are.
            hidden, correct = torch.randn(8, 16) + torch.arange(16.0), index % 2 == 0
            hidden[:, :4] += strength * correct
            examples.append(Example(f"task {index // 20}", [0] * 8, correct, hidden))
        data = [Rollouts(e.task, [0], [TrainingReply(e.ids, e.correct)]) for e in examples]
        path = tmp_path / f"{strength}.safetensors"
        card = Card(kind=kind, model="m", steps=Steps(every=2))
        return TrainingJob(data, path, Progress(disable=True)).fit(
            card, examples, path, epochs=10 if kind != "sequence" else 2
        )

    card = fitted(strength=3)
    assert card.metrics["auroc"] > 0.9
    assert len(card.tasks) == 10
    assert fitted(strength=0).metrics["auroc"] < 0.7


@given(st.lists(st.tuples(st.integers(0, 5), st.booleans()), min_size=1))
def test_auroc_is_the_mann_whitney_statistic(pairs):
    scores, correct = map(np.array, zip(*[*pairs, (2, True), (3, False)], strict=True))
    u = mannwhitneyu(scores[correct], scores[~correct]).statistic
    assert auroc(scores, correct) == approx(u / (correct.sum() * (~correct).sum()))


def test_calibration_error():
    assert calibration_error([0.25] * 4, [True, False, False, False]) == 0
    assert calibration_error([1.0, 1.0, 0.0, 0.0], [True, False, False, False]) == 0.25


@given(st.sets(st.tuples(st.sampled_from("abcdef"), st.integers(0, 9)), min_size=1), st.data())
def test_folds_hold_each_task_once_and_split_no_repository(pairs, data):
    tasks = {f"{owner}__scikit-learn-{number}" for owner, number in pairs}
    folds = folds_of(tasks, data.draw(st.integers(1, len({owner for owner, _ in pairs}))))
    assert sorted(task for fold in folds for task in fold) == sorted(tasks)
    repositories = [set(map(repository_of, fold)) for fold in folds]
    assert all(repositories)
    assert sum(map(len, repositories)) == len(set().union(*repositories))


def test_each_fold_leaves_out_whole_repositories(model, pools, tmp_path):
    live.train("scorer", pools, "--model", model, "--out", tmp_path / "out", "--folds=3")
    seen = [set(map(repository_of, read_card(p).tasks)) for p in (tmp_path / "out").iterdir()]
    assert sorted(map(sorted, seen)) == [["a__x", "b__y"], ["a__x", "c__z"], ["b__y", "c__z"]]


def test_a_graded_run_labels_its_winners(editor, tmp_path):
    run, statuses = RunFolder(tmp_path), {"a": "resolved", "b": "unresolved", "c": "error"}
    run.save_plan(RunPlan(dataset="", settings={}, arms={"arm": ArmPlan(ttc={})}), [])
    for seed, (task, status) in enumerate(statuses.items()):
        run.save_episode("arm", EpisodeRecord(task=task, verdict=PatchVerdict(status=status)))
        log = tmp_path / "arms" / "arm" / "0" / task / LOG_FILE
        pool = live.step(editor, None, log, "consilience", seed=seed, min_p=0.1, max_tokens=200)
    ((rollouts),) = read_episode(log, task, resolved=True)
    assert rollouts.replies == [TrainingReply(pool.candidates[pool.winner].token_ids, True)]
    live.train("zip-rc", tmp_path, "--model", editor, "--out", tmp_path / "head.safetensors")
    assert read_card(tmp_path / "head.safetensors").tasks == ("a", "b")


def test_pools_read_the_same_however_they_were_saved(pools, tmp_path):
    saved = tmp_path / "saved.jsonl"
    saved.write_bytes(b"\xef\xbb\xbf" + pools.read_bytes().replace(b"\n", b"\r\n\r\n"))
    assert list(read_pools(saved)) == list(read_pools(pools))


def test_bad_input_names_its_cause_and_loses_nothing(model, pools, tmp_path):
    def refused(match, *options, data=pools, out="out.safetensors"):
        with pytest.raises(Exception, match=match) as caught:
            live.train("zip-rc", data, "--out", tmp_path / out, *options)
        assert caught.type.__module__ == "agentttc.errors"

    def edited(old, new):
        (path := tmp_path / "edited.jsonl").write_text(pools.read_text().replace(old, new))
        return path

    refused("give --url")
    refused("cannot read", data=tmp_path / "absent.jsonl")
    refused("not a run folder", data=tmp_path)
    refused(r"line 1 .*candidates\.0\.correct", data=edited("correct", "label"))
    refused("both right and wrong", data=edited("false", "true"))
    refused("has no prompt", data=edited("messages", "prompt"))
    refused("ids that the model lacks", "--model", model, data=edited("256]", "999]"))
    refused("must start at 0", "--length-edges=8,4")
    refused("no more folds", "--folds=4")
    refused("must end in .safetensors", out="head.pt")
    refused("give --model", "--full")
    before = pools.read_bytes()
    refused("exists", "--model", model, out=pools.name)
    assert pools.read_bytes() == before


def convert(checkpoint, model, *options):
    out = checkpoint.parent / "converted.safetensors"
    live.train("convert", checkpoint, "--model", model, "--out", out, *options)
    return read_card(out)


@pytest.mark.parametrize("widths", [[512], [8, 4]])
def test_a_bare_step_checkpoint_converts(model, tmp_path, widths):
    mlp, step = StepMLP(32, widths), DecodeStep(None, torch.randn(3, 32))
    torch.save(mlp.state_dict(), tmp_path / "scorer.pt")
    card = convert(tmp_path / "scorer.pt", model)
    assert card.steps.after == {257}
    torch.testing.assert_close(load_probe(Readout.of(card), "cpu")(step), mlp(step))


def test_a_gambit_checkpoint_converts_beside_its_optimiser_and_metrics(model, tmp_path):
    scorer = SeqScorer(32, width=16, inner=8, heads=2, rope_base=500)
    saved = {
        "model_state_dict": scorer.state_dict() | {"layers.0.attn.inv_freq": scorer.frequencies},
        "optimizer_state_dict": torch.optim.AdamW(scorer.parameters()).state_dict(),
        "metrics": {"auc": np.float64(0.7), "f1": np.float32(0.5)},
        "model_config": {"type": "sequence_transformer", "nhead": 2, "rope_base": 500},
    }
    torch.save(saved, tmp_path / "scorer.pt")
    loaded = load_probe(Readout.of(convert(tmp_path / "scorer.pt", model)), "cpu").scorer
    hidden = torch.randn(1, 5, 32)
    torch.testing.assert_close(loaded(hidden), scorer.eval()(hidden))


def test_a_checkpoint_that_would_run_code_is_not_unpickled(model, tmp_path):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"model_state_dict": Payload()}, tmp_path / "zipped.pt")
    (tmp_path / "plain.pt").write_bytes(pickle.dumps(Payload(), protocol=2))
    for name in ("zipped.pt", "plain.pt"):
        with pytest.raises(InputError, match="no other is unpickled"):
            convert(tmp_path / name, model)
    assert not (tmp_path / "ran").exists()


def test_a_zip_rc_model_folder_converts(model):
    with pytest.raises(InputError, match="not spare rows"):
        convert(model, model)
    card = convert(model, model, "--first-id=258")
    assert (card.reserved_ids, card.grid.length_edges) == (range(258, 314), PAPER_EDGES)


def test_a_version_1_file_opens_and_a_later_one_is_refused(tmp_path):
    card = {"version": 1, "id": "0", "kind": "mlp", "model": "m", "steps": {"every": 32}, "new": 1}
    path = tmp_path / "scorer.safetensors"
    save_file(StepMLP(4, [2]).state_dict(), path, {METADATA_KEY: json.dumps(card)})
    assert load_probe(Readout.of(read_card(path)), "cpu").hidden_size == 4
    save_file(
        load_file(path), tmp_path / "later", {METADATA_KEY: json.dumps(card | {"version": 2})}
    )
    with pytest.raises(InputError, match="upgrade agentttc"):
        read_card(tmp_path / "later")

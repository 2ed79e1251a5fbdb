"""`agentttc train`: its data, its files and its refusals."""

import json
import os
import pickle

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

from agentttc import InputError
from agentttc.engines.base import Readout
from agentttc.harness.store.folder import LOG_FILE, RunFolder
from agentttc.harness.store.records import ArmPlan, EpisodeRecord, PatchVerdict, RunPlan
from agentttc.labelled.reader import read_pools
from agentttc.labelled.records import POOLS_FILE
from agentttc.log.records import WITHHELD_ID
from agentttc.probes.card import METADATA_KEY, read_card
from agentttc.probes.files import load_probe
from agentttc.probes.grid import PAPER_EDGES
from agentttc.probes.modules import DecodeStep, StepMLP
from agentttc.probes.sequence import SeqScorer
from agentttc.train.examples import TrainingReply, read_episode, rollouts_of
from agentttc.train.splits import repository_of
from tests.adaptive import live
from tests.formats.test_earlier_files import WRITTEN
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


def test_a_pilots_folder_trains_with_shares_and_gaps_in_one_repository(model, tmp_path):
    replies = dict.fromkeys(["good", "poor", "unknown", "secret", "no edit"], False)
    plain = live.write_pools(tmp_path / "plain", byte_tokenizer(), replies, tasks="abcd")
    changes = {"repo": "one/repo", "labels": [0.75, 0.25, None, 1, 0], "edits": [0, 1, 2, 3]}
    pilot = [pool.model_copy(update=changes) for pool in read_pools(plain)]
    for pool in pilot:
        pool.pool.candidates[3].token_ids[1] = WITHHELD_ID
    kept = [(reply.label, reply.edit) for reply in next(rollouts_of(pilot)).replies]
    assert kept == [(0.75, True), (0.25, True), (0, False)]

    (tmp_path / POOLS_FILE).write_text("".join(f"{pool.model_dump_json()}\n" for pool in pilot))
    said = live.train("zip-rc", tmp_path, "--model", model, "--out", tmp_path / "out", "--folds=2")
    cards = list(map(read_card, (tmp_path / "out").iterdir()))
    assert sorted(task for card in cards for task in card.tasks) == list("abcd")
    # Every pair is in order, but four tasks prove nothing.
    assert cards[0].metrics["auroc_within_pool"] == 1
    assert "No better than chance" in said


def test_each_fold_leaves_out_whole_repositories(model, pools, tmp_path):
    live.train("scorer", pools, "--model", model, "--out", tmp_path / "out", "--folds=3")
    seen = [set(map(repository_of, read_card(p).tasks)) for p in (tmp_path / "out").iterdir()]
    assert sorted(map(sorted, seen)) == [["a/x", "b/y"], ["a/x", "c/z"], ["b/y", "c/z"]]


def test_a_graded_run_labels_its_winners(editor, tmp_path):
    run, statuses = RunFolder(tmp_path), {"a": "resolved", "b": "unresolved", "c": "error"}
    tasks = RunFolder(WRITTEN / "run").tasks()
    run.save_plan(RunPlan(dataset="", settings={}, arms={"arm": ArmPlan(ttc={})}), tasks)
    for seed, (task, status) in enumerate(statuses.items()):
        run.save_episode("arm", EpisodeRecord(task=task, verdict=PatchVerdict(status=status)))
        log = tmp_path / "arms" / "arm" / "0" / task / LOG_FILE
        pool = live.step(editor, None, log, "consilience", seed=seed, min_p=0.1, max_tokens=200)
    (rollouts,) = read_episode(log, task, "", resolved=True)
    assert rollouts.replies == [TrainingReply(pool.candidates[pool.winner].token_ids, True)]
    live.train("zip-rc", tmp_path, "--model", editor, "--out", tmp_path / "head.safetensors")
    assert read_card(tmp_path / "head.safetensors").tasks == ("a", "b")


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
    refused("not a run folder", data=model)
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

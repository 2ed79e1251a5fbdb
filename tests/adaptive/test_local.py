"""Probes on the local engine, and the strategies that they drive there."""

import asyncio

import numpy as np
import pytest
import torch
from pytest import approx
from safetensors.torch import load_file
from transformers import AutoTokenizer

from agentttc import CapabilityError, InputError
from agentttc.engines.base import Readout
from agentttc.probes import sequence
from agentttc.probes.card import read_card
from agentttc.probes.files import build, load_probe
from agentttc.probes.modules import DecodeStep, Position
from rig import agreement
from rig.made_up import random_probe
from rig.replies import fenced
from tests.adaptive import live
from tests.local.tiny import DEVICES, tiny_engine, tiny_module


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("kind", agreement.KINDS)
@torch.no_grad()
def test_signals_are_those_of_a_plain_forward_pass(kind, device, tmp_path, monkeypatch):
    monkeypatch.setattr(sequence, "MAX_STEPS", 4)  # So that the replies outgrow it.
    readout, request = agreement.readout_of(kind, tmp_path, "llama", 32), agreement.greedy(30)
    engine = tiny_engine(device=device)
    draft, *others = asyncio.run(agreement.every_way(engine, readout, request))
    for found in others:
        agreement.assert_same(found, draft, readout)

    prompt = asyncio.run(engine.open(request)).pool.ids
    logits, hidden = agreement.plain_states(tiny_module(), prompt, draft.ids)
    if (card := readout.probe) and card.kind == "sequence":
        ends = card.steps.ends(draft.ids[:-1])
        scores = build(card, load_file(card.path)).eval()(hidden[None, ends]).sigmoid()[0]
        assert len(ends) > sequence.MAX_STEPS
        assert [draft.signals["step_score"][end] for end in ends] == approx(scores, abs=1e-3)
    else:
        output = load_probe(readout, "cpu")(DecodeStep(logits, hidden)).double().numpy()
        for name, values in readout.read(output).signals.items():
            assert draft.signals[name] == approx(values, rel=1e-3, abs=1e-4)


def test_a_forgotten_trace_has_no_score_and_spoils_no_other(tmp_path, monkeypatch):
    monkeypatch.setattr(sequence, "MAX_TRACES", 2)
    probe = load_probe(Readout.of(random_probe(tmp_path, "sequence")), "cpu")
    for trace in "abc":
        probe.seat(trace, None, [])
    probe.seat("orphan", "a", list(range(9)))
    positions = [Position(trace, 0) for trace in ("a", "b", "c", "orphan")]
    scores = probe(DecodeStep(None, torch.randn(4, 32), torch.zeros(4), positions))
    assert scores[:, 0].isnan().tolist() == [True, False, False, True]


def test_a_probe_for_another_model_is_refused(tmp_path):
    for error, fields in [(CapabilityError, ["other", 32]), (InputError, ["llama", 8])]:
        readout = Readout.of(random_probe(tmp_path, "mlp", *fields))
        with pytest.raises(error, match="agentttc train scorer"):
            asyncio.run(tiny_engine().prepare(readout))


@pytest.fixture(scope="module")
def pools(editor, tmp_path_factory):
    """An edit to 1 is right, and one to 2 is wrong."""
    replies = {
        f"{(babble * 30)[:length]}\n{fenced(f'sed -i s/A/{digit}/ app.py')}": digit == 1
        for babble, length in [("xyzw", 52), ("wwzyx", 60), ("zxy", 68)]
        for digit in (1, 2)
    }
    path = tmp_path_factory.mktemp("pools") / "pools.jsonl"
    return live.write_pools(path, AutoTokenizer.from_pretrained(editor), replies)


def step(model, tmp_path, n=8, **strategy):
    sampling = {"seed": 1, "max_tokens": 200, "temperature": 1, "min_p": 0.1}
    return live.step(str(model), None, tmp_path / "log", strategy, n=n, **sampling)


def test_a_trained_head_drives_zip_rc(editor, pools, tmp_path):
    head = tmp_path / "head.safetensors"
    live.train("zip-rc", pools, "--model", editor, "--out", head)
    live.assert_steered_by_a_head(step(editor, tmp_path, name="zip-rc", head=head, interval=8))


@pytest.mark.parametrize("kind", ["mlp", "sequence"])
def test_a_trained_scorer_drives_gambit(editor, pools, tmp_path, kind):
    scorer = tmp_path / "scorer.safetensors"
    live.train("scorer", pools, "--model", editor, "--out", scorer, "--kind", kind, "--every=4")
    live.assert_held_a_tournament(step(editor, tmp_path, name="gambit", scorer=scorer, warmup=16))


def test_self_certainty_picks_the_most_certain_thought(editor, tmp_path):
    pool = step(editor, tmp_path, name="self-certainty")
    means = [np.mean(c.signals["self_certainty"][: c.reasoning_end]) for c in pool.candidates]
    assert pool.winner == np.argmax(means)


def test_online_deepconf_starts_the_rest_after_its_warm_up(editor, tmp_path):
    pool = step(editor, tmp_path, name="deepconf-online", warmup=4, keep=0.1)
    starts = [move for move in pool.moves if move.kind == "start"]
    assert [move.candidate for move in starts] == list(range(1, 8))
    assert starts[2].seconds < starts[3].seconds
    assert all(move.candidate >= 4 for move in pool.moves if move.kind == "drop")


def test_a_fine_tuned_model_keeps_its_policy_and_never_samples_its_grid(editor, pools, tmp_path):
    def finetune(name, weight):
        options = ["--rate=1e-3", "--batch=2", "--kl-weight", weight, "--out", tmp_path / name]
        live.train("zip-rc", pools, "--full", "--model", editor, *options)
        return read_card(tmp_path / name / "head.safetensors")

    card, unbound = finetune("model", 10), finetune("unbound", 0)
    assert card.reserved_ids == range(257, 257 + 56)
    assert card.metrics["kl"] < unbound.metrics["kl"] / 2

    strategy = {"name": "zip-rc", "head": card.path}
    # The caller's bias would have them sampled at once.
    sampling = {"seed": 1, "max_tokens": 200, "min_p": 0.1, "logit_bias": {260: 100}}
    pool = live.step(card.model, None, tmp_path / "log", strategy, **sampling)
    live.assert_steered_by_a_head(pool)
    assert max(id for c in pool.candidates for id in c.token_ids) < 257

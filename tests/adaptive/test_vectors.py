"""ZIP-RC, Gambit and their baselines against numbers from the authors' code and formulas."""

import numpy as np
import pytest
import torch
from pytest import approx

from agentttc.probes.card import Card, Steps
from agentttc.probes.files import build
from agentttc.probes.grid import PAPER_EDGES, Grid
from agentttc.probes.modules import Confidence, DecodeStep, ReservedGrid, SelfCertaintyProbe
from agentttc.strategies import certainty
from agentttc.strategies.deepconf_online import OnlineDeepConf
from agentttc.strategies.gambit import Gambit
from agentttc.strategies.slim import SlimSC, repetitiveness
from agentttc.strategies.tournament import Entrant, hold_round
from agentttc.strategies.utility import Utility
from agentttc.strategies.ziprc import RewardThreshold
from agentttc.train.finetune import Teacher, grid_loss
from rig.made_up import random_probe, scored
from rig.simulation import simulate
from tests.core.test_vectors import vector

META_ACTIONS = ["a0.1_b0.01", "a0.1_b0.3", "a1_b0.2", "a1_b1.0"]


def grid_of(given):
    return Grid(value_bins=len(given["values"]), length_edges=given["length_edges"])


def utility_of(given, normaliser):
    grid, finished = grid_of(given), given.get("finished", [])
    joints = np.reshape(given["joints"], (-1, grid.cells))
    secured = max(grid.expected_reward(joints[finished]), default=None)
    running = np.delete(joints, finished, axis=0)
    return Utility(grid, running, secured, normaliser, given["alpha"], given["beta"])


def test_grid_labels():
    given, expected = vector("ziprc", "grid_labels")
    remaining, values = zip(*given["remaining_and_value"], strict=True)
    cells = Grid(length_edges=PAPER_EDGES).cell(values, remaining)
    assert cells.tolist() == expected["cell"]
    ids = Card(kind="reserved", model="m", first_id=given["base_id"]).reserved_ids
    assert [ids[cell] for cell in cells] == expected["token_id"]


def test_marginals():
    given, expected = vector("ziprc", "marginals")
    grid, joints = grid_of(given), np.reshape(given["joints"], (4, -1))
    found = np.stack([grid.expected_reward(joints), grid.expected_length(joints)], 1)
    assert found == approx(np.array(expected["value_and_remaining"]))


def test_utility_charges_capped_mass_as_the_authors_code_does():
    given, expected = vector("ziprc", "utility_by_horizon")
    utilities = utility_of(given, expected["normaliser"]).of(given["active"])
    assert utilities.tolist() == approx([each["utility"] for each in expected["code"].values()])


@pytest.mark.parametrize(
    "name", [*(f"meta_action_{name}" for name in META_ACTIONS), "horizon_wins"]
)
def test_meta_actions_with_finished_candidates_as_point_masses(name):
    given, expected = vector("ziprc", name)
    ours = expected.get("own_variant_finished_as_point_mass", expected)
    choice = utility_of(given, expected["normaliser"]).best()
    assert (choice.members, choice.horizon) == (expected["active"], expected["h"])
    assert choice.utility == approx(ours["utility"])


def test_unlike_the_authors_search_ours_never_stops_with_no_answer():
    given, expected = vector("ziprc", "stops_with_no_answer")
    assert expected["active"] == []
    assert utility_of(given, expected["normaliser"]).best().members


def test_initial_pool_size():
    given, expected = vector("ziprc", "initial_pool_size")
    length = grid_of(given).expected_length(np.ravel(given["root_joint"]))
    for name, best in expected.items():
        prices = {key: float(value) for key, value in (p.split("=") for p in name.split(","))}
        roots = {"joints": [given["root_joint"]] * given["k_max"]}
        choice = utility_of(given | roots | prices, length).best()
        assert (len(choice.members), choice.horizon) == (best["k"], best["h"])
        assert choice.utility == approx(best["utility"])


def test_reward_threshold(tmp_path):
    given, expected = vector("ziprc", "reward_threshold")
    head = random_probe(tmp_path, "reserved", grid=grid_of(given))
    replies = [scored([0.0] * 60) for _ in range(4)]
    for reply, joint in zip(replies, [given["joints"][0], *given["joints"]], strict=True):
        reply.tokens.joints = [np.ravel(joint)] * len(reply.tokens)
    moves = simulate(RewardThreshold(head=head.path, threshold=given["threshold"]), replies).moves
    assert [move.candidate - 1 for move in moves if move.kind == "drop"] == expected["pruned"]


def test_mask_and_loss():
    given, expected = vector("ziprc", "mask_and_loss")
    student, reserved = torch.tensor([given["student_logits"]]), range(*given["reserved"])
    teacher = Teacher.of(torch.tensor([given["teacher_logits"]]), reserved, given["teacher_top_k"])
    joint = ReservedGrid(reserved)(DecodeStep(student, student))
    assert joint[0].tolist() == approx(np.ravel(expected["joint"]), abs=1e-6)
    ce = grid_loss(student, reserved, torch.tensor([given["label_cell"]]))
    assert [ce, teacher.divergence(student, reserved)] == approx(
        [expected["ce"], expected["kl"]], 1e-5
    )


REMEDIES = {
    # The authors prune two and fork none. Ours prunes only the one that it can replace.
    "swap_is_not_zero_sum": {"pruned": ["t3"], "parents": ["t2"]},
    # The authors pick a ghost as a parent, and get no child. Ours takes the next best.
    "ghost_parent_wastes_slot": {"pruned": ["t4", "t5"], "parents": ["t1", "t2"]},
}
ROUNDS = ["swap_at_capacity", "floor_turns_swap_into_fill", "fill_one_child_per_parent"]


@pytest.mark.parametrize("name", [*ROUNDS, "ties_and_unscored", *REMEDIES])
def test_rounds(name):
    given, expected = vector("gambit", name)
    entrants = [
        Entrant(index, trace["score"], trace["own_tokens"] >= given["warmup"], trace["ghost"])
        for index, trace in enumerate(given["traces"])
    ]
    pruned, parents = hold_round(entrants, given["C"], given["K"], given["floor"])
    expected = REMEDIES.get(name, expected)
    assert [f"t{index}" for index in sorted(pruned)] == expected["pruned"]
    assert [f"t{index}" for index in parents] == expected["parents"]


def test_running_mean_inherited(tmp_path):
    given, expected = vector("gambit", "running_mean_inherited")
    gambit = Gambit(scorer=random_probe(tmp_path, "mlp", steps=Steps(every=1)).path)
    parent = [0.0, *given["parent_step_scores"]]  # The first token's describes the prompt.
    replies = [scored(v, action_tokens=0) for v in (parent, parent + given["child_step_scores"])]
    candidates = simulate(gambit, replies).pool.candidates
    assert [c.score for c in candidates] == approx([expected["parent"], expected["child"]])


@pytest.mark.parametrize(("name", "kind"), [("step_mlp", "mlp"), ("seq_scorer", "sequence")])
@torch.no_grad()
def test_scorers(name, kind):
    given, expected = vector("scorers", name)
    weights = {key: torch.tensor(value) for key, value in given["state_dict"].items()}
    scorer = build(Card(kind=kind, model="m", heads=2), weights).eval()
    hidden = torch.tensor(given["hidden_states"])
    scores = scorer(DecodeStep(hidden, hidden)) if kind == "mlp" else scorer(hidden[None]).sigmoid()
    assert scores.flatten().tolist() == approx(expected["step_scores"], abs=1e-5)


def test_self_certainty():
    given, expected = vector("self_certainty", "full_vocabulary")
    logits = torch.tensor(given["probs"]).log() + 3
    values = SelfCertaintyProbe()(DecodeStep(logits, logits))[:, 0].tolist()
    assert values == approx(expected["per_token"], abs=1e-5)
    reply = scored(values, "self_certainty", action_tokens=0)
    assert simulate(certainty.SelfCertainty(), [reply]).winner.score == approx(
        expected["score"], 1e-5
    )


def test_borda():
    given, expected = vector("self_certainty", "borda")
    pairs = zip(given["scores"], given["answers"], strict=True)
    replies = [scored([score] * 30, "self_certainty", action=answer) for score, answer in pairs]
    for power in given["power"]:
        winner = simulate(certainty.SelfCertainty(borda=power), replies).winner
        assert given["answers"][winner.index] == expected[str(power)]["winner"]


def test_deepconf_online():
    given, expected = vector("deepconf", "online")
    curves = [*([lowest] * 8 for lowest in given["warmup_lowest"]), given["live_conf"]]
    replies = [scored(curve, "confidence", action_tokens=0) for curve in curves]
    for keep in given["keep"]:
        strategy = OnlineDeepConf(window=given["window"], warmup=5, keep=keep)
        drop = simulate(strategy, replies, chunk=1).moves[-1]
        assert (drop.kind, drop.tokens - 1) == ("drop", expected[str(keep)]["stopped_at_token"])
        assert drop.reason.endswith(f" {expected[str(keep)]['threshold']}")


@pytest.mark.parametrize("name", ["diversity_prune", "below_threshold"])
def test_slim_sc(name):
    given, expected = vector("slim_sc", name)
    strategy = SlimSC(threshold=given["threshold"], warmup=given["warmup_thoughts"])
    pair = strategy.redundant(dict(enumerate(given["chains"])), given["new_thought"][0])
    assert (pair[0] if pair else None) == expected["pruned"]
    if pair:
        assert list(map(repetitiveness, given["chains"])) == approx(expected["internal_similarity"])


@pytest.mark.parametrize("probe", [Confidence(5), SelfCertaintyProbe()])
def test_a_large_batch_s_logits_are_copied_a_few_rows_at_a_time(probe, monkeypatch):
    logits = torch.randn(10, 100, generator=torch.Generator().manual_seed(0)).bfloat16()
    at_once = probe(DecodeStep(logits, None))
    monkeypatch.setattr("agentttc.probes.modules._LOGITS_AT_ONCE", 300)
    with torch.profiler.profile(profile_memory=True) as profile:
        in_parts = probe(DecodeStep(logits, None))
    torch.testing.assert_close(in_parts, at_once)
    assert max(event.self_cpu_memory_usage for event in profile.events()) == 4 * 300

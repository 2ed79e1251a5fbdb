"""The adaptive strategies' behaviour, on made-up signals."""

import itertools
import math
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agentttc import ConfigError, InputError, Selector, TTCConfig
from agentttc.engines.base import Tokens
from agentttc.probes.grid import Grid
from agentttc.strategies.deepconf_online import OnlineDeepConf
from agentttc.strategies.gambit import OVER_BUDGET, Gambit, StepPruning
from agentttc.strategies.slim import SlimSC
from agentttc.strategies.tournament import Entrant, hold_round
from agentttc.strategies.utility import Utility
from agentttc.strategies.ziprc import RewardThreshold, ZipRC
from rig.made_up import GRID, foreseen, random_probe, scored
from rig.simulation import Reply, simulate

SEEDS = st.integers(0, 2**32)


@pytest.fixture(scope="module")
def head(tmp_path_factory):
    return random_probe(tmp_path_factory.mktemp("probes"), "head").path


@pytest.fixture(scope="module")
def scorer(tmp_path_factory):
    return random_probe(tmp_path_factory.mktemp("probes"), "mlp").path


def moves_of(result, candidate):
    return [move.kind for move in result.moves if move.candidate == candidate]


def test_zip_rc_starts_nothing_when_the_draft_cannot_be_beaten(head):
    result = simulate(ZipRC(head=head), [foreseen([None] * 50 + [1.0] * 50)] * 32)
    assert (result.winner.index, result.decoded, result.moves) == (0, 100, [])


def test_zip_rc_pauses_a_weak_candidate_and_resumes_it_when_the_leader_fails(head):
    draft = foreseen([None] * 40 + [0.0] * 60)
    leader = foreseen([None] + [1.0] * 99, action=None)
    weak = foreseen([None] + [0.5] * 199)
    result = simulate(ZipRC(head=head), [draft, leader, weak])
    assert moves_of(result, 2) == ["start", "pause", "resume"]
    assert result.winner.index == 2


def test_zip_rc_drops_what_is_paused_when_it_stops(head):
    replies = [foreseen([None] * 40 + [value] * 160) for value in (0.0, 1.0, 0.0)]
    result = simulate(ZipRC(head=head), replies)
    assert moves_of(result, 2) == ["start", "pause", "drop"]
    assert result.winner.index == 1


def test_a_higher_price_spends_less(head):
    replies = [foreseen([None] * 50 + [float(index > 2)] * 50) for index in range(32)]
    spent = [
        simulate(ZipRC(head=head, alpha=1, beta=beta), replies).decoded for beta in (1, 0.1, 0)
    ]
    assert spent[0] == 100 < spent[1] < spent[2]


@given(SEEDS)
def test_the_search_is_as_good_as_trying_each_union(seed):
    rng, grid = np.random.default_rng(seed), Grid(value_bins=3, length_edges=(0, 10, 40, 90))
    joints = rng.dirichlet([0.3] * grid.cells, size=rng.integers(1, 6))
    utility = Utility(grid, joints, rng.random(), 30, rng.random(), rng.random() / 3)
    shortest = np.argsort(grid.expected_length(joints)).tolist()
    richest = np.argsort(-grid.expected_reward(joints)).tolist()
    sizes = itertools.product(range(len(joints) + 1), repeat=2)
    best = max(utility.of(sorted({*shortest[:i], *richest[:j]})).max() for i, j in sizes)
    choice = utility.best()
    assert choice.utility == pytest.approx(best)
    assert utility.of(choice.members)[choice.horizon] == pytest.approx(best)


@given(SEEDS)
def test_a_swap_is_zero_sum_and_a_round_leaves_a_survivor(seed):
    rng = np.random.default_rng(seed)
    entrants = [
        Entrant(i, rng.choice([None, *rng.random(4)]), *rng.random(3) < [0.7, 0.2, 0.8])
        for i in range(rng.integers(1, 9))
    ]
    pruned, parents = hold_round(entrants, 8, int(rng.integers(1, 5)), rng.choice([0, 0.5, 1]))
    assert len(entrants) - len(pruned) + len(parents) <= 8
    assert all(entrants[i].may_branch and i not in pruned for i in parents)
    if swapped := list(pruned.values()).count("lost a swap"):
        assert swapped == len(parents)
    real = {e.number for e in entrants if not e.ghost}
    assert real - pruned.keys() or not real


def ladder(length=400, n=8):
    """Replies whose scores rise with their index."""
    return [scored([index / 10] * length, action=str(index)) for index in range(n)]


def test_gambit_swaps_the_worst_for_a_fork_of_the_best_after_the_warm_up(scorer):
    result = simulate(Gambit(scorer=scorer), ladder())
    drop, fork = [move for move in result.moves if move.kind != "start"][:2]
    assert (drop.kind, drop.candidate, drop.tokens) == ("drop", 1, 160)
    assert (fork.kind, fork.candidate, fork.parent, fork.tokens) == ("fork", 8, 7, 160)
    assert (result.most_running, result.winner.index) == (7, 7)


def test_gambit_forks_only_thoughts(scorer):
    replies = [scored([index / 10] * 300, action_tokens=600) for index in range(8)]
    forks = [move for move in simulate(Gambit(scorer=scorer), replies).moves if move.kind == "fork"]
    assert 0 < max(move.tokens for move in forks) <= 300


def test_gambit_holds_no_round_for_a_short_thought(scorer):
    result = simulate(Gambit(scorer=scorer), ladder(length=200))
    assert {move.kind for move in result.moves} == {"start"}


@pytest.mark.parametrize(
    ("thought", "schedule"), [(200, (80, 32)), (1000, (400, 64)), (3000, (1200, 192))]
)
def test_gambits_schedule_scales_with_the_thought(thought, schedule):
    assert Gambit().schedule(thought) == schedule


@pytest.mark.parametrize("cause", ["budget", "failure"])
def test_a_ghost_keeps_its_place_until_a_round_prunes_it(scorer, cause):
    replies = ladder()
    if cause == "failure":
        replies[7].fails_at = 100
    gambit = Gambit(scorer=scorer, live_tokens=1000 if cause == "budget" else None)
    result = simulate(gambit, replies)
    ghost = 1 if cause == "budget" else 7
    forks = [move for move in result.moves if move.kind == "fork"]
    first_round = [move for move in forks if move.tokens == forks[0].tokens]
    assert len(first_round) == 1  # A swap. Had the ghost left, there would be a fill as well.
    assert all(move.parent != ghost for move in forks)
    assert (OVER_BUDGET if cause == "budget" else "lost") in result.pool.candidates[ghost].note
    assert result.winner.index != ghost


def test_the_vote_adds_the_scores_of_equal_actions(scorer):
    votes = [(0.9, "a"), (0.5, "b"), (0.6, "b"), (math.nan, "c")]
    result = simulate(Gambit(scorer=scorer), [scored([s] * 30, action=a) for s, a in votes])
    assert result.winner.index == 2
    assert result.pool.candidates[3].score == pytest.approx(0.5)  # Unscored: the pool's lowest.


def test_step_prunes_the_lowest_to_stay_within_its_budget(scorer):
    result = simulate(StepPruning(scorer=scorer), ladder())
    assert [move.candidate for move in result.moves if move.kind == "drop"] == [1, 2, 3]
    assert result.winner.index == 7


def test_slim_sc_stops_one_of_two_that_think_alike():
    def reply(word):
        pieces = [p for i in range(6) for p in ["Wait", *(f" {word}{i}x{j}" for j in range(30))]]
        return Reply(Tokens(list(range(len(pieces))), pieces), len(pieces) - 1, action=word)

    result = simulate(SlimSC(), [reply("a"), reply("b"), reply("b"), reply("c"), reply("a")])
    dropped = {move.candidate for move in result.moves if move.kind == "drop"}
    assert len(dropped & {1, 2}) == 1
    assert dropped - {1, 2} == {4}


@settings(max_examples=25)
@given(SEEDS)
def test_every_search_ends_with_a_winner_that_passed(head, scorer, seed):
    rng = np.random.default_rng(seed)

    def reply(index):
        length = int(rng.integers(2, 150))
        values = np.where(rng.random(length) < 0.1, np.nan, rng.random(length)).tolist()
        made = scored(values, action=rng.choice(["a", "b", None]) if index else "a")
        made.tokens.signals["confidence"] = made.tokens.signals["step_score"]
        joints = rng.dirichlet([0.1] * GRID.cells, len(made.tokens))
        made.tokens.joints = [j * rng.choice([1, 1, 1, np.nan]) for j in joints]
        made.fails_at = int(rng.integers(length)) if index and rng.random() < 0.2 else None
        return made

    replies = [reply(index) for index in range(rng.integers(2, 10))]
    for strategy in [
        ZipRC(head=head),
        RewardThreshold(head=head, threshold=0.5),
        Gambit(scorer=scorer, warmup=16, floor=0.5, live_tokens=300),
        StepPruning(scorer=scorer),
        OnlineDeepConf(warmup=3),
        SlimSC(),
    ]:
        result = simulate(strategy, replies)
        assert result.winner.state == "passed"
        assert result.most_running < len(replies)


def selector(**strategy):
    return Selector("model", "http://127.0.0.1/v1", TTCConfig(strategy=strategy, log=None))


def test_a_missing_or_wrong_file_is_refused_with_the_command(tmp_path, head, scorer):
    with pytest.raises(ConfigError, match="agentttc train zip-rc"):
        selector(name="zip-rc")
    with pytest.raises(ConfigError, match=r"not a scorer.*agentttc train scorer"):
        selector(name="gambit", scorer=head)
    with pytest.raises(InputError, match="cannot read"):
        selector(name="step", scorer=tmp_path / "absent.safetensors")
    (tmp_path / "scorer.pt").write_bytes(b"PK\x03\x04" + bytes(range(200)))
    with pytest.raises(InputError, match="agentttc train convert"):
        selector(name="gambit", scorer=tmp_path / "scorer.pt")


def test_a_client_needs_no_torch(head):
    code = (
        "import sys, agentttc as a; "
        f"config = a.TTCConfig(strategy=dict(name='zip-rc', head={str(head)!r}), log=None); "
        "a.Selector('m', 'http://127.0.0.1/v1', config); "
        "assert not {'torch', 'safetensors'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", code], check=True)

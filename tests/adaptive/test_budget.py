"""ZIP-RC and Gambit meet a budget, on made-up signals."""

import numpy as np
import pytest

from agentttc.engines.base import Tokens
from agentttc.pool import Candidate
from agentttc.strategies.budget import final_lengths
from agentttc.strategies.gambit import Gambit
from agentttc.strategies.ziprc import ZipRC
from rig.made_up import GRID, foreseen, random_probe, scored
from rig.simulation import Reply, simulate

POOLS = 4


def lengths(rng, typical, count=32):
    return rng.lognormal(np.log(typical), 0.4, count).astype(int).tolist()


def share_spent(strategy, pools, **options):
    decoded = sum(simulate(strategy, replies, **options).decoded for replies in pools)
    return decoded / sum(len(reply.tokens) for replies in pools for reply in replies)


def test_an_unfinished_reply_is_as_long_as_those_that_went_further():
    shapes = [(10, "stop"), (20, None), (30, "stop"), (50, "stop"), (0, None)]
    pool = [Candidate(0, Tokens([0] * length, finish=finish)) for length, finish in shapes]
    assert [final_lengths(pool)[candidate] for candidate in pool] == [10, 40, 30, 50, 32.5]


@pytest.mark.parametrize(("budget", "misjudged"), [(0.25, 1), (0.5, 0.4), (0.5, 2.5)])
def test_zip_rc_meets_its_budget_even_if_its_head_misjudges_lengths(tmp_path, budget, misjudged):
    def reply(length, value):
        """The head sees its value after a third of it, and believes in another length."""
        joints = np.zeros((length, GRID.cells))
        for place in range(length):
            for belief in [value] * 2 if 3 * place > length else [0.0, 1.0]:
                joints[place, GRID.cell(belief, misjudged * (length - place))] += 0.5
        reading = strategy.readout.read(joints)
        return Reply(Tokens([0] * length, [], reading.signals, joints=reading.joints), length // 2)

    strategy = ZipRC(head=random_probe(tmp_path, "head").path, budget=budget)
    rng = np.random.default_rng(0)
    pools = [[reply(n, rng.random() / 2) for n in lengths(rng, 100)] for _ in range(POOLS)]
    share = share_spent(strategy, pools)
    assert 0.8 * budget <= share <= 1.1 * budget


@pytest.mark.parametrize(("typical", "stop_after"), [(100, 0.5), (600, 0.5), (600, 1)])
def test_gambit_meets_its_budget_with_rounds_or_without(tmp_path, typical, stop_after):
    rng = np.random.default_rng(0)
    many = np.array(lengths(rng, typical, 20_000))

    def reply(length):
        return scored([rng.random()] * length)

    def branch(parent, length):
        return reply(rng.choice(many[many >= length]))

    pools = [list(map(reply, lengths(rng, typical))) for _ in range(POOLS)]
    strategy = Gambit(scorer=random_probe(tmp_path, "mlp").path, budget=0.5, stop_after=stop_after)
    assert 0.4 <= share_spent(strategy, pools, branch=branch) <= 0.55


def test_the_smallest_budget_leaves_the_draft(tmp_path):
    gambit = Gambit(scorer=random_probe(tmp_path, "mlp").path, budget=0.01)
    zip_rc = ZipRC(head=random_probe(tmp_path, "head").path, budget=0.01)
    assert simulate(gambit, [scored([0.5] * 292)] * 32).decoded == 300
    assert simulate(zip_rc, [foreseen([None] * 300)] * 32).decoded == 300

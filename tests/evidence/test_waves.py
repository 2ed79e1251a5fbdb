"""Stopping when a step is settled."""

import asyncio
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agentttc import Workspace
from agentttc.evidence.sandbox import Result
from agentttc.rescore import compare as rescore
from agentttc.step.replicas import Replica
from rig.replayed import ReplayedEngine, Trace, replay
from tests.evidence.kit import ALL_KINDS, BUGGY, CHECK, FAILED_CHECK, FIXED, WRONG, MadeUp, writes

DISTINCT = [writes(BUGGY.replace("a - b", f"a * {number}")) for number in range(32)]


def pool_with(**edits):
    """32 distinct wrong edits, but for those given as `at7=...`."""
    return [Trace.of([5] * 20, edits.get(f"at{i}", each)) for i, each in enumerate(DISTINCT)]


def step(engine, ran=(), sandbox=None, **settings):
    workspace = Workspace(sandbox or MadeUp(), lambda: ran)
    return replay(engine, workspace=workspace, **{"evidence": ALL_KINDS} | settings).record


@pytest.mark.parametrize(("place", "sampled"), [(0, 1), (3, 6), (6, 12), (20, 24), (30, 32)])
def test_a_step_stops_with_the_wave_that_mends_the_check(place, sampled):
    sandbox = MadeUp()
    pool = step(pool_with(**{f"at{place}": writes(FIXED)}), FAILED_CHECK, sandbox).pool
    assert (pool.winner, len(pool.candidates)) == (place, sampled)
    assert (f"stopped at {sampled} of 32: a failing check now passes" in pool.why) == (sampled < 32)
    # Each edit is tried and checked once, however many waves there are.
    assert sum(map(len, sandbox.tried)) == 2 * sampled + 2


def test_a_draft_that_settles_the_step_costs_no_other_token():
    record = step(pool_with(at0=writes(FIXED)), FAILED_CHECK, evidence={"tests": False})
    assert (record.outcome, record.tokens.decoded) == ("selected", record.tokens.draft)


def test_agreement_settles_a_step_unless_a_check_still_fails():
    traces = pool_with(at1=writes(WRONG), at4=writes(WRONG), at9=writes(FIXED))
    assert step(traces).pool.stopped == "2 edits have the same effect"
    assert step(traces, FAILED_CHECK).pool.winner == 9


def test_to_break_nothing_or_to_agree_on_a_comment_settles_nothing():
    comment = writes(f"# Odd.\n{BUGGY}")

    class Passing(MadeUp):
        def _checked(self, script):
            return super()._checked(script)._replace(results=[Result(c, 0, "") for c in script])

    pool = step(pool_with(at1=comment, at2=comment), [Result(CHECK, 0, "")], Passing()).pool
    assert (len(pool.candidates), pool.stopped) == (32, None)


@pytest.mark.parametrize(
    "settings",
    [
        {"preset": "best"},
        {"strategy": "deepconf-online"},
        {"strategy": {"name": "deepconf", "vote_among": 0.5}},
    ],
)
def test_best_and_strategies_that_spend_by_themselves_have_no_waves(settings):
    pool = step(pool_with(at0=writes(FIXED)), FAILED_CHECK, **settings).pool
    assert (len(pool.candidates), pool.stopped) == (32, None)


def test_an_idle_server_gets_a_wider_first_wave(monkeypatch):
    async def is_idle(self):
        return True

    monkeypatch.setattr(Replica, "is_idle", is_idle)
    assert len(step(pool_with(at1=DISTINCT[0])).pool.candidates) == 12


def test_a_long_reply_is_waited_for_and_an_endless_one_is_not():
    traces = pool_with()
    traces[2], traces[3] = Trace.of([5] * 200, writes(FIXED)), Trace.of([5] * 50_000, writes(FIXED))
    record = step(traces, FAILED_CHECK)
    assert record.pool.winner == 2 and record.tokens.decoded < 1000
    assert (record.pool.candidates[3].fate, record.pool.candidates[3].note) == (
        "dropped",
        "a straggler",
    )
    assert asyncio.run(rescore.replay(record.pool, {})).winner == 2


def test_edits_are_tried_while_others_still_decode(monkeypatch):
    sandbox = MadeUp()

    class WaitsForATrial(ReplayedEngine):
        async def parse(self, candidate, tokens):
            while candidate == 5 and not sandbox.tried:
                await asyncio.sleep(0.01)
            return await super().parse(candidate, tokens)

    monkeypatch.setattr("agentttc.step.waves._SECONDS_BETWEEN_LOOKS", 0.05)
    pool = step(WaitsForATrial(pool_with(at5=DISTINCT[1])), (), sandbox, limits={"stall": 5}).pool
    assert (pool.cut, pool.stopped) == (None, "2 edits have the same effect")


@settings(max_examples=30)
@given(seed=st.integers(0, 10**6), checked=st.booleans())
def test_the_order_of_arrival_changes_neither_the_stop_nor_the_winner(seed, checked):
    rng = random.Random(seed)
    edits = [*DISTINCT, writes(FIXED), writes("def (\n")]
    traces = [Trace.of([5] * rng.randint(20, 120), rng.choice(edits)) for _ in range(16)]
    pools = [
        step(ReplayedEngine(traces, jitter=j), FAILED_CHECK * checked).pool for j in (None, seed)
    ]
    assert len({(pool.winner, len(pool.candidates), pool.stopped) for pool in pools}) == 1
    assert asyncio.run(rescore.replay(pools[1], {})).winner == pools[0].winner

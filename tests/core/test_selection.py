"""The rules of selection, through the whole step flow on replayed pools."""

import math
import random
from functools import partial

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agentttc.pool import Candidate, Pool
from agentttc.strategies import Consilience
from agentttc.strategies.baselines import Random
from rig import replayed
from rig.replayed import ReplayedEngine, Trace

EDIT = "sed -i s/a/b/ app.py"

# The strategy alone picks. tests/evidence has the rest.
replay = partial(replayed.replay, evidence=["static"])


def level(confidence, length=20, command=EDIT, **fields):
    """Consilience scores a level thought at -2 x its confidence."""
    return Trace.of([confidence] * length, command, **fields)


def fates(step):
    return [candidate.fate for candidate in step.record.pool.candidates]


def random_pool(rng):
    def trace(command, finish):
        thought = [rng.choice([2.0, 4.0]) for _ in range(rng.choice([0, 5, 20, 20, 21, 45]))]
        return Trace.of(thought, command, rng.randint(0, 40), finish=finish)

    commands = [EDIT, EDIT, "echo x > app.py", "cat app.py", None]
    siblings = [
        trace(rng.choice(commands), rng.choice(["stop"] * 5 + ["length"]))
        for _ in range(rng.randint(1, 11))
    ]
    return [trace(EDIT, "stop"), *siblings]


@settings(max_examples=150)
@given(
    seed=st.integers(0, 10**6),
    name=st.sampled_from(["consilience", "mean-confidence", "deepconf", "random", "first"]),
    scope=st.sampled_from(["auto", "reasoning", "full", "per-candidate"]),
    filter=st.sampled_from(["critical", "same-kind"]),
    resumable=st.booleans(),
    in_flight=st.sampled_from([2, 256]),
)
def test_thinking_first_picks_the_winner_that_finishing_all_would(
    seed, name, scope, filter, resumable, in_flight
):
    traces = random_pool(random.Random(seed))
    shared = {"scope": scope, "filter": filter, "limits": {"in_flight": in_flight}}
    whole = replay(
        traces, strategy={"name": name, "think_first": False}, early_start=False, **shared
    )
    lazy = replay(ReplayedEngine(traces, resumable, jitter=seed), strategy=name, **shared)
    assert whole.record.outcome == lazy.record.outcome == "selected"
    assert whole.record.tokens.decoded == sum(len(trace.pieces) for trace in traces)
    assert lazy.record.pool.winner == whole.record.pool.winner
    assert lazy.response == whole.response


def test_only_the_winner_decodes_an_action():
    traces = [level(5, action_tokens=200), *(level(c, action_tokens=200) for c in (3, 4, 6))]
    step = replay(traces, early_start=False)
    assert [len(c.token_ids) for c in step.record.pool.candidates] == [224, 224, 21, 21]
    assert fates(step) == ["outranked", "won", "outranked", "outranked"]
    assert step.record.tokens.decoded == 490
    assert step.response["usage"]["completion_tokens"] == step.record.tokens.reply == 224


def test_the_leader_does_not_wait_for_the_slowest_thinker():
    seen = []

    class Watched(ReplayedEngine):
        async def decode(self, extension):
            async for run in super().decode(extension):
                seen.append(extension.candidate)
                yield run

    step = replay(Watched([level(5), level(3, action_tokens=100), level(9, length=400)]))
    assert step.record.pool.winner == 1
    assert seen[-10:] == [2] * 10


@pytest.mark.parametrize(
    ("best", "note"),
    [
        (level(2, command="cat app.py"), "not an edit"),
        (level(2, command="echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"), "not an edit"),
        (level(2, command=None), "does not parse"),
        (level(2, finish="length"), "cut off"),
    ],
)
def test_the_best_score_loses_unless_it_is_a_whole_edit(best, note):
    step = replay([level(5), best, level(4)])
    assert fates(step) == ["outranked", "rejected", "won"]
    assert note in step.record.pool.candidates[1].note


def test_the_draft_stands_when_nothing_else_passes():
    step = replay([level(9), level(2, command="ls"), level(3, command=None)])
    assert (step.record.outcome, step.record.pool.winner) == ("selected", 0)


def test_a_short_thought_ranks_last_where_the_draft_reasons():
    step = replay([level(9), level(2, length=19)])
    assert (step.record.pool.scope, step.record.pool.winner) == ("reasoning", 0)


def test_all_are_scored_whole_where_the_draft_barely_reasons():
    pool = replay([level(9, length=19), level(2, length=50)]).record.pool
    assert [c.scope for c in pool.candidates] == ["full", "full"]
    assert [c.scored_tokens for c in pool.candidates] == [27, 58]


def test_the_papers_filter_wants_the_drafts_keywords():
    traces = [level(5), level(2, command="cat <<EOF > app.py\nx\nEOF"), level(4)]
    assert replay(traces, trigger="keywords").record.pool.winner == 1
    assert replay(traces, trigger="keywords", filter="same-kind").record.pool.winner == 2


@pytest.mark.parametrize(("command", "outcome"), [("ls", "routine"), (None, "routine")])
def test_other_drafts_pass_untouched(command, outcome):
    draft = level(5, command=command)
    step = replay([draft, level(2)])
    assert (step.record.outcome, step.record.pool) == (outcome, None)
    assert step.response["choices"][0]["message"] == draft.message()


def test_one_candidate_is_the_plain_agent():
    record = replay([level(5)]).record
    assert (record.outcome, record.trigger.critical, record.pool) == ("draft", True, None)


def test_siblings_start_while_the_draft_still_streams():
    traces = [level(5, command=EDIT + "\n", action_tokens=300), level(4)]
    assert replay(traces).record.seconds.head_start > 0
    assert replay(traces, early_start=False).record.seconds.head_start == 0


def test_an_early_start_goes_on_when_the_draft_breaks():
    draft = level(5, command=EDIT + "\n", action_tokens=300, finish="length")
    draft.pieces[-1] = " "
    record = replay([draft, level(4)]).record
    assert (record.outcome, record.pool.winner) == ("selected", 1)
    assert record.tokens.decoded > record.tokens.draft


def test_a_lost_sibling_costs_only_itself():
    step = replay([level(5), level(2, fails_at=25), level(3, fails_at=0), level(4)])
    assert fates(step) == ["outranked", "failed", "failed", "won"]


def test_a_failed_search_gives_the_draft_and_says_why(caplog, monkeypatch):
    monkeypatch.setattr(Consilience, "measure", lambda *_: 1 / 0)
    record = replay([level(5), level(2)]).record
    assert (record.outcome, record.pool.winner) == ("fallback", 0)
    assert "ZeroDivisionError" in record.error
    assert "the draft stands" in caplog.text


def test_past_the_token_budget_the_best_so_far_wins():
    traces = [level(5), level(4), level(2, length=2000)]
    record = replay(traces, limits={"tokens": 300}).record
    assert (record.pool.cut, record.pool.winner) == ("tokens", 1)
    assert record.pool.candidates[2].fate == "unfinished"
    assert record.tokens.decoded < 400


def test_random_is_uniform_over_those_that_pass():
    wins = [0] * 4
    for seed in range(800):
        pool = Pool([Candidate(i, state="passed") for i in range(4)], "full", seed)
        for candidate in pool.candidates:
            Random().score(pool, candidate)
        wins[Random().rank(pool)[0].index] += 1
    assert all(160 < count < 240 for count in wins)


def noisy(rng, length):
    return Trace.of([rng.gauss(5, 2) for _ in range(length)], EDIT)


def test_rounds_drop_confident_openings_early():
    traces = [level(3 + index / 10, length=400) for index in reversed(range(32))]
    record = replay(traces, strategy={"name": "consilience", "prune": {}}).record
    lengths = [len(c.token_ids) for c in record.pool.candidates[1:]]
    assert record.pool.winner == 31
    assert sum(length > 400 for length in lengths) == 8
    assert max(lengths[:15]) < 100


def test_patience_stops_waiting_for_a_straggler():
    traces = [level(5, 100), level(4, 100), level(2, 2000)]
    record = replay(traces, strategy={"name": "consilience", "prune": {}}).record
    assert record.pool.candidates[2].note.startswith("still thinking")
    assert record.tokens.decoded < 500


@pytest.mark.parametrize("n", [8, 64])
def test_fast_mostly_keeps_the_winner_for_far_fewer_tokens(n):
    rng = random.Random(n)
    pools = [[noisy(rng, rng.randint(120, 280)) for _ in range(n)] for _ in range(5)]
    steps = [(replay(pool).record, replay(pool, preset="fast").record) for pool in pools]
    assert sum(exact.pool.winner == fast.pool.winner for exact, fast in steps) >= 4
    assert sum(fast.tokens.decoded / exact.tokens.decoded for exact, fast in steps) < 5 * 0.7


def test_fast_ends_at_the_openings_when_none_can_beat_the_draft():
    rng = random.Random(0)
    record = replay([level(1, 400), *(noisy(rng, 400) for _ in range(7))], preset="fast").record
    assert record.pool.winner == 0
    for sibling in record.pool.candidates[1:]:
        assert "chance of winning" in sibling.note
        assert 40 <= len(sibling.token_ids) < 100


def test_fast_copes_with_thoughts_that_have_no_usable_confidence():
    traces = [level(5, 200), level(math.nan, 200), level(math.nan, 300)]
    record = replay(traces, preset="fast").record
    assert (record.outcome, record.pool.winner) == ("selected", 0)


@pytest.mark.parametrize(
    ("settings", "interval"),
    [({}, 100), ({"preset": "fast"}, 16), ({"limits": {"tokens": 10**6}}, 16)],
)
def test_thoughts_come_in_long_chunks_where_nothing_waits_for_them(settings, interval):
    engine = ReplayedEngine([level(5, 393), level(4, 393)])
    replay(engine, early_start=False, **settings)
    assert [extension.interval for extension in engine.extensions] == [interval, 16]


def test_fast_leaves_short_thoughts_alone():
    traces = [level(3 + index / 10, length=60) for index in range(32)]
    assert "dropped" not in fates(replay(traces, preset="fast"))

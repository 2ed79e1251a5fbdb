"""Our arithmetic against numbers from the methods' authors."""

import json
import math
from functools import partial

import numpy as np
import pytest

from agentttc.actions.reasoning import Delimited
from agentttc.engines.base import CONFIDENCE, Tokens
from agentttc.engines.logprobs import token_confidence
from agentttc.pool import Candidate, Pool
from agentttc.step.search import append
from agentttc.strategies import Consilience
from agentttc.strategies.base import best_first
from agentttc.strategies.deepconf import DeepConf, keep_threshold
from agentttc.strategies.vote import tally
from rig import replayed
from rig.replayed import ReplayedEngine, Trace
from tests.needs import shared_path

replay = partial(replayed.replay, preset="consilience")


def vector(group, name):
    vectors = json.loads(shared_path("vectors.json").read_text())[group]
    found = next(v for v in vectors if v["name"] == name)
    return found["input"], found["expected"]


def scored_pool(given, scope):
    pool = Pool([], scope, seed=0)
    for index, row in enumerate(given["candidates"]):
        pool.candidates.append(Candidate(index))
        tokens = Tokens(pieces=row["tokens"], signals={CONFIDENCE: row["conf"]}, finish="stop")
        append(pool.candidates[-1], tokens, Delimited(("</think>",)))
        assert Consilience(alpha=given["alpha"]).score(pool, pool.candidates[-1])
    return pool


def winner(answers, weights):
    return next(iter(tally(zip(answers, weights, strict=True))))


def test_token_confidence():
    given, expected = vector("consilience", "token_confidence")
    values = [token_confidence(row, given["k"]) for row in given["rows"]]
    assert [None if math.isnan(v) else v for v in values] == pytest.approx(expected)


def test_windows():
    given, expected = vector("consilience", "windows")
    windows = [Consilience(window=w).windows(length) for length, w in given["length_and_window"]]
    assert list(map(list, windows)) == expected["P_and_W"]


@pytest.mark.parametrize(
    "name",
    ["select_alpha_0", "select_alpha_3", "select_alpha_20", "empty_and_tie", "mixed_scope_hazard"],
)
def test_the_authors_selection(name):
    given, expected = vector("consilience", name)
    pool = scored_pool(given, "per-candidate")
    assert [c.score for c in pool.candidates] == pytest.approx(expected["scores"])
    assert [pool.segment(c).scope for c in pool.candidates] == expected["scope"]
    assert best_first(pool.candidates)[0].index == expected["selected"]


def test_our_default_never_compares_scopes():
    given, expected = vector("consilience", "mixed_scope_hazard")
    pool = scored_pool(given, "reasoning")
    assert best_first(pool.candidates)[0].index == expected["selected_with_tiering"]


def test_lazy_completion():
    given, expected = vector("consilience", "lazy_completion")
    traces = [
        Trace.of([-score / 2] * 20, "sed -i s/a/b/ app.py" if passes else "ls")
        for score, passes in zip(given["scores"], given["passes_filter"], strict=True)
    ]
    engine = ReplayedEngine(traces)
    assert replay(engine, early_start=False).record.pool.winner == expected["selected"]
    assert engine.parsed == expected["completed_in_order"]


@pytest.mark.parametrize("name", ["metrics", "metrics_shorter_than_window"])
def test_deepconf_metrics(name):
    given, expected = vector("deepconf", name)
    curve = np.array(given.pop("conf"), dtype=float)
    measured = {m: DeepConf(metric=m, **given).measure(curve, None) for m in expected}
    assert measured == pytest.approx(expected)


def test_deepconf_filter_and_vote():
    given, expected = vector("deepconf", "filter_and_vote")
    scores, answers = given["scores"], given["answers"]
    for share, kept in zip(given["keep"], expected["kept"], strict=True):
        assert [i for i, s in enumerate(scores) if s >= keep_threshold(scores, share)] == kept
    traces = [
        Trace.of([score] * 20, f"sed -i s/a/{answer}/ app.py")
        for score, answer in zip(scores, answers, strict=True)
    ]
    weighted = replay(traces, strategy={"name": "deepconf", "vote_among": 1})
    assert answers[weighted.record.pool.winner] == expected["weighted"]
    assert answers[replay(traces, strategy="vote").record.pool.winner] == expected["majority"]


@pytest.mark.parametrize("name", ["weighted", "tie_first_seen"])
def test_votes(name):
    given, expected = vector("vote", name)
    assert winner(given["answers"], given["weights"]) == expected["weighted"]
    assert winner(given["answers"], [1] * len(given["answers"])) == expected["majority"]

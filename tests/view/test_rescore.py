import asyncio
import json
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agentttc.rescore.compare import NotInLogError, replay
from rig import replayed
from rig.replayed import ReplayedEngine, Trace
from tests.needs import shared_rows
from tests.view.kit import agentttc, gambit_step, save, traces

WHOLE = {"name": "consilience", "think_first": False}
CHANGES = [
    {"strategy": {"alpha": 0.5, "window": 8}},
    {"strategy": "first"},
    {"strategy": "random"},
    {"strategy": "vote"},
    {"strategy": "mean-confidence"},
    {"strategy": {"name": "deepconf", "top_k": 5, "vote_among": 0.5}},
    {"strategy": {"name": "deepconf-online", "top_k": 5, "warmup": 3, "window": 8, "keep": 0.5}},
    {"strategy": "consilience", "scope": "full"},
    {"strategy": "consilience", "n": 3},
]


def live(pool, jitter=None, resumable=True, **ttc):
    return replayed.replay(
        ReplayedEngine(pool, resumable, jitter), preset="consilience", **ttc
    ).record


def again(record, changes):
    return asyncio.run(replay(record.pool, changes))


@settings(max_examples=40)
@given(st.integers(), st.sampled_from(CHANGES))
def test_a_whole_pool_gives_the_winner_that_a_live_search_would(seed, changes):
    pool = traces(seed)
    if isinstance(changes["strategy"], dict):
        changes = changes | {"strategy": {"name": "consilience"} | changes["strategy"]}
    assert again(live(pool, strategy=WHOLE), changes).winner == live(pool, **changes).pool.winner


@settings(max_examples=40)
@given(st.integers(), st.booleans(), st.booleans())
def test_any_log_replays_under_its_own_settings(seed, resumable, with_a_failure):
    pool = traces(seed)
    pool[1].fails_at = 10 if with_a_failure else None
    record = live(pool, jitter=seed, resumable=resumable)
    assert again(record, {}).winner == record.pool.winner


@settings(max_examples=40)
@given(st.integers(), st.sampled_from(CHANGES[1:]))
def test_a_partial_log_gives_the_right_winner_or_none(seed, changes):
    pool = traces(seed)
    try:
        winner = again(live(pool, jitter=seed), changes).winner
    except NotInLogError as lack:
        assert "think_first: false" in str(lack)
    else:
        assert winner == live(pool, **changes).pool.winner


@pytest.mark.parametrize(
    ("options", "says"),
    [
        (["--strategy", "vote"], "actions that were never decoded; record whole pools"),
        (["--set", "n=9"], "candidates that were never sampled"),
        (["--set", "strategy.top_k=20"], "confidence over the top 20; it has the top 5"),
        (["--strategy", "zip-rc"], "which no log holds"),
        (["--strategy", "gambit"], "lacks step scores"),
        (["--strategy", "self-certainty"], "lacks the signal self_certainty"),
    ],
)
def test_it_says_what_a_log_lacks(tmp_path, options, says):
    done = agentttc("rescore", save(tmp_path / "log.jsonl", live(traces(1))), *options)
    assert says in done.stdout and "no pool could be replayed" in done.error


@pytest.mark.parametrize(
    ("options", "says"),
    [
        (["--strategy", "best"], "best is a preset, not a strategy"),
        (["--strategy", "votes"], "no strategy is named 'votes'; did you mean 'vote'"),
        (["--set", "strategy.alfa=2"], "did you mean 'alpha'"),
        (["--set", "filter=same-kind"], "can change only"),
        (["--set", "strategy=3"], "give a name"),
        (["--labels", "labels.jsonl"], "line 2 is not a label"),
        (["--labels", "absent.jsonl"], "cannot read"),
    ],
)
def test_bad_options_are_explained(tmp_path, monkeypatch, options, says):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "labels.jsonl").write_text('\n{"record": "a", "candidate": 1}\n')
    assert (
        says in agentttc("rescore", save(tmp_path / "log.jsonl", live(traces(1))), *options).error
    )


def test_changes_and_accuracy_on_real_pools_match_a_direct_count(tmp_path):
    rows = random.Random(0).sample(shared_rows("pools.jsonl"), 12)
    records, labels, expected = [], [], {"draft": 0, "logged": 0, "new": 0}
    changed = 0
    for row in rows:
        candidates = row["candidates"]
        pool = [
            Trace.of(c["confidence"], f"sed -i s/a/{i}/ app.py") for i, c in enumerate(candidates)
        ]
        records.append(record := live(pool, strategy=WHOLE))
        labels += [
            {"record": record.id, "candidate": i, "correct": c["correct"]}
            for i, c in enumerate(candidates)
        ]
        scored = [c for c in candidates if len(c["confidence"]) >= 20]
        surest = max(scored, key=lambda c: sum(c["confidence"]) / len(c["confidence"]))
        picks = {"draft": candidates[0], "logged": candidates[record.pool.winner], "new": surest}
        expected = {name: expected[name] + pick["correct"] for name, pick in picks.items()}
        changed += surest is not picks["logged"]
    as_windows_saves_it = "\ufeff" + "\r\n\r\n".join(map(json.dumps, labels))
    (tmp_path / "labels.jsonl").write_text(as_windows_saves_it)
    options = ["--strategy", "Mean-Confidence", "--labels", tmp_path / "labels.jsonl"]
    log = save(tmp_path / "log.jsonl", *records)

    result = json.loads(agentttc("rescore", log, *options, "--json").stdout)

    assert (result["replayed"], result["labelled"], result["correct"]) == (12, 12, expected)
    assert result["winner_changed"] == len(result["new_winners"]) == changed > 0
    assert f"correct         {expected['new']} of 12" in agentttc("rescore", log, *options).stdout


def test_a_replay_is_headed_by_what_was_changed(tmp_path):
    log = save(tmp_path / "log.jsonl", live(traces(1), strategy=WHOLE))
    assert agentttc("rescore", log, "--set", "n=3").stdout.startswith("as logged, but with n=3:")


def test_gambit_replays_only_the_forks_that_were_made(tmp_path):
    record = gambit_step(tmp_path)
    assert any(candidate.parent for candidate in record.pool.candidates)
    assert again(record, {}).winner == record.pool.winner
    with pytest.raises(NotInLogError, match="never sampled"):
        again(record, {"strategy": {"warmup": 32}})
    with pytest.raises(NotInLogError, match="that scorer's step scores"):
        again(record, {"strategy": {"scorer": "another.safetensors"}})

"""A replay on a labelled pool is checked against the live step that it stands for."""

import asyncio
import json
import random
from collections import Counter

import numpy as np
import pytest

from agentttc import Workspace
from agentttc.probes.signals import ProbeReading
from agentttc.rescore import NotInLogError, outcome_on, outcomes_on
from agentttc.rescore.outcome import orders_of
from rig.replayed import Trace, replay
from tests.evidence.kit import BUGGY, CHECK, FAILED_CHECK, FIXED, MadeUp, writes
from tests.labelled.kit import Writing, labelled, steps
from tests.needs import shared_rows
from tests.view.kit import agentttc, save, traces

WRONG = [writes(BUGGY.replace("a - b", f"a * {number}")) for number in range(12)]
EDITS = [*WRONG, writes(FIXED), writes("def (\n"), writes(f"# Odd.\n{BUGGY}"), "sed -i s/x/y/ a.py"]
# The made-up sandbox cannot look for tests.
EVIDENCE = {"evidence": {"tests": False}}
NO_SANDBOX = {"sandbox": "none"}
# What these decode does not depend on the order in which tokens arrive.
EXACT = [
    {},
    {"n": 5},
    {"waves": {"first": 3, "agreeing": 3}},
    {"waves": False},
    NO_SANDBOX,
    {"evidence": ["static", "consensus"]},
    {"evidence": {"tests": False, "rerun": False, "written": False, "weights": {"strategy": 4}}},
    {"evidence": {"tests": False, "static": False}},
    {"strategy": "mean-confidence", "scope": "full"},
    {"strategy": "vote", "evidence": ["static"]},
    {"preset": "paper-gpt-oss", "trigger": {"min_lines": 4}, "evidence": [], "n": 9},
    {"preset": "baseline", "n": 1},
]
SPECULATIVE = [
    {"preset": "consilience"},
    {"strategy": {"name": "deepconf", "top_k": 5}, "evidence": []},
    {"strategy": {"name": "deepconf-online", "top_k": 5, "warmup": 3}, "evidence": ["static"]},
    {"preset": "fast"},
]


def made_up(seed, n=14):
    rng = random.Random(seed)
    commands = [rng.choice(EDITS + ["cat app.py", None] * bool(place)) for place in range(n)]
    lengths = (rng.randint(280, 420) for _ in commands)
    curves = ([round(rng.uniform(2, 12), 3) for _ in range(length)] for length in lengths)
    return list(map(Trace.of, curves, commands))


def in_sandbox(ran):
    return Workspace(MadeUp(), lambda: ran)


def live(pool, order, ran, settings):
    engine = Writing([pool[place] for place in order], CHECK)
    settings = EVIDENCE | {"early_start": False} | settings | {"n": settings.get("n", len(order))}
    if settings.get("preset") in ("consilience", "fast"):
        del settings["evidence"]
    return replay(engine, workspace=in_sandbox(ran), **settings).record, settings


@pytest.mark.parametrize("seed", range(4))
def test_a_replay_has_the_pick_the_stop_and_the_tokens_of_a_live_step(seed):
    pool, ran = made_up(seed), FAILED_CHECK * (seed % 2)
    recorded = labelled(Writing(pool, CHECK), workspace=in_sandbox(ran), **EVIDENCE)
    orders = orders_of(recorded, 2)
    assert orders[0] == list(range(len(pool))) != orders[1]
    for selector in EXACT + SPECULATIVE:
        for number, order in enumerate(orders):
            record, settings = live(pool, order, ran, selector)
            step, lived = steps(recorded, orders=2, **settings)[number], record.pool
            assert step.winner == order[lived.winner if lived else 0], selector
            assert step.stopped == (lived and lived.stopped), selector
            assert step.sampled == (len(lived.candidates) if lived else 1), selector
            tolerance = 0 if selector in EXACT else 0.05
            assert step.tokens == pytest.approx(record.tokens.decoded, rel=tolerance), selector
            totals = [c.evidence for c in lived.candidates if c.evidence] if lived else []
            assert [terms for _, terms in step.contenders] == [f.terms for f in totals if f.terms]


def test_written_checks_and_the_judge_cost_tokens_only_where_they_would_be_asked_for():
    pool = [Trace.of([5] * 20, command) for command in (writes(FIXED), *WRONG[:3])]
    engine, judged = Writing(pool, CHECK), {"tests": False, "judge": True}
    engine.check.pieces[-1] += "\nBest: A"
    recorded = labelled(engine, workspace=in_sandbox(FAILED_CHECK), evidence=judged)
    reply, answer = len(pool[0].pieces), len(engine.check.pieces)
    settled, unsettled, *_ = steps(recorded)
    assert (settled.tokens, unsettled.tokens) == (reply, 4 * reply + 3 * answer)
    settled, unsettled, *_ = steps(recorded, evidence=judged)
    assert (settled.tokens, unsettled.tokens) == (reply, recorded.tokens.decoded)
    assert steps(recorded, evidence={"written": False})[1].tokens == 4 * reply


def test_an_endless_reply_is_given_up_as_it_would_be_live():
    pool = [Trace.of([5] * (20_000 if at == 3 else 200), WRONG[at]) for at in range(6)]
    (step,) = steps(labelled(pool), orders=1)
    lived = replay(pool, early_start=False).record.tokens.decoded
    assert step.tokens == pytest.approx(lived, rel=0.05) and step.tokens < 2000


def test_every_edit_has_as_many_turns_as_the_draft_and_the_unlabelled_have_none():
    pool = labelled(traces(1), labels=[0, 1, None, 0, 0, 1, 0, 0], edits=[0, 1, 2, 5])
    orders = orders_of(pool)
    assert Counter(order[0] for order in orders) == {0: 2, 1: 2, 5: 2}
    assert all(sorted(order) == [0, 1, 3, 4, 5, 6, 7] for order in orders)
    assert len(set(map(tuple, orders))) == 6


def test_labels_mark_the_picks_and_never_change_them():
    pool = labelled(made_up(0), workspace=in_sandbox(FAILED_CHECK), **EVIDENCE)
    picks = steps(pool)
    for seed in range(3):
        labels = np.random.default_rng(seed).random(14).tolist()
        marked = pool.model_copy(update={"labels": labels})
        outcome = asyncio.run(outcome_on(marked, {}))
        assert steps(marked) == picks
        assert outcome.correct == pytest.approx(np.mean([labels[s.winner] for s in picks]))
        assert outcome.draft == pytest.approx(np.mean([labels[s.draft] for s in picks]))


def test_a_pool_is_refused_only_for_what_the_selector_needs():
    bare = labelled(traces(1), evidence=[])
    assert steps(bare)[0].contenders and "did not count: dry_run" in steps(bare)[0].caveats[0]
    assert "not the top 20" in steps(bare, strategy="deepconf", evidence=[])[0].caveats[0]
    silent = bare.model_copy(deep=True)
    for candidate in silent.pool.candidates:
        candidate.signals = {}
    assert steps(silent, strategy="vote", evidence=[]) == steps(bare, strategy="vote", evidence=[])
    assert "evidence alone" in steps(silent, **NO_SANDBOX)[0].caveats[0]
    for pool, settings, lack in [
        (bare, {"evidence": {"judge": True}}, "the evidence judge"),
        (bare, {"evidence": ["dry_run"]}, "the evidence dry_run"),
        (bare, {"strategy": {"top_k": 20}}, "over the top 20; it has the top 5"),
        (bare, {"strategy": "self-certainty"}, "the signal self_certainty"),
        (bare, {"strategy": "gambit"}, "the scorer's signals"),
        (silent, {"preset": "consilience"}, "the signal confidence"),
        (bare.model_copy(update={"labels": [None] * 8}), {}, "a label"),
    ]:
        with pytest.raises(NotInLogError, match=lack):
            steps(pool, **settings)


def test_a_fork_repeats_its_parent_and_the_outcome_says_so(tmp_path):
    from rig.made_up import random_probe

    pool = labelled([Trace.of([5] * 400, edit) for edit in WRONG[:8]], labels=[0] * 7 + [1])
    signals = [
        ProbeReading({"step_score": [0.9 if c.index == 7 else 0.1] * len(c.pieces)}, [])
        for c in pool.pool.candidates
    ]
    strategy = {"name": "gambit", "scorer": random_probe(tmp_path, "mlp").path}
    outcome = asyncio.run(outcome_on(pool, {"strategy": strategy, "evidence": []}, signals))
    assert (outcome.correct, outcome.draft) == (1, 1 / 8) and outcome.candidates > 8
    assert "repeat its parent" in outcome.caveats[0]


def test_other_processes_give_the_same_outcomes_in_the_same_order(monkeypatch):
    pools = [labelled(traces(seed), [1, 0] * 4, task=str(seed)) for seed in range(5)]
    selectors = {"default": {}, "lacking": {"strategy": "self-certainty"}}

    async def outcomes():
        return [(pool.id, repr(each)) async for pool, each in outcomes_on(pools, selectors)]

    alone = asyncio.run(outcomes())
    monkeypatch.setattr("agentttc.rescore.many._SECONDS_ALONE", 0)
    monkeypatch.setattr("agentttc.rescore.many._MOST_PROCESSES", 1)
    assert asyncio.run(outcomes()) == alone and "NotInLogError" in alone[4][1]


def test_the_command_compares_selectors_with_the_draft_by_task(tmp_path):
    # The surest thought is right in task a, which has three pools, and wrong in task b.
    pool = [Trace.of([3 + place] * 30, WRONG[place]) for place in range(4)]
    right, wrong = labelled(pool, [0, 0, 0, 1], task="a"), labelled(pool, [1, 0, 0, 0], task="b")
    save(tmp_path / "pools.jsonl", right, right, right, wrong)
    (tmp_path / "mine.yaml").write_text("preset: consilience\nstrategy: mean-confidence\n")
    presets = ["--preset", f"baseline,{tmp_path / 'mine.yaml'}"]
    lines = agentttc("rescore", tmp_path, *presets, "--json").stdout.splitlines()
    baseline, mine = map(json.loads, lines)
    assert (baseline["correct"], baseline["candidates"], baseline["gain"]["value"]) == (0.25, 1, 0)
    assert (mine["pools"], mine["tasks"], mine["correct"], mine["draft"]) == (4, 2, 0.5, 0.25)
    assert mine["gain"]["low"] < 0 < mine["gain"]["value"] == 0.25
    shown = agentttc("rescore", tmp_path, *presets, "--set", "n=4").stdout
    assert "50.0%; the draft 25.0%" in shown and "+25.0% (" in shown
    refused = agentttc("rescore", tmp_path, "--strategy", "first,gambit")
    assert "4 left out, for lack of the scorer's signals; give --url" in refused.stdout
    assert refused.error == "no pool could be replayed for gambit"
    assert "own labels" in agentttc("rescore", tmp_path, "--labels", "x").error


def rescored(folder, rows, *options):
    (path := folder / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return json.loads(agentttc("rescore", path, "--json", *options).stdout)


def test_plain_rows_get_a_vote_from_their_text(tmp_path):
    edits = [WRONG[0], writes(FIXED), WRONG[1], writes(f"# Mended.\n{FIXED}")]
    candidates = [{"text": f"```sh\n{edit}\n```", "correct": "+" in edit} for edit in edits]
    row = {"task_id": "a", "messages": [{"role": "user"}], "candidates": candidates}
    result = rescored(tmp_path, [row])
    assert (result["correct"], result["draft"]) == (1, 0.5)


def test_real_rows_with_no_text_give_the_pick_of_a_direct_count(tmp_path):
    rows = shared_rows("pools.jsonl")[:4]
    for candidate in (candidate for row in rows for candidate in row["candidates"]):
        del candidate["text"]
    whole = ([c for c in row["candidates"] if c["finish_reason"] == "stop"] for row in rows)
    surest = [max(each, key=lambda c: np.mean(c["confidence"]))["correct"] for each in whole]
    assert rescored(tmp_path, rows, "--strategy", "mean-confidence")["correct"] == np.mean(surest)


def test_a_log_is_replayed_under_a_preset(tmp_path):
    pool = [Trace.of([5] * 20, WRONG[bool(place)]) for place in range(8)]
    record = replay(pool, preset="best", strategy={"think_first": False}).record
    log = save(tmp_path / "log.jsonl", record)
    options = ["--preset", "consilience", "--set", "n=8", "--strategy", "first"]
    first, best = (
        json.loads(agentttc("rescore", log, "--json", *each).stdout)
        for each in (options, ["--preset", "best"])
    )
    assert record.pool.winner and first["new_winners"] == {record.id: 0}
    assert (best["replayed"], best["winner_changed"]) == (1, 0)
    assert "need labelled pools" in agentttc("rescore", log, "--model", "any").error

"""Evidence in the step flow, on replayed pools with made-up effects."""

import asyncio
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agentttc import ConfigError, TTCConfig, Workspace, load_config
from agentttc.config import explained
from agentttc.errors import SetupError
from agentttc.evidence.sandbox import Change, Result
from agentttc.evidence.settings import switches
from agentttc.rescore import compare as rescore
from rig.replayed import ReplayedEngine, Trace, replay
from tests.evidence.kit import (
    ALL_KINDS,
    BUGGY,
    CHECK,
    FAILED_CHECK,
    FIXED,
    WRONG,
    MadeUp,
    pick,
    pool_of,
    writes,
)

FAILS = "sed -i s/a/b/ app.py"


def notes(record):
    return [candidate.note for candidate in record.pool.candidates]


def test_a_dry_run_rejects_what_fails_changes_nothing_or_breaks_a_file():
    sandbox = MadeUp()
    commands = [FAILS, writes(BUGGY), writes("def add(\n"), writes(WRONG), FAILS, writes(FIXED)]
    record = pick(commands, ["dry_run"], sandbox)
    assert record.pool.winner == 3
    assert notes(record)[:3] == [
        "dry run: failed with exit code 1 and changes no file of the project",
        "dry run: changes no file of the project",
        "dry run: app.py does not parse: '(' was never closed (line 1)",
    ]
    assert [len(scripts) for scripts in sandbox.tried] == [5]  # Equal commands run once.
    assert pick([FAILS, writes(BUGGY)], ["dry_run"]).pool.why.endswith("the draft stands")


def test_a_file_must_compile_and_not_only_parse():
    dedented = writes("def add(a, b):\n    pass\nreturn a + b\n")
    assert "'return' outside function" in notes(pick([dedented, writes(FIXED)], ["dry_run"]))[0]


def test_scratch_files_are_no_effect_unless_they_hold_the_fix():
    script = writes("open('src/app.py', 'a').write('x = 1')\n", "/tmp/fix.py")
    left_over = [Change("/tmp/fix.py", None, b"x"), Change("/testbed/debug.py", None, b"x")]
    ran_for_nothing = f"{script}\npython /tmp/fix.py"
    sandbox = MadeUp(changes={ran_for_nothing: left_over, script: left_over})
    record = pick([ran_for_nothing, script], ["dry_run"], sandbox)
    assert notes(record) == ["dry run: changes no file of the project", ""]


@pytest.mark.parametrize("evidence", [["consensus"], ["dry_run", "consensus"]])
def test_the_largest_group_wins(evidence):
    commands = [writes(WRONG), writes(f"# Mended.\n{FIXED}"), writes(FIXED.replace(" + ", "+"))]
    pool = pick(commands, evidence).pool
    assert pool.winner == 1
    assert [c.evidence.votes for c in pool.candidates] == [1, 2, 2]
    assert pool.candidates[1].evidence.effect.observed == ("dry_run" in evidence)
    assert pool.why.endswith("vote decided against the draft")
    assert [c.evidence.lost_on for c in pool.candidates] == ["vote", None, None]


def test_edits_that_are_only_alike_outvote_one_that_is_not():
    alike = [FIXED.replace("return a + b", f"return {t}(a + b)") for t in ("int", "abs", "round")]
    pool = pick([writes(BUGGY.replace("a - b", "None")), *map(writes, alike)], ALL_KINDS).pool
    assert pool.winner == 1
    assert [c.evidence.votes for c in pool.candidates] == [1] * 4


@pytest.mark.parametrize("evidence", [["dry_run", "rerun"], ALL_KINDS])
def test_comments_alone_lose_to_a_fix(evidence):
    commands = [writes(f"# {word}.\n{BUGGY}") for word in ("Odd", "Check", "Hm")] + [writes(FIXED)]
    assert pick(commands, evidence).pool.winner == 3


def test_a_docstring_that_most_mend_beats_one_change_of_code():
    documented = writes(BUGGY.replace(":\n", ':\n    """Subtract b."""\n'))
    assert pick([writes(WRONG), *[documented] * 7], ALL_KINDS).pool.winner == 1


def test_deleting_what_the_draft_changes_needs_support():
    sandbox = MadeUp(changes={"rm src/app.py": [Change("/testbed/src/app.py", b"x = 1", None)]})

    def winner(deleters):
        commands = [writes(FIXED), *["rm src/app.py"] * deleters]
        return pick(commands, ALL_KINDS, sandbox, strategy={"name": "random"}).pool.winner

    assert (winner(1), winner(2), bool(winner(7))) == (0, 0, True)


@pytest.mark.parametrize(("thought", "winner"), [(30, 0), (300, 1)])
def test_consilience_counts_only_where_the_thought_is_long(thought, winner):
    traces = [Trace.of([5] * thought, writes(WRONG)), Trace.of([1] * thought, writes(FIXED))]
    pool = replay(traces).record.pool
    assert pool.winner == winner
    assert ("strategy" in pool.candidates[1].evidence.terms) == bool(winner)
    assert replay(traces, preset="consilience").record.pool.winner == 1
    assert replay(traces, strategy="mean-confidence").record.pool.winner == 0


def test_a_weight_changes_the_pick():
    commands = [writes(WRONG)] * 3 + [writes(FIXED)]
    on = dict.fromkeys(ALL_KINDS, True) | {"tests": False, "written": False}
    assert pick(commands, on, ran=FAILED_CHECK).pool.winner == 3
    assert pick(commands, on | {"weights": {"mended": 0.1}}, ran=FAILED_CHECK).pool.winner == 0


@pytest.mark.parametrize("evidence", [["rerun"], ALL_KINDS])
def test_passing_the_failed_check_beats_any_majority(evidence):
    sandbox = MadeUp()
    commands = [writes(WRONG)] * 30 + [writes(f"# Mended.\n{WRONG}"), writes(FIXED)]
    pool = pick(commands, evidence, sandbox, FAILED_CHECK).pool
    assert pool.winner == 31 and pool.why.endswith("mended decided against the draft")
    assert len(sandbox.tried[-1]) == 4  # Twice untouched, and once for each effect.
    assert pool.evidence[-1].checks == [CHECK]


def test_an_edit_that_was_not_tried_in_time_is_below_one_that_breaks_nothing():
    class Slow(MadeUp):
        async def try_each(self, scripts, *limits):
            trials = await super().try_each(scripts, *limits)
            return [*trials[:2], None, *trials[3:]] if CHECK in scripts[0] else trials

    commands = [writes(WRONG), writes(WRONG.replace("*", "/"))]
    assert pick(commands, ALL_KINDS, Slow(), FAILED_CHECK).pool.winner == 1


@pytest.mark.parametrize(
    ("ran", "checks"),
    [
        ([("grep -r x .", 1, ""), ("cat nope.py", 1, ""), ("test -f a.py", 1, "")], []),
        ([("pytest", 127, ""), ("python -m pip install x", 1, ""), ("tox", None, "")], []),
        ([(CHECK, 1, ""), (CHECK, 0, "")], [CHECK]),
        ([("perl t/calc.t", 0, ""), ("npm install", 1, "")], ["perl t/calc.t"]),
        (
            [(CHECK, 1, "")] + [(f"go test ./{p}", 0, "") for p in "abcd"],
            [CHECK] + [f"go test ./{p}" for p in "bcd"],
        ),
        ([(f"{FAILS} && {CHECK}", 1, ""), (f"git checkout app.py && {CHECK}", 1, "")], []),
        ([("cd x && pytest -x | tail", 0, "== 1 failed in 2s ==")], ["cd x && pytest -x | tail"]),
        (
            [(f"./runtests.py {i}", 1, "") for i in range(5)],
            [f"./runtests.py {i}" for i in (2, 3, 4)],
        ),
        ([(own := f"{writes(BUGGY, 'repro.py')}\n{CHECK}", 1, "")], [own]),
    ],
)
def test_which_commands_are_checks(ran, checks):
    assert (
        pick([writes(WRONG), writes(FIXED)], ["rerun"], ran=ran).pool.evidence[-1].checks == checks
    )


class Broken:
    async def try_each(self, scripts, timeout, deadline):
        raise SetupError("Docker does not answer")


@pytest.mark.parametrize(("sandbox", "why"), [(None, "no copy"), (Broken(), "does not answer")])
def test_unavailable_evidence_leaves_the_other_terms_to_rank(sandbox, why):
    traces = pool_of(writes(WRONG), writes(FIXED), writes(FIXED))
    workspace = Workspace(sandbox, lambda: FAILED_CHECK)
    record = replay(traces, workspace=workspace, preset="best", evidence=ALL_KINDS).record
    assert (record.outcome, record.pool.winner) == ("selected", 1)
    assert all(why in each.note for each in record.pool.evidence if not each.available)
    assert record.pool.why.endswith("unavailable: dry_run, rerun")


def test_by_default_what_cannot_run_here_is_left_out_with_no_warning(caplog):
    pool = replay(pool_of(writes(WRONG), writes(FIXED), writes(FIXED))).record.pool
    assert [each.kind for each in pool.evidence] == ["effects", "consensus"]
    assert pool.winner == 1 and not caplog.records


def test_no_more_actions_are_finished_than_the_budget():
    commands = [writes(FIXED.replace("+ b", f"+ {i}")) for i in range(12)]
    pool = pick(commands, {"finalists": 4}, early_start=False, sandbox=Broken()).pool
    assert [c.index for c in pool.candidates if c.finish] == [0, 1, 2, 3]


@settings(max_examples=60)
@given(
    seed=st.integers(0, 10**6),
    name=st.sampled_from(
        ["consilience", "random", "vote", "deepconf", "deepconf-online", "slim-sc"]
    ),
    kinds=st.sets(st.sampled_from(ALL_KINDS)),
    finalists=st.sampled_from([2, 3, 16]),
)
def test_timing_never_changes_the_winner_and_a_log_replays_it(seed, name, kinds, finalists):
    rng = random.Random(seed)
    edits = [FAILS, *map(writes, [BUGGY, FIXED, f"#\n{FIXED}", WRONG, "def (\n"])]
    traces = [
        Trace.of([rng.uniform(2, 9) for _ in range(25)], rng.choice(edits + ["ls", None] * bool(i)))
        for i in range(rng.randint(2, 9))
    ]
    shared = {
        "workspace": Workspace(MadeUp(), lambda: [Result(CHECK, 1, "")]),
        "evidence": switches(list(kinds)) | {"finalists": finalists},
        "preset": "best",
    }
    record = replay(ReplayedEngine(traces, jitter=seed), strategy=name, **shared).record
    assert record.outcome == "selected"
    if name in ("consilience", "random", "deepconf"):
        whole = replay(traces, strategy={"name": name, "think_first": False}, **shared)
        assert whole.record.pool.winner == record.pool.winner
        assert asyncio.run(rescore.replay(record.pool, {})).winner == record.pool.winner


def test_rescore_can_leave_evidence_out_but_cannot_gather_it():
    pool = pick([writes(WRONG)] * 2 + [writes(FIXED)], ALL_KINDS, ran=FAILED_CHECK).pool

    def winner(*assignments):
        return asyncio.run(rescore.replay(pool, rescore.changes_from(None, assignments))).winner

    assert (winner(), winner("evidence.rerun=false"), winner("evidence=[]")) == (2, 0, 0)
    with pytest.raises(rescore.NotInLogError, match="the evidence judge"):
        winner("evidence.judge=true")


def test_settings():
    def on(config, has_sandbox=True):
        return [kind.name for kind in config.evidence.kinds(has_sandbox)]

    everything = ["dry_run", "effects", "consensus", "rerun", "tests", "written"]
    assert on(TTCConfig()) == on(load_config("default")) == everything
    assert on(load_config("best"), has_sandbox=False) == ["effects", "consensus"]
    assert on(TTCConfig(evidence={"dry_run": False})) == ["effects", "consensus"]
    assert on(TTCConfig(preset="best", evidence={"judge": True})) == [*everything, "judge"]
    only = TTCConfig(preset="best", evidence=["Dry-Run"])
    assert (on(only), only.evidence.static) == (["dry_run", "effects"], False)
    assert on(load_config("consilience")) == on(load_config("paper-gpt-oss")) == []
    named = TTCConfig(evidence={"checks": ["pytest -x"], "tests": {"budget": 3}, "model": "big"})
    assert TTCConfig(**named.model_dump(mode="json")) == named


@pytest.mark.parametrize(
    ("evidence", "complaint"),
    [
        ("concensus", "did you mean 'consensus'"),
        ({"weights": {"votes": 1}}, "no term is named 'votes'"),
        ({"tests": {"budget": -1}}, "tests.budget"),
        ({"checks": True}, "checks.commands"),
    ],
)
def test_a_mistaken_setting_is_named(evidence, complaint):
    with pytest.raises(ConfigError, match=complaint), explained(TTCConfig, "ttc"):
        TTCConfig(evidence=evidence)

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
from agentttc.rescore import compare as rescore
from rig.replayed import ReplayedEngine, Trace, replay
from tests.evidence.kit import (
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
ALL_KINDS = ["static", "dry_run", "consensus", "rerun"]


def notes(record):
    return [candidate.note for candidate in record.pool.candidates]


def test_a_dry_run_rejects_what_fails_changes_nothing_or_breaks_a_file():
    sandbox = MadeUp()
    commands = [FAILS, writes(BUGGY), writes("def add(\n"), writes(WRONG), FAILS, writes(FIXED)]
    record = pick(commands, ["dry_run"], sandbox)
    assert record.pool.winner == 3
    assert notes(record)[:3] == [
        "dry run: failed with exit code 1",
        "dry run: changes no file of the project",
        "dry run: breaks /testbed/app.py: '(' was never closed (line 1)",
    ]
    assert [len(scripts) for scripts in sandbox.tried] == [5]  # Equal commands run once.
    assert pick([FAILS, writes(BUGGY)], ["dry_run"]).pool.why.endswith("the draft stands")


def test_a_file_must_compile_and_not_only_parse():
    dedented = writes("def add(a, b):\n    pass\nreturn a + b\n")
    assert "'return' outside function" in notes(pick([dedented, writes(FIXED)], ["dry_run"]))[0]


def test_where_all_fail_a_sound_edit_beats_a_draft_that_made_none():
    class EndsWithAFailingTest(MadeUp):
        def _trial(self, script):
            return super()._trial(script)._replace(results=[Result(script[0], 1, "1 failed")])

    def winner(draft):
        commands = [draft, writes("def add(\n"), writes(FIXED)]
        return pick(commands, ["dry_run"], EndsWithAFailingTest()).pool.winner

    assert (winner(FAILS), winner(writes(WRONG))) == (2, 0)


def test_scratch_files_are_no_effect_unless_they_hold_the_fix():
    script = writes("open('src/app.py', 'a').write('x = 1')\n", "/tmp/fix.py")
    left_over = [Change("/tmp/fix.py", None, b"x"), Change("/testbed/debug.py", None, b"x")]
    ran_for_nothing = f"{script}\npython /tmp/fix.py"
    sandbox = MadeUp(changes={ran_for_nothing: left_over, script: left_over})
    record = pick([ran_for_nothing, script], ["dry_run"], sandbox)
    assert notes(record) == ["dry run: changes no file of the project", ""]


@pytest.mark.parametrize("evidence", [["consensus"], ["dry_run", "consensus"]])
def test_the_largest_group_wins_and_the_score_picks_within_it(evidence):
    commands = [writes(WRONG), writes(f"# Mended.\n{FIXED}"), writes(FIXED.replace(" + ", "+"))]
    pool = pick(commands, evidence).pool
    assert pool.winner == 1
    assert [c.evidence.votes for c in pool.candidates] == [1, 2, 2]
    assert pool.candidates[1].evidence.effect.observed == ("dry_run" in evidence)


def test_a_majority_that_changes_only_comments_loses():
    commands = [writes(f"# Try {i}.\n{BUGGY}") for i in range(3)] + [writes(FIXED)]
    assert pick(commands, ["dry_run", "consensus"]).pool.winner == 3


@pytest.mark.parametrize("evidence", [["rerun"], ALL_KINDS])
def test_passing_the_failed_check_beats_a_majority(evidence):
    sandbox = MadeUp()
    commands = [writes(WRONG), writes(f"# Mended.\n{WRONG}"), writes(FIXED)]
    pool = pick(commands, evidence, sandbox, FAILED_CHECK).pool
    assert pool.winner == 2
    assert sandbox.tried[-1] == [(commands[0], CHECK), (commands[2], CHECK)]
    assert pool.evidence[-1].checks == [CHECK]


@pytest.mark.parametrize(
    ("ran", "checks"),
    [
        ([("grep -r x .", 1, ""), ("cat nope.py", 1, ""), ("test -f a.py", 1, "")], []),
        ([("pytest", 127, ""), ("python -m pip install x", 1, ""), ("tox", None, "")], []),
        ([(CHECK, 1, ""), (CHECK, 0, "")], []),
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
        pick([writes(WRONG), writes(FIXED)], ["rerun"], ran=ran).pool.evidence[0].checks == checks
    )


def test_rewriting_the_check_does_not_pass_it():
    cheat = writes(WRONG + "# +\n")
    changes = [Change("/testbed/app.py", BUGGY.encode(), WRONG.encode())]
    sandbox = MadeUp(changes={cheat: [*changes, Change("/testbed/repro.py", b"assert 0", b"")]})
    assert pick([cheat, writes(FIXED)], ALL_KINDS, sandbox, FAILED_CHECK).pool.winner == 1


class Broken:
    async def try_each(self, scripts, timeout, deadline):
        raise SetupError("Docker does not answer")


@pytest.mark.parametrize(("sandbox", "why"), [(None, "no copy"), (Broken(), "does not answer")])
def test_unavailable_evidence_leaves_the_strategy_to_rank(sandbox, why):
    traces = pool_of(writes(FIXED), FAILS, writes(WRONG))
    traces[1] = Trace.of([1] * 20, FAILS)
    workspace = Workspace(sandbox, lambda: FAILED_CHECK)
    record = replay(traces, workspace=workspace, evidence=["dry_run", "rerun"]).record
    assert (record.outcome, record.pool.winner) == ("selected", 1)
    assert all(not each.available and why in each.note for each in record.pool.evidence)
    assert record.pool.why.endswith("unavailable: dry_run, rerun")


def test_no_more_actions_are_finished_than_the_budget():
    commands = [writes(FIXED.replace("+ b", f"+ {i}")) for i in range(12)]
    pool = pick(commands, {"consensus": True, "finalists": 4}, early_start=False).pool
    assert [c.index for c in pool.candidates if c.finish] == [0, 1, 2, 3]


class Judging(ReplayedEngine):
    """Likes whatever comes first, and a `+` a little."""

    async def next_token(self, request, opening):
        a, b = opening.split("Edit B:")
        return [(" A", -0.1 - 0.5 * ("+" in b)), (" B", -3 - 0.5 * ("+" in a)), ("the", -9)]


def test_the_judge_is_not_swayed_by_order():
    for commands, winner in [([WRONG, FIXED], 1), ([FIXED, WRONG], 0)]:
        record = replay(Judging(pool_of(*map(writes, commands))), evidence=["judge"]).record
        assert record.pool.winner == winner
        assert record.pool.candidates[winner].evidence.preference > 0.6
        assert record.tokens.decoded == 2 + sum(len(c.token_ids) for c in record.pool.candidates)


@settings(max_examples=60)
@given(
    seed=st.integers(0, 10**6),
    name=st.sampled_from(
        ["consilience", "random", "vote", "deepconf", "deepconf-online", "slim-sc"]
    ),
    kinds=st.sets(st.sampled_from([*ALL_KINDS, "judge"])),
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
        "evidence": {"static": False, "finalists": finalists} | dict.fromkeys(kinds, True),
    }
    record = replay(Judging(traces, jitter=seed), strategy=name, **shared).record
    assert record.outcome == "selected"
    if name in ("consilience", "random", "deepconf"):
        whole = replay(Judging(traces), strategy={"name": name, "think_first": False}, **shared)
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
    best = load_config("best").evidence
    assert best.dry_run and not best.judge
    assert TTCConfig(preset="best", evidence={"judge": True}).evidence.rerun
    only = TTCConfig(preset="best", evidence=["Dry-Run"]).evidence
    assert (only.dry_run, only.static, only.rerun) == (True, False, False)
    assert not load_config("paper-gpt-oss").evidence.static
    with pytest.raises(ConfigError, match="did you mean 'consensus'"), explained(TTCConfig, "ttc"):
        TTCConfig(evidence="concensus")

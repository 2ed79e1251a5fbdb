import json
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.console import Console

from agentttc.adapters.demo.display import Display
from agentttc.view.pools import Detail, pool_view
from agentttc.view.standings import ranked, reason_for
from rig.replayed import Trace
from tests.evidence.kit import FIXED, WRONG, pick, writes
from tests.view.kit import agentttc, replay, save, traces

FIRST_FORMAT = Path(__file__).parents[1] / "core" / "formats" / "selections-v1.jsonl"


@pytest.fixture
def record():
    return replay(traces(1)).record


def test_a_private_page_goes_beside_the_log_and_a_summary_to_the_terminal(tmp_path, record):
    done = agentttc("view", save(tmp_path / "log.jsonl", record))
    assert (tmp_path / "log.html").stat().st_mode & 0o777 == 0o600
    assert (tmp_path / "log.html").as_uri() in done.stdout
    assert f"{record.tokens.decoded:,}" in done.stdout


def test_one_step_in_the_terminal_cannot_drive_it(tmp_path):
    record = replay([Trace.of([5] * 30, "sed -i s/a/[red]\x1b[2J/ app.py")] * 2).record
    text = agentttc("view", save(tmp_path / "log.jsonl", record), "--step", record.id[:8]).stdout
    assert "draft: won" in text and r"s/a/[red]\x1b[2J/" in text and "\x1b" not in text


def test_a_log_with_a_torn_last_line_opens(tmp_path, record, caplog):
    log = save(tmp_path / "log.jsonl", record, record)
    log.write_bytes(log.read_bytes()[:-500])
    assert json.loads(agentttc("view", log, "--json").stdout)["steps"] == 1
    assert "line 2 was cut off" in caplog.text


def test_a_log_of_the_first_format_opens(tmp_path):
    summary = json.loads(agentttc("view", FIRST_FORMAT, "-o", tmp_path / "a.html", "--json").stdout)
    assert summary["steps"] == len(FIRST_FORMAT.read_text().splitlines())


@pytest.mark.parametrize("command", ["view", "rescore"])
def test_what_cannot_be_read_is_refused_by_name_and_costs_no_page(tmp_path, record, command):
    log = save(tmp_path / "log.jsonl", record, record.model_copy(update={"version": 3}))
    (tmp_path / "log.html").write_text("earlier")
    assert f"{log}, line 2 has log format version 3" in agentttc(command, log).error
    assert (tmp_path / "log.html").read_text() == "earlier"
    assert "holds no selections.jsonl" in agentttc(command, tmp_path).error
    assert "cannot read" in agentttc(command, tmp_path / "absent.jsonl").error
    assert "has no " in agentttc(command, save(tmp_path / "empty.jsonl")).error


@pytest.mark.parametrize("name", ["log.jsonl", "log.html"])
def test_the_page_never_replaces_the_log(tmp_path, record, name):
    log = save(tmp_path / name, record)
    before = log.read_bytes()
    assert "left alone" in agentttc("view", log, "-o", log).error
    assert log.read_bytes() == before


@given(st.integers(), st.integers(1, 200))
def test_thinning_keeps_each_curves_means_and_the_windows_keep_the_score(seed, points):
    pool = traces(seed, n=3)
    pool[0].confidence[3] = float("nan")
    record = replay(pool).record

    view = pool_view(record, record.pool, Detail(points, characters=10, output=10))

    low, high = view["ranges"]["confidence"]
    for shown in view["candidates"]:
        values = np.array(record.pool.candidates[shown["index"]].signals["confidence"], dtype=float)
        levels, stride = shown["curves"]["confidence"], view["stride"]
        assert len(levels) <= points
        last = low + levels[-1] / view["levels"] * (high - low)
        assert last == pytest.approx(np.nanmean(values[(len(levels) - 1) * stride :]), abs=0.03)
        if shown["score"] is not None:
            opening, closing = (window["mean"] for window in shown["windows"])
            assert closing - 3 * opening == pytest.approx(shown["score"], abs=0.003)


@pytest.mark.parametrize(
    ("strategy", "name"),
    [
        ({"name": "deepconf", "metric": "tail"}, "tail"),
        ({"name": "deepconf", "metric": "tail", "tail": 10_000}, "tail"),
        ({"name": "mean-confidence"}, "scored"),
    ],
)
def test_a_score_that_is_one_mean_is_that_of_the_window_shown(strategy, name):
    record = replay(traces(0, n=3), strategy=strategy).record

    view = pool_view(record, record.pool, Detail(points=10, characters=10, output=10))

    scored = [shown for shown in view["candidates"] if shown["score"] is not None]
    assert scored
    for shown in scored:
        (window,) = shown["windows"]
        assert (window["name"], window["end"]) == (name, shown["scored"])
        assert window["mean"] == pytest.approx(shown["score"], abs=0.001)


@given(
    st.integers(),
    st.sampled_from(["consilience", "vote", "random", "deepconf"]),
    st.sampled_from([[], {"consensus": True, "finalists": 2}, ["consensus"]]),
)
def test_the_winner_is_first_and_every_loser_has_a_reason(seed, strategy, evidence):
    pool = replay(traces(seed), strategy=strategy, evidence=evidence).record.pool
    winner, *losers = ranked(pool)
    assert winner.fate == "won"
    for loser in losers:
        assert (reason := reason_for(pool, loser))
        if loser.evidence and loser.evidence.lost_on:
            assert f"{loser.evidence.lost_on} by " in reason
        elif winner.evidence and not loser.evidence and not loser.note:
            assert reason.startswith("not tried")


def test_the_summary_says_where_evidence_was_unavailable(tmp_path):
    had = pick([writes(FIXED), writes(WRONG)], ["dry_run", "consensus"])
    lacked = replay(traces(1), evidence=["dry_run", "consensus"]).record
    assert "unavailable" not in agentttc("view", save(tmp_path / "log.jsonl", had)).stdout
    text = agentttc("view", save(tmp_path / "log.jsonl", had, lacked, lacked)).stdout
    (warning,) = (line for line in text.splitlines() if "unavailable" in line)
    assert "dry_run was unavailable in 2 of the 3 " in warning and "no copy" in warning


def test_the_demo_says_in_full_why_a_draft_was_rejected():
    console = Console(width=80, record=True)
    Display(console).fanout(pick([writes("def add(\n"), writes(FIXED)], ["static"]))
    text = " ".join(console.export_text().split())
    assert "did not pass (static check: app.py does not compile: '(' was never closed" in text
    assert "The winner: candidate 1" in text


def test_runs_in_one_folder_keep_their_episodes_apart(tmp_path, record):
    for run in ("first", "second"):
        save(tmp_path / run / "selections.jsonl", record, record)
    summary = json.loads(agentttc("view", tmp_path, "--json").stdout)
    assert (summary["episodes"], summary["steps"]) == (2, 4)


def test_one_step_is_found_without_parsing_the_others(tmp_path, record):
    successor = record.model_copy(update={"id": "f" * 32, "error": f"after {record.id}"})
    log = save(tmp_path / "log.jsonl", successor, record)
    log.write_text('{"version":1}\n' + log.read_text())
    assert (
        json.loads(agentttc("view", log, "--step", record.id, "--json").stdout)["id"] == record.id
    )
    assert "has no record" in agentttc("view", log, "--step", "e" * 32).error


@pytest.mark.parametrize("command", ["view", "rescore"])
def test_with_no_argument_the_default_log_is_read(tmp_path, monkeypatch, record, command):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    assert "no agent has written the default log yet" in agentttc(command).error
    save(tmp_path / "agentttc" / "selections.jsonl", record)
    done = agentttc(command)
    assert done.stdout and not done.error


def test_the_version_is_the_installed_one():
    assert agentttc("--version").stdout == f"agentttc {version('agentttc')}\n"

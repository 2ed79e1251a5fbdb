import json
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentttc import LogError, StepRecord, TTCConfig, read_log, with_requests
from agentttc.log.records import StepSeconds, TokenCounts
from agentttc.log.writer import SelectionLog
from rig.replayed import Trace, replay

FORMATS = Path(__file__).parent / "formats"


def record(name, episode="e"):
    return StepRecord(
        id=name,
        episode=episode,
        step=0,
        time=0,
        model="m",
        engine="chat",
        outcome="draft",
        tokens=TokenCounts(),
        seconds=StepSeconds(total=0, draft=0),
    )


def request(*texts, **fields):
    return {"messages": [{"role": "user", "content": text} for text in texts], **fields}


def test_a_step_is_on_disk_whole_and_private_by_default():
    log = TTCConfig().log
    step = replay([Trace.of([5.0] * 20), Trace.of([3.0] * 19 + [float("nan")])], log=log)
    (stored,) = read_log(log)
    assert stored.model_dump_json() == step.record.model_dump_json()
    assert stored.pool.candidates[1].signals["confidence"][18:20] == [3.0, None]
    assert log.stat().st_mode & 0o077 == 0


@given(
    st.lists(
        st.tuples(st.sampled_from("ab"), st.lists(st.sampled_from("xyz\u2028\n")), st.booleans()),
        max_size=8,
    )
)
def test_every_prompt_comes_back_however_histories_change(tmp_path_factory, steps):
    log = SelectionLog(tmp_path_factory.mktemp("log") / "log.jsonl")
    requests = [request(*texts, **({"top_p": 0.5} if odd else {})) for _, texts, odd in steps]
    for number, (episode, _, _) in enumerate(steps):
        log.append(record(str(number), episode), requests[number])
    assert [whole for _, whole in with_requests(read_log(log.path))] == requests


def test_a_history_is_stored_once(tmp_path):
    log = SelectionLog(tmp_path / "log")
    texts = [f"{number} " + "x" * 10_000 for number in range(50)]
    for length in range(1, 51):
        log.append(record(str(length)), request(*texts[:length]))
    assert log.path.stat().st_size < 1.1 * 50 * 10_000


def test_a_rotated_log_stands_alone(tmp_path):
    log = SelectionLog(tmp_path / "log")
    log.append(record("1"), request("a"))
    log.path.rename(tmp_path / "old")
    log.append(record("2"), request("a", "b"))
    assert [whole for _, whole in with_requests(read_log(log.path))] == [request("a", "b")]


@pytest.mark.parametrize("kept", [3, 40, -2])
def test_a_torn_line_costs_only_itself(tmp_path, kept):
    log = SelectionLog(tmp_path / "log")
    log.append(record("1"), request("é"))
    line = log.path.read_bytes()
    log.path.write_bytes(line + line[:kept])
    assert [r.id for r in read_log(log.path)] == ["1"]
    log.append(record("2"), request("a"))
    assert [r.id for r in read_log(log.path)] == ["1", "2"]


def test_processes_killed_while_they_share_a_log_lose_no_returned_step(tmp_path):
    code = """
import itertools, pathlib, sys
from tests.core.test_log import SelectionLog, record, request
log = SelectionLog(pathlib.Path(sys.argv[1]))
for number in itertools.count():
    name = f"{sys.argv[2]}-{number}"
    log.append(record(name, sys.argv[2]), request(name * 20_000))
    print(name, flush=True)
"""
    root = Path(__file__).parents[2]
    writers = [
        subprocess.Popen(
            [sys.executable, "-c", code, tmp_path / "log", name],
            stdout=subprocess.PIPE,
            text=True,
            cwd=root,
        )
        for name in "ab"
    ]
    written = {writer.stdout.readline().strip() for _ in range(30) for writer in writers}
    for writer in writers:
        writer.kill()
        written.update(writer.communicate()[0].splitlines()[:-1])
    assert written <= {r.id for r, _ in with_requests(read_log(tmp_path / "log"))}


def test_a_log_as_an_editor_saves_it(tmp_path):
    lines = [record(name).model_dump_json() for name in "12"]
    (tmp_path / "log").write_text("\ufeff" + "\r\n\r\n".join(lines))
    assert [r.id for r in read_log(tmp_path / "log")] == ["1", "2"]


@pytest.mark.parametrize(
    ("line", "said"),
    [
        (json.dumps({"version": 99}), "version 99.*upgrade"),
        ("hello", "line 1 is not a selection record"),
        ('{"tool": "bash"}', "line 1 is not a selection record"),
    ],
)
def test_other_files_are_refused_by_name(tmp_path, line, said):
    (tmp_path / "log").write_text(line)
    with pytest.raises(LogError, match=said):
        list(read_log(tmp_path / "log"))


def test_a_log_that_cannot_be_written_is_refused_before_any_request(tmp_path):
    with pytest.raises(LogError, match=r"ttc\.log"):
        SelectionLog(tmp_path)


def test_a_full_disk_does_not_lose_the_reply(caplog):
    if not Path("/dev/full").exists():
        pytest.skip("needs /dev/full")
    assert replay([Trace.of([5.0])], log="/dev/full").response["choices"]
    assert "No space left" in caplog.text


def test_a_version_1_log_opens_whole():
    path = FORMATS / "selections-v1.jsonl"
    steps = list(with_requests(read_log(path)))
    for line, (stored, _) in zip(path.read_text().splitlines(), steps, strict=True):
        assert stored.model_dump(mode="json", exclude_unset=True) == json.loads(line)
    assert [stored.outcome for stored, _ in steps] == ["routine", "selected", "selected"]
    assert len(steps[2][1]["messages"]) == 5

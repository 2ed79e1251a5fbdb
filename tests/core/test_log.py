import json
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentttc import LogError, StepRecord, TTCConfig, read_log, with_requests
from agentttc.log import writer
from agentttc.log.records import StepSeconds, TokenCounts
from agentttc.log.sources import logs_in
from agentttc.log.writer import MemoryLog, SelectionLog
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


@given(st.lists(st.lists(st.sampled_from("wxyz"), max_size=8), max_size=6))
def test_long_messages_come_back_however_they_move(histories):
    log = MemoryLog()
    requests = [request(*(letter * 5000 for letter in history)) for history in histories]
    for number, each in enumerate(requests):
        log.append(record(str(number)), each)
    assert [whole for _, whole in with_requests(log.records())] == requests
    assert all(r.version == (2 if r.prompt.reused else 1) for r in log.records())


@pytest.mark.parametrize(
    "rewrite",
    [
        lambda texts: [f"It is {len(texts)} o'clock.", *texts],
        lambda texts: ["(elided)"] * len(texts[:-20]) + texts[-20:],
        lambda texts: texts[-100:],
    ],
)
def test_a_history_is_stored_once_when_its_start_changes(rewrite):
    log, texts = MemoryLog(), [f"{number} " + "x" * 2000 for number in range(300)]
    for length in range(1, 301):
        log.append(record(str(length)), request(*rewrite(texts[:length])))
    assert sum(map(len, log.lines)) < 1.3 * 300 * 2000


def test_only_the_default_log_is_bounded(tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "DEFAULT_LOG_BYTES", 20_000)
    default, named = TTCConfig().log, tmp_path / "log"
    for path in default, named:
        # Two writers, so that each must notice the other's rotations.
        logs = [writer.log_at(path), writer.log_at.__wrapped__(path)]
        for number in range(100):
            logs[number % 7 % 2].append(record(str(number)), request("a", str(number) * 1000))
    assert len(list(read_log(named))) == 100
    assert sum(part.stat().st_size for part in default.parent.iterdir()) < 50_000
    steps = [step for part in logs_in(default) for step in with_requests(read_log(part))]
    assert len(steps) > 10 and [int(r.id) for r, _ in steps] == list(range(100))[-len(steps) :]
    assert all(whole == request("a", r.id * 1000) for r, whole in steps)


@pytest.mark.parametrize("damage", [b"\0" * 512, b"\xff\xfe junk", b'{"tool": "bash"}', b"[1]"])
@pytest.mark.parametrize("place", [0, 1, 2])
@pytest.mark.parametrize("end", [b"\n", b""])
def test_a_damaged_line_costs_only_itself(tmp_path, caplog, damage, place, end):
    lines = [record(name).model_dump_json().encode() + b"\n" for name in "12"]
    lines.insert(place, damage + end)
    (tmp_path / "log").write_bytes(b"".join(lines))
    assert [r.id for r in read_log(tmp_path / "log")] == ["1", "2"]
    assert f"line {place + 1} was cut off or damaged" in caplog.text


def test_a_lost_record_costs_only_the_requests_that_build_on_it(caplog):
    log = MemoryLog()
    for name, episode in zip("1234", "aaab", strict=True):
        log.append(record(name, episode), request("task", name))
    del log.lines[0]
    assert [whole for _, whole in with_requests(log.records())] == [
        None,
        None,
        request("task", "4"),
    ]
    assert caplog.text.count("which is missing") == 1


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
    written = {process.stdout.readline().strip() for _ in range(30) for process in writers}
    for process in writers:
        process.kill()
        written.update(process.communicate()[0].splitlines()[:-1])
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

import json
import subprocess
import sys
from itertools import chain
from pathlib import Path

import pytest
from typer.testing import CliRunner

from agentttc.cli import build_app
from agentttc.errors import InputError
from agentttc.trigger.memory import Memory

EDIT = "sed -i 1d shapes.py"
COMMANDS = ["echo 'print(1)' > shapes.py", EDIT, "sed -i 1d pkg/core.py"]


def row(command):
    return json.dumps({"tool": "bash", "arguments": {"command": command}})


@pytest.fixture
def detect(tmp_path):
    def run(text, *options):
        path = tmp_path / "steps.jsonl"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        arguments = ["detect", str(path), *options]
        result = CliRunner().invoke(build_app(arguments), arguments, catch_exceptions=False)
        return [json.loads(line) for line in result.stdout.splitlines()], result.stderr

    return run


def test_rows_are_unrelated(detect):
    verdicts, summary = detect("\n".join(map(row, COMMANDS)))
    assert [verdict["critical"] for verdict in verdicts] == [False, True, True]
    assert verdicts[2] == {
        "line": 3,
        "critical": True,
        "reason": "edits pkg/core.py: 1 line",
        "paths": ["pkg/core.py"],
        "lines": 1,
    }
    assert summary.startswith("2 of 3 steps would fan out (66.7%): 65 samples at n = 32")


def test_files_as_people_save_them(detect):
    quoted = json.dumps({"id": "x", "tool": "bash", "arguments": json.dumps({"command": EDIT})})
    verdicts, _ = detect(f"\ufeff{row('ls')}\r\n\r\n  {quoted}\r\n\r\n")
    assert [(v["line"], v.get("id"), v["critical"]) for v in verdicts] == [
        (1, None, False),
        (3, "x", True),
    ]
    verdicts, _ = detect(f"[{row('ls')},\n{row(EDIT)}]")
    assert [(v["step"], v["critical"]) for v in verdicts] == [(1, False), (2, True)]
    assert detect("") == ([], "0 of 0 steps would fan out\n")


def as_tool_call(command):
    function = {"name": "bash", "arguments": json.dumps({"command": command})}
    return {"content": None, "tool_calls": [{"function": function}]}


@pytest.mark.parametrize(
    "reply",
    [
        as_tool_call,
        lambda command: {"content": "<x>", "extra": {"actions": [{"command": command}]}},
        lambda command: {"content": f"THOUGHT: so\n\n```bash\n{command}\n```"},
    ],
)
@pytest.mark.parametrize("indent", [None, 2])
def test_a_trajectory_is_one_conversation(detect, reply, indent):
    messages = [{"role": "system", "content": f"```bash\n{EDIT}\n```"}]
    for command in COMMANDS:
        messages += [{"role": "assistant", **reply(command)}, {"role": "user", "content": "ok"}]
    verdicts, _ = detect(json.dumps({"info": {}, "messages": messages}, indent=indent))
    assert [(v["step"], v["critical"]) for v in verdicts] == [(1, False), (2, False), (3, True)]


def as_item(command):
    arguments = json.dumps({"command": ["bash", "-lc", command]})
    return {"type": "function_call", "name": "shell", "arguments": arguments}


def mini_responses(commands):
    turns = [
        [{"object": "response", "output": [as_item(c)]}, {"type": "function_call_output"}]
        for c in commands
    ]
    return [{"messages": [{"role": "user"}, *chain(*turns)], "trajectory_format": "mini"}]


def swe_agent(commands):
    history = [{"role": "assistant", "action": command} for command in commands]
    shown = {"role": "assistant", "action": EDIT, "is_demo": True}
    return [{"trajectory": [{"action": c} for c in commands], "history": [shown, *history]}]


def openhands(commands):
    events = [{"source": "agent", "action": "system", "args": {}}]
    for command in commands:
        events.append({"source": "agent", "action": "run", "args": {"command": command}})
        events.append({"source": "agent", "observation": "run", "content": ""})
    return [{"instance_id": "x", "history": events}]


def openhands_sdk(commands):
    event = {"kind": "ActionEvent", "source": "agent", "tool_name": "terminal"}
    return [[event | {"action": {"command": command}} for command in commands]]


def codex(commands):
    said = {"type": "message", "role": "assistant", "content": [{"type": "output_text"}]}
    yield {"type": "session_meta", "payload": {"id": "s"}}
    for command in commands:
        for item in said, as_item("ls"), as_item(command), {"type": "function_call_output"}:
            yield {"type": "response_item", "payload": item}
            yield {"type": "event_msg", "payload": {"type": "token_count"}}


def claude_code(commands):
    yield {"type": "summary", "summary": "A fix"}
    for command in commands:
        call = {"type": "tool_use", "name": "Bash", "input": {"command": command}}
        for block in {"type": "text", "text": f"```bash\n{COMMANDS[2]}\n```"}, call:
            yield {"type": "assistant", "message": {"id": command, "content": [block]}}
        yield {"type": "user", "message": {"role": "user", "content": [{"type": "tool_result"}]}}


def atif(commands):
    calls = [{"function_name": "bash_command", "arguments": {"keystrokes": c}} for c in commands]
    steps = [{"step_id": 2, "source": "agent", "tool_calls": [call]} for call in calls]
    return [{"schema_version": "ATIF-v1.2", "steps": [{"step_id": 1, "source": "user"}, *steps]}]


def function_tags(commands):
    tags = "<function=execute_bash>\n<parameter=command>{}</parameter>\n</function>"
    return [[{"role": "assistant", "content": tags.format(command)} for command in commands]]


@pytest.mark.parametrize(
    "saved_by",
    [mini_responses, swe_agent, openhands, openhands_sdk, codex, claude_code, atif, function_tags],
)
def test_other_agents_files_give_a_step_for_each_reply(detect, saved_by):
    verdicts, _ = detect("\n".join(map(json.dumps, saved_by(COMMANDS))))
    assert [(v["step"], v["critical"]) for v in verdicts] == [(1, False), (2, False), (3, True)]


def test_the_editors_of_early_agents_are_read(detect):
    edit = "edit 1:1\nx = 1\nend_of_edit"
    commands = ["create reproduce.py", edit, "open pkg/core.py 120", edit]
    verdicts, _ = detect(json.dumps(*swe_agent(commands)))
    assert [v["paths"] for v in verdicts] == [[], [], [], ["pkg/core.py"]]

    cells = ["create_file('reproduce.py')", "edit_file_by_replace(\n'pkg/core.py', 'a', 'b')"]
    events = [{"source": "agent", "action": "run_ipython", "args": {"code": c}} for c in cells]
    verdicts, _ = detect(json.dumps({"history": [[event, {}] for event in events]}))
    assert [v["paths"] for v in verdicts] == [[], ["pkg/core.py"]]


def test_a_run_s_folder_gives_the_steps_of_its_trajectories():
    run = Path(__file__).parents[1] / "formats/c48bd0f/run"
    result = CliRunner().invoke(build_app(["detect"]), ["detect", str(run)])
    verdicts = [json.loads(line) for line in result.stdout.splitlines()]
    assert {v["file"] for v in verdicts} == {"arms/best/0/toy__calc-0/toy__calc-0.traj.json"}
    assert sum(v["critical"] for v in verdicts) == 1


@pytest.mark.parametrize(
    "value",
    [
        [{"role": "assistant", "content": "<change file='a.py'>x</change>"}],
        [{"role": "model", "parts": [{"functionCall": {"name": "replace"}}]}],
        {"type": "item.completed", "item": {"type": "file_change"}},
    ],
)
def test_a_file_with_no_known_action_is_refused(detect, value):
    with pytest.raises(InputError, match="no action in a form that detect knows"):
        detect(json.dumps(value))


def test_unknown_tools_are_named_and_never_priced_at_nothing(detect):
    unknown = json.dumps({"tool": "mend", "arguments": {"where": "pkg/core.py"}})
    _, summary = detect(f"{row('ls')}\n{unknown}")
    assert "%" not in summary and "mend (1)" in summary
    _, summary = detect(f"{row(EDIT)}\n{unknown}")
    assert "50.0%" in summary and "mend (1)" in summary


def test_each_action_of_a_trajectory_is_learnt_once(detect, monkeypatch):
    learnt = []
    monkeypatch.setattr(Memory, "learn", lambda _, trace: learnt.append(trace))
    detect(json.dumps(*function_tags([f"sed -i 1d pkg/m{number}.py" for number in range(100)])))
    assert len(learnt) == 99


@pytest.mark.parametrize(
    "bad",
    [b'{"tool": "bash",', b"ls", b"7", b"[1]", b'{"tool": "bash"}', b'{"arguments": {}}', b"\xff"],
)
def test_a_malformed_row_is_an_error_with_its_line(detect, bad):
    with pytest.raises(InputError, match=r"steps\.jsonl, line 3: "):
        detect(b"\n".join([row("ls").encode(), b"", bad, row("ls").encode()]))


def test_config_and_model(detect, tmp_path):
    config = tmp_path / "ttc.yaml"
    config.write_text("n: 4\ntrigger: {min_lines_by_model: {qwen: 100}}")
    assert "4 samples" in detect(row(EDIT), "--config", str(config))[1]
    assert not detect(row(EDIT), "-c", str(config), "--model", "Qwen3")[0][0]["critical"]


def test_standard_input_and_the_error_line():
    command = [sys.executable, "-m", "agentttc", "detect", "-"]
    result = subprocess.run(command, input=f"{row('ls')}\nnope", text=True, capture_output=True)
    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr.startswith("error: -, line 2: not valid JSON")

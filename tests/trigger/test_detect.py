import json
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from agentttc.cli import build_app
from agentttc.errors import InputError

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

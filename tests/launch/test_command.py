"""`agentttc launch` around a made-up agent: its terminal, signals, exit code and errors."""

import json
import os
import pty
import signal
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from agentttc.adapters.launch import foreground
from agentttc.adapters.launch.agents import AGENTS, ProxyAccess, program_named
from rig.agents import LAUNCH
from rig.proxy import environment, until
from rig.scripted import MODEL

WAITS = """
import json, os, signal, sys, time
signal.signal(signal.SIGINT, lambda *_: open("interrupted", "w").close())
seen = {"arguments": sys.argv[1:], "terminal": [os.isatty(n) for n in range(3)], **os.environ}
json.dump(seen, open("writing", "w"))
os.rename("writing", "seen.json")
time.sleep(60)
"""


@pytest.fixture
def start(tmp_path, scripted):
    """Starts `launch` in a new folder, with this Python program on PATH as `qwen`."""
    (tmp_path / "bin").mkdir()

    def start(program, *options, prefix=(), **streams):
        (agent := tmp_path / "bin" / "qwen").write_text(f"#!{sys.executable}\n{program}")
        agent.chmod(0o755)
        variables = environment(PATH=f"{agent.parent}:/usr/bin:/bin", VLLM_API_KEY="upstreams-key")
        command = [*prefix, *LAUNCH, "--upstream", scripted.url, *options]
        streams = streams or dict.fromkeys(["stdout", "stderr"], subprocess.PIPE)
        return subprocess.Popen(command, cwd=tmp_path, env=variables, text=True, **streams)

    return start


def test_the_agent_has_the_terminal_and_the_proxy_outlasts_ctrl_c(start, scripted, tmp_path):
    keyboard, terminal = pty.openpty()
    login = "import os, sys; os.login_tty(0); os.execv(sys.argv[1], sys.argv[1:])"
    prefix = [sys.executable, "-c", login]
    with start(WAITS, "qwen-code", "--", "--help", "-c", prefix=prefix, stdin=terminal) as launch:
        until((tmp_path / "seen.json").exists, 60)
        seen = json.loads((tmp_path / "seen.json").read_text())
        assert seen["terminal"] == [True] * 3 and seen["arguments"][-3:] == [MODEL, "--help", "-c"]
        os.write(keyboard, b"\x03")
        until((tmp_path / "interrupted").exists)

        url, key = f"{seen['arguments'][3]}/chat/completions", seen["OPENAI_API_KEY"]
        request = {"model": MODEL, "messages": [{"role": "user", "content": "Hi"}]}
        assert httpx.post(url, json=request).status_code == 401
        assert httpx.post(url, json=request, headers={"Authorization": f"Bearer {key}"}).is_success
        assert scripted.requests[-1][1]["Authorization"] == "Bearer upstreams-key"
        assert b"no token API" not in os.read(keyboard, 2**16)

        launch.terminate()
        assert launch.wait(30) == 128 + signal.SIGTERM
    *_, warning, last = os.read(keyboard, 2**16).decode().splitlines()
    assert "no token API" in warning
    assert last.startswith("agentttc: Replaced 0 of 0 edits") and last.endswith("agentttc view")
    os.close(keyboard)
    os.close(terminal)


def test_stdout_and_the_exit_code_are_the_agents(start, tmp_path):
    launch = start("print('answer'); exit(3)", "qwen", "--log", "my log")
    output, errors = launch.communicate()
    assert (output, launch.returncode) == ("answer\n", 3)
    assert errors.endswith(f"agentttc view '{tmp_path}/my log'\n")


@pytest.mark.parametrize(
    ("agent", "complaint"),
    [
        ("vim", "give one of codex, claude, opencode, qwen, aider, mini"),
        ("qwen", "lists 2 models, such as acme/coder, other; name one with --model"),
        ("opencode", "install opencode with: npm install -g opencode-ai"),
    ],
)
def test_what_stops_the_start_is_explained(start, scripted, agent, complaint):
    scripted.models.append({"id": "other"})
    launch = start("print('started')", agent)
    output, errors = launch.communicate()
    assert (output, launch.returncode) == ("", 1) and complaint in errors


@pytest.mark.parametrize("name", AGENTS)
def test_the_key_is_no_argument(name, tmp_path):
    proxy = ProxyAccess("http://127.0.0.1:1/v1", "the-key", MODEL, None, tmp_path)
    arguments, variables = AGENTS[program_named(AGENTS[name].title)].invocation(proxy)
    assert "the-key" in str(variables) and "the-key" not in str(arguments)


def test_uvxs_python_does_not_hide_the_users(monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:/usr/bin")
    monkeypatch.setenv("UV", "/usr/bin/uv")
    monkeypatch.delenv("VIRTUAL_ENV", raising=False)
    assert foreground.users_variables()["PATH"] == "/usr/bin"
    monkeypatch.setenv("VIRTUAL_ENV", sys.prefix)
    assert foreground.users_variables()["PATH"] == os.environ["PATH"]

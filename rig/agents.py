"""Real agents on a small bug, with a scripted model and no network but loopback.

The model's draft is wrong, and three siblings make the right change in different words.
"""

import ctypes
import fcntl
import itertools
import json
import os
import socket
import struct
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from rig.scripted import Reply

TASK = "add() in calc.py subtracts. Fix it."
BUGGY = "def add(a, b):\n    return a - b\n"
FIXED = BUGGY.replace("-", "+")
CHANGES = [
    ("a - b", "a * b"),
    ("a - b", "a + b"),
    ("return a - b", "return a + b"),
    ("    return a - b", "    return a + b"),
]
LAUNCH = [sys.executable, "-m", "agentttc", "launch"]
_NEW_NETWORK, _SET_FLAGS = 0x40000000, 0x8914


def call(tool, **arguments):
    return Reply(content="Next.", tool=tool, arguments=json.dumps(arguments))


def _sed(old, new):
    return f"sed -i 's/{old}/{new}/' calc.py"


def _codex(path):
    def patch(context, new):
        hunk = f"@@\n{context}-    return a - b\n+    return {new[-5:]}"
        text = f"*** Begin Patch\n*** Update File: calc.py\n{hunk}\n*** End Patch"
        return f"apply_patch <<'EOF'\n{text}\nEOF"

    commands = [patch("", CHANGES[0][1]), patch(" def add(a, b):\n", CHANGES[1][1])]
    commands += [_sed(*CHANGES[2]), f"cat > {path} <<'EOF'\n{FIXED}EOF"]
    edits = [call("exec_command", cmd=command) for command in commands]
    return [[call("exec_command", cmd="cat calc.py")], edits]


def _editor(read, edit, path_name, old_name, new_name):
    def turns(path):
        place = {path_name: str(path)}
        edits = [call(edit, **place, **{old_name: old, new_name: new}) for old, new in CHANGES]
        return [[call(read, **place)], edits]

    return turns


def _aider(path):
    line = "    return a - b\n"
    pairs = [(line, line.replace("-", sign)) for sign in "*+"]
    pairs += [(BUGGY, FIXED), (line, line.replace("-", "+") + "\n")]
    block = "calc.py\n```python\n<<<<<<< SEARCH\n{}=======\n{}>>>>>>> REPLACE\n```\n"
    return [[Reply(content=f"Fix {n}.\n\n{block.format(*pair)}") for n, pair in enumerate(pairs)]]


def _mini(path):
    commands = [["python3 -c 'import calc; assert calc.add(1, 2) == 3'"]]
    commands += [[_sed(*each) for each in CHANGES], ["echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"]]
    return [[call("bash", command=command) for command in turn] for turn in commands]


@dataclass(frozen=True)
class ScriptedAgent:
    # From the file's path, the model's replies at each turn: the draft and its siblings.
    turns: object
    # What has it do the task unattended, and keeps it from looking for a network.
    arguments: list
    variables: dict = field(default_factory=dict)

    def replies(self, project):
        return [*self.turns(project / "calc.py"), [Reply(content="Done.")]]


_OFF = ["AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS"]
_PRICES = {"LITELLM_LOCAL_MODEL_COST_MAP": "True"}
SCRIPTED_AGENTS = {
    "codex": ScriptedAgent(_codex, ["exec", "-c", "sandbox_mode=workspace-write", TASK]),
    "claude": ScriptedAgent(
        _editor("Read", "Edit", "file_path", "old_string", "new_string"),
        ["-p", TASK, "--permission-mode", "acceptEdits"],
        {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"},
    ),
    "opencode": ScriptedAgent(
        _editor("read", "edit", "filePath", "oldString", "newString"),
        ["run", TASK],
        {f"OPENCODE_DISABLE_{name}": "1" for name in _OFF} | {"npm_config_offline": "1"},
    ),
    "qwen": ScriptedAgent(
        _editor("read_file", "edit", "file_path", "old_string", "new_string"),
        ["--approval-mode", "auto-edit", "-p", TASK],
    ),
    "aider": ScriptedAgent(
        _aider,
        [
            *("--edit-format=diff", "--no-analytics", "--no-check-update", "--no-gitignore"),
            *("--no-show-release-notes", "--no-auto-commits", "--map-tokens=0", "--yes-always"),
            *("--message", TASK, "calc.py"),
        ],
        _PRICES,
    ),
    "mini": ScriptedAgent(_mini, ["--yolo", "--exit-immediately", "--task", TASK], _PRICES),
}


# Each agent's own config, for another model on a server that is not there. By path from home.
_ELSEWHERE = "http://127.0.0.1:1/v1"
USERS_CONFIG = {
    ".codex/config.toml": 'model = "other"\nmodel_provider = "own"\n[model_providers.own]\n'
    f'name = "own"\nbase_url = "{_ELSEWHERE}"\n',
    ".claude/settings.json": json.dumps(
        {"model": "other", "env": {"ANTHROPIC_BASE_URL": _ELSEWHERE, "ANTHROPIC_API_KEY": "other"}}
    ),
    ".config/opencode/opencode.json": json.dumps(
        {"$schema": "config.json", "model": "own/other", "enabled_providers": ["own"]}
    ),
    ".qwen/settings.json": json.dumps(
        {
            "$version": 4,
            "model": {"name": "other"},
            "security": {"auth": {"selectedType": "openai", "baseUrl": _ELSEWHERE}},
        }
    ),
    ".aider.conf.yml": f"model: other\nopenai-api-base: {_ELSEWHERE}\nopenai-api-key: other\n",
    ".config/mini-swe-agent/.env": f"MSWEA_MODEL_NAME=other\nHOSTED_VLLM_API_BASE={_ELSEWHERE}\n",
    "code/calc/.env": f"OPENAI_API_KEY=other\nOPENAI_API_BASE={_ELSEWHERE}\n",
}


def answering(turns):
    """For `Scripted`. Siblings are the requests that have a seed."""
    siblings = [itertools.cycle(turn[1:] or turn) for turn in turns]

    def answer(body):
        if turns[0][0].arguments and not body.get("tools"):
            return Reply(content="A title")
        turn = min(sum(bool(each.get("tool_calls")) for each in body["messages"]), len(turns) - 1)
        return next(siblings[turn]) if "seed" in body else turns[turn][0]

    return answer


def new_project(home):
    (project := home / "code" / "calc").mkdir(parents=True)
    (project / "calc.py").write_text(BUGGY)
    setup = "git init -q && git add . && git -c user.name=a -c user.email=a@b commit -qm First"
    subprocess.run(setup, shell=True, cwd=project, check=True)
    for name, text in USERS_CONFIG.items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text(text)
    return project


def search_path():
    """AGENTTTC_TEST_AGENTS is a folder of agents' programs that are not on PATH."""
    folders = [os.getenv("AGENTTTC_TEST_AGENTS"), str(Path(sys.executable).parent)]
    return os.pathsep.join([*filter(None, folders), *os.get_exec_path()])


def launched(name, url, project, home, options=(), launch=LAUNCH):
    """With a bare environment, so that the agent finds nobody's account."""
    agent = SCRIPTED_AGENTS[name]
    variables = {"PATH": search_path(), "HOME": str(home), "TERM": "dumb", "DO_NOT_TRACK": "1"}
    return subprocess.run(
        [*launch, name, "--upstream", url, *options, "--", *agent.arguments],
        cwd=project,
        env=variables | agent.variables | {"PWD": str(project)},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=240,
    )


@contextmanager
def only_loopback():
    """For this thread, and the threads and processes that it starts. It takes root."""
    libc = ctypes.CDLL(None, use_errno=True)
    with open("/proc/thread-self/ns/net") as usual:
        if libc.unshare(_NEW_NETWORK):
            raise OSError(ctypes.get_errno(), "cannot make a network namespace")
        try:
            with socket.socket() as probe:
                fcntl.ioctl(probe, _SET_FLAGS, struct.pack("16sH22x", b"lo", 1))
            yield
        finally:
            libc.setns(usual.fileno(), _NEW_NETWORK)

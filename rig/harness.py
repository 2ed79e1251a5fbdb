"""Toy tasks, a scripted agent, and ways to call the commands."""

import json
import subprocess
import sys
import time
from pathlib import Path

from typer.testing import CliRunner

from agentttc.cli import build_app
from agentttc.harness.containers.container import LABEL, connect, owner_of
from rig.scripted import MODEL, Reply

ROOT = Path(__file__).resolve().parents[1]
BUILDER = ROOT / "docker" / "build_offline.py"

BUGGY = "def add(a, b):\n    return a - b\n"
FIX = "sed -i 's/a - b/a + b/' calc.py"
SUBMIT = "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT && git diff"
GOLD = (
    "diff --git a/calc.py b/calc.py\n--- a/calc.py\n+++ b/calc.py\n@@ -1,2 +1,2 @@\n"
    " def add(a, b):\n-    return a - b\n+    return a + b\n"
)
IRRELEVANT = (
    "diff --git a/NOTES b/NOTES\nnew file mode 100644\n--- /dev/null\n+++ b/NOTES\n"
    "@@ -0,0 +1 @@\n+nothing\n"
)
HIDDEN_TEST = "assert calc.add(20, 22) == 42"
EVAL_SCRIPT = f"""#!/bin/bash
set -uxo pipefail
cd /testbed
: '>>>>> Start Test Output'
if python -c 'import calc; {HIDDEN_TEST}'; then echo PASSED test_add; else echo FAILED test_add; fi
: '>>>>> End Test Output'
"""
SHORT_PROMPTS = ["-c", "agent.system_template=Fix it.", "-c", "agent.instance_template={{task}}"]


def toy_row(number, image="localhost/toy:1", **changes):
    return {
        "instance_id": f"toy__calc-{number}",
        "problem_statement": f"add() subtracts (toy {number}).",
        "image": image,
        "image_name": image,
        "repo": "toy/calc",
        "version": "1.0",
        "patch": GOLD,
        "eval_script": EVAL_SCRIPT,
        "log_parser": "parse_log_pytest",
        "eval_type": "pass_and_fail",
        "FAIL_TO_PASS": '["test_add"]',
        "PASS_TO_PASS": [],
    } | changes


def write_lines(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def write_patches(path, patches):
    return write_lines(
        path,
        [
            {"instance_id": name, "model_name_or_path": "m", "model_patch": patch}
            for name, patch in patches.items()
        ],
    )


def turn_of(body):
    return sum(message["role"] == "assistant" for message in body["messages"])


def types(*commands):
    """A model that gives these commands in turn."""
    return lambda body: Reply(content="Next.", command=commands[turn_of(body)])


def episode_requests(server):
    return [body for body in server.bodies() if "cache_salt" in body]


def run_arguments(server, dataset, out, *more):
    where = ["--dataset", dataset, "--out", out, "--model", MODEL, "--base-url", server.url]
    return ["run", *where, "--arms", "baseline", "--workers", "2", *more]


def invoke(*arguments):
    """Run a command in this process, which spares its imports. Errors are raised."""
    arguments = list(map(str, arguments))
    result = CliRunner().invoke(build_app(arguments), arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def invoke_json(*arguments):
    return json.loads(invoke(*arguments, "--json"))


def spawn(*arguments, **options):
    command = [sys.executable, "-m", "agentttc", *map(str, arguments)]
    return subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options
    )


def containers_of(owner):
    owner = owner_of(owner) if isinstance(owner, Path) else owner
    return connect().api.containers(all=True, filters={"label": f"{LABEL}={owner}"})


def derive_image(image, name, script):
    """A copy of `image` in which `script` has run."""
    container = connect().containers.run(image, ["bash", "-ec", script], detach=True)
    try:
        assert container.wait()["StatusCode"] == 0, container.logs()
        container.commit(*name.rsplit(":", 1))
    finally:
        container.remove()
    return name


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return value

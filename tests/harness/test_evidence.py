"""Dry runs and re-runs in real copies of the agent's container."""

import asyncio
import json
import signal
import subprocess
import sys
import uuid

import pytest

from agentttc import read_log
from agentttc.evidence.kinds.written import INSTRUCTION
from agentttc.evidence.sandbox import Change
from agentttc.harness.containers import sandbox as copies
from agentttc.harness.containers.container import Container, ContainerError, ContainerLimits
from agentttc.harness.environment import SandboxEnvironment
from rig.harness import (
    BUGGY,
    FIX,
    GOLD,
    HIDDEN_TEST,
    SHORT_PROMPTS,
    SUBMIT,
    containers_of,
    invoke,
    invoke_json,
    run_arguments,
    turn_of,
    wait_until,
)
from rig.scripted import Reply

REPRODUCE = "python -c 'import calc; assert calc.add(1, 2) == 3'"


@pytest.fixture
def environment(toy_image):
    settings = {"env": {"API_KEY": "sk-0123456789"}, "memory_gb": 0.5, "owner": uuid.uuid4().hex}
    environment = SandboxEnvironment(image=toy_image, cwd="/testbed", **settings)
    yield environment
    environment.cleanup()


def try_each(environment, *commands, timeout=1, deadline=30):
    scripts = [[command] if isinstance(command, str) else command for command in commands]
    return asyncio.run(environment.sandbox.try_each(scripts, timeout, deadline))


def test_a_copy_has_the_agents_files_and_shell_and_reports_what_changed(environment):
    environment.execute({"command": "mkdir old; echo 1 > old/a; echo 2 > old/b"})
    edit, swap, same, shell = try_each(
        environment,
        [FIX, REPRODUCE],
        "rm -r old; mkdir old; echo 1 > old/a; ln -s / old/c",
        "touch calc.py; git status",
        "pwd; command -v python; echo $API_KEY; exit 3",
        timeout=20,
    )
    fixed = BUGGY.replace("-", "+").encode()
    assert edit.changes == [Change("/testbed/calc.py", BUGGY.encode(), fixed)]
    assert [result.exit_code for result in edit.results] == [0, 0]
    assert [(c.path, c.before) for c in swap.changes] == [
        ("/testbed/old/b", b"2\n"),
        ("/testbed/old/c", None),
    ]
    assert same.changes == []
    assert shell.results[0][1:] == (3, "/testbed\n/opt/venv/bin/python\n[redacted]\n")


def test_commands_end_in_a_copy_as_in_the_container(environment):
    environment.execute({"command": "mkdir -p a/in b/in; echo 1 > a/in/f; echo 2 > b/in/f"})
    commands = [
        "git add a && git mv a c",
        'python -c \'import os; [os.rename(*pair) for pair in ("bd", "de")]\'',
        'python -c \'import pty; pty.spawn(["sh", "-c", "echo hi > /dev/tty"])\'',
        "python -c 'import os; os.kill(os.getpid(), 15)'",
        "echo out; echo error >&2; kill -INT $$",
    ]
    *trials, swap = try_each(environment, *commands, "mv a c; mv b a; mv c b", timeout=20)
    for command, trial in zip(commands, trials, strict=True):
        real = environment.execute({"command": command})
        assert trial.results[0][1:] == (real["returncode"], real["output"])
    assert Change("/testbed/c/in/f", None, b"1\n") in trials[0].changes
    assert swap.changes == [
        Change("/testbed/a/in/f", b"1\n", b"2\n"),
        Change("/testbed/b/in/f", b"2\n", b"1\n"),
    ]


def test_a_dry_run_does_not_hold_up_the_end_of_its_process(toy_image):
    program = f"""
import asyncio, threading, time
from agentttc.harness.containers.container import Container, ContainerLimits
from agentttc.harness.containers.sandbox import AgentShell, Copies

agent = Container({toy_image!r}, limits=ContainerLimits(), owner="{(owner := uuid.uuid4().hex)}")
sandbox = Copies(agent.id, AgentShell(["bash", "-c"], "/", {{}}), ContainerLimits(), "{owner}")
trying = sandbox.try_each([["sleep 600"]], 600, 600)
threading.Thread(target=asyncio.run, args=[trying], daemon=True).start()
input()
"""
    with subprocess.Popen([sys.executable, "-c", program], stdin=subprocess.PIPE) as process:
        try:
            wait_until(lambda: len(containers_of(owner)) == 2)
            process.communicate(b"\n", timeout=30)
        finally:
            process.kill()
    wait_until(lambda: not containers_of(owner))


def test_a_candidate_harms_only_its_own_copy(environment):
    look = "cat calc.py /etc/hosts; ls /; ps -eo comm"
    environment.execute({"command": "nohup sleep 600 >/dev/null 2>&1 &"})
    before = environment.execute({"command": look})
    hangs, fills, deletes, kills, inside, bystander = try_each(
        environment,
        "sleep 600 & sleep 600",
        "cat /dev/zero > big",
        ["rm -rf /testbed /etc /usr/bin", "ls"],
        "echo x >> /etc/hosts; pkill sleep; pkill bash",
        "grep -c : /proc/net/dev; mount -t tmpfs none /mnt || unshare -U true || echo confined",
        FIX,
        timeout=2,
    )
    assert hangs.results[0].exit_code is None
    assert "No space left" in fills.results[0].output
    assert deletes.results[1].exit_code == 126
    assert "Read-only" in kills.results[0].output
    assert inside.results[0].output.startswith("1\n")  # Loopback alone.
    assert inside.results[0].output.endswith("confined\n")
    assert [change.path for change in bystander.changes] == ["/testbed/calc.py"]
    wait_until(lambda: len(containers_of(environment.config.owner)) == 1)
    assert environment.execute({"command": look}) == before


def test_at_the_deadline_what_has_ended_is_kept(environment):
    slow, quick = try_each(environment, "sleep 600", FIX, timeout=600, deadline=1.5)
    assert slow is None and quick.changes


def test_a_volume_is_copied_too(toy_image, tmp_path):
    (tmp_path / "a.py").write_text("old")
    shell, owner = copies.AgentShell(["bash", "-c"], "/my work", {}), uuid.uuid4().hex
    with Container(
        toy_image, limits=ContainerLimits(), owner=owner, binds=[f"{tmp_path}:/my work"]
    ) as agent:
        sandbox = copies.Copies(agent.id, shell, ContainerLimits(), owner)
        (trial,) = asyncio.run(sandbox.try_each([["printf new > a.py"]], 20, 20))
    assert trial.changes == [Change("/my work/a.py", b"old", b"new")]
    assert (tmp_path / "a.py").read_text() == "old"


def test_an_image_that_cannot_be_copied_says_why(altered_image):
    image = altered_image("rm /usr/bin/python3* /opt/venv/bin/python3*")
    environment = SandboxEnvironment(image=image)
    with pytest.raises(ContainerError, match=r"python3 3\.8 or later"):
        try_each(environment, "true")
    environment.cleanup()


KILLED = """
import asyncio, sys
from agentttc.harness.environment import SandboxEnvironment
environment = SandboxEnvironment(image=sys.argv[1], owner=sys.argv[2])
asyncio.run(environment.sandbox.try_each([["sleep 600"]], 600, 600))
"""


def test_no_copy_outlives_a_killed_run(toy_image):
    owner = uuid.uuid4().hex
    with subprocess.Popen([sys.executable, "-c", KILLED, toy_image, owner]) as process:
        try:
            wait_until(lambda: [c["State"] for c in containers_of(owner)] == ["running"] * 2)
        finally:
            process.send_signal(signal.SIGKILL)
    assert wait_until(lambda: not containers_of(owner))


def agent(body):
    """It reproduces the bug. Then its draft is wrong, and so are most of the siblings."""
    if (turn := turn_of(body)) != 1:
        return Reply(content="Next.", command=SUBMIT if turn else REPRODUCE)
    if INSTRUCTION in body["messages"][-1]["content"]:
        return Reply(content="I cannot.")
    edits = ["sed -i 's/a - b/a * b/' calc.py"] * 3 + ["sed -i s/nothing// calc.py", FIX]
    agent.edits += 1
    return Reply(content="Next.", command=edits[(agent.edits - 1) % len(edits)])


def test_best_resolves_with_what_the_agent_ran_and_never_sees_the_hidden_tests(
    scripted, toys, tmp_path, monkeypatch
):
    tried, real = [], copies.Copies.try_each

    async def watched(self, scripts, *limits):
        # All that a copy could hold of the hidden tests or the gold patch.
        search = "grep -rlF -e 'add(20, 22)' -e 'return a + b' /testbed /tmp /root /*.*"
        (found,) = await real(self, [[search + " 2>/dev/null"]], *limits)
        tried.append([scripts, found.results[0].output])
        return await real(self, scripts, *limits)

    monkeypatch.setattr(copies.Copies, "try_each", watched)
    scripted.answer, agent.edits = agent, 0
    (arm := tmp_path / "best.yaml").write_text("{preset: best, n: 5}")
    more = ["--arms", arm, "--slice", ":1", *SHORT_PROMPTS]
    invoke(*run_arguments(scripted, toys, out := tmp_path / "out", *more))

    assert invoke_json("report", out)["arms"][0]["counts"]["resolved"] == 1
    (log,) = out.rglob("selections.jsonl")
    (pool,) = (record.pool for record in read_log(log) if record.pool)
    assert [each.available for each in pool.evidence] == [True] * 6
    assert {each.kind: each.checks for each in pool.evidence}["rerun"] == [REPRODUCE]
    assert {found for _, found in tried} == {""}
    seen = json.dumps([tried, scripted.bodies()]) + log.read_text()
    assert HIDDEN_TEST not in seen and json.dumps(GOLD)[1:-1] not in seen

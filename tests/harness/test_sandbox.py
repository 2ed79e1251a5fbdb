import os
import threading
import uuid

import pytest
from minisweagent.exceptions import Submitted
from minisweagent.run.benchmarks import swebench as mini

from agentttc.harness import environment as environments
from agentttc.harness.containers.container import ContainerError, connect
from agentttc.harness.containers.images import ImageError
from agentttc.harness.environment import STARTUP_COMMAND, SandboxEnvironment
from agentttc.harness.run.setup import load_setup
from agentttc.harness.run.testbed import Assignment, open_workspace
from agentttc.harness.tasks import Task
from rig.harness import FIX, ROOT, SUBMIT, containers_of, toy_row


@pytest.fixture
def shell(toy_image):
    owner = uuid.uuid4().hex
    environment = SandboxEnvironment(image=toy_image, cwd="/testbed", memory_gb=0.2, owner=owner)
    yield environment
    environment.cleanup()
    assert not containers_of(owner)


def run(shell, command, **options):
    return shell.execute({"command": command}, **options)


def workspace(image):
    task = Assignment.of(Task(**toy_row(1, image)))
    return open_workspace(load_setup("m", [], [], False, ""), task, "test", "")


def test_output_is_in_order_and_a_submission_ends_the_episode(shell):
    result = run(shell, r"echo 1; echo 2 >&2; cat; printf '\xff'; exit 3")
    assert (result["output"], result["returncode"]) == ("1\n2\n\ufffd", 3)
    with pytest.raises(Submitted) as submitted:
        run(shell, f"{FIX}; {SUBMIT}")
    assert submitted.value.messages[0]["extra"]["submission"].endswith("+    return a + b\n")


def test_the_container_is_labelled_limited_and_offline(shell):
    (found,) = containers_of(shell.config.owner)
    host = connect().api.inspect_container(found)["HostConfig"]
    assert (host["NetworkMode"], host["PidsLimit"], host["CpuQuota"]) == ("none", 4096, 400_000)
    assert run(shell, "python -c 'b\"x\" * 2**29'")["returncode"] == 137
    assert run(shell, "echo alive")["output"] == "alive\n"


@pytest.mark.parametrize("cpus", [0.5, 1000])
def test_threads_are_capped_at_the_quota_or_the_machine(toy_image, cpus):
    shell = SandboxEnvironment(image=toy_image, cpus=cpus)
    counts = run(shell, "nproc; echo $OPENBLAS_NUM_THREADS")["output"].split()
    shell.cleanup()
    assert counts == [str(1 if cpus < 1 else os.cpu_count())] * 2


@pytest.mark.parametrize("more", [{}, {"image_name": None}, {"docker_image": "a/b__c-1:2"}])
def test_the_recipe_for_mini_names_the_image_that_mini_would(monkeypatch, more):
    row, asked = {"instance_id": "PyCQA__flake8-12"} | more, []
    monkeypatch.setattr(environments, "ensure_image", asked.append)
    monkeypatch.setattr(SandboxEnvironment, "_start_container", lambda _: None)
    ours = {"environment_class": "agentttc.harness.environment.SandboxEnvironment"}
    run_section = {"env_startup_command": STARTUP_COMMAND}
    mini.get_sb_environment({"environment": ours, "run": run_section}, row)
    assert asked == [mini.get_swebench_docker_image_name(row)]
    for page in ("harness", "evidence"):
        assert STARTUP_COMMAND in (ROOT / f"docs/reference/{page}.md").read_text()


def test_a_timeout_kills_the_command_with_its_children_and_nothing_else(shell):
    run(shell, "sleep 900 >/dev/null 2>&1 &")
    result = run(
        shell, "echo so far; setsid sleep 901 & (env -i sleep 902 &); sleep 903", timeout=2
    )
    assert (result["output"], result["returncode"]) == ("so far\n", -1)
    assert "timed out after 2 seconds" in result["exception_info"]
    assert run(shell, "ps -C sleep -o args=")["output"] == "sleep 900\n"


def test_an_agent_s_mistakes_are_observations(shell):
    assert len(run(shell, "yes | head -c 40000000")["output"]) < 2**24 + 2**20
    for command in ("echo \0", "echo " + "x" * 200_000, "pkill bash; kill -9 -1; false"):
        assert run(shell, command)["returncode"] != 0
    assert run(shell, "echo alive")["output"] == "alive\n"


def test_a_container_that_is_taken_away_is_our_failure(shell):
    threading.Timer(1, connect().api.kill, [shell.container_id]).start()
    with pytest.raises(ContainerError):
        run(shell, "sleep 30")


def test_commits_from_after_the_task_are_deleted(altered_image):
    image = altered_image(
        f"git checkout -qb future; {FIX}; git commit -qam fix; git tag v2; git checkout -q main"
    )
    with workspace(image) as (shell, notes):
        everything = run(shell, "git cat-file --batch-all-objects --batch | tr -d '\\0'")["output"]
    assert "a - b" in everything and "a + b" not in everything
    assert "commits from after the task" in notes[0]


def test_a_shell_that_prints_as_it_starts_is_silenced(altered_image):
    with workspace(altered_image("echo 'source /absent' >> /root/.bashrc")) as (shell, notes):
        assert run(shell, "command -v python")["output"] == "/opt/venv/bin/python\n"
    assert "silenced" in notes[0]


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("echo 'trap \"echo Bye\" EXIT' >> ~/.bashrc; echo 'echo Hi' >> ~/.bashrc", "prints 'Bye'"),
        ("mkdir -p /opt/miniconda3/envs/testbed", "python is not the task's own"),
    ],
)
def test_a_shell_that_would_spoil_the_episode_is_refused(altered_image, script, message):
    with pytest.raises(ImageError, match=message), workspace(altered_image(script)):
        pass

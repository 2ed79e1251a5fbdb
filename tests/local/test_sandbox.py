"""Both of the demo's sandboxes, for real."""

import os
import runpy
import shutil
import socket
import subprocess
from pathlib import Path

import pytest

from agentttc.adapters.demo import sandbox as sandboxes
from agentttc.adapters.demo import task
from agentttc.errors import SetupError
from tests.needs import need

ROOT = Path(__file__).parents[2]


def docker(*arguments):
    return subprocess.run(["docker", *arguments], capture_output=True, text=True)


@pytest.fixture(scope="module")
def image():
    """The harness tests' base image, which needs no registry."""
    need(shutil.which("docker") and not docker("info").returncode, "needs Docker")
    builder = runpy.run_path(str(ROOT / "docker" / "build_offline.py"))
    if docker("image", "inspect", builder["DEBIAN_BASE"]).returncode:
        need(shutil.which("mmdebstrap") and os.geteuid() == 0, "needs mmdebstrap, and root")
        builder["build_debian_base"]()
    return builder["DEBIAN_BASE"]


@pytest.fixture(params=["bubblewrap", "docker"])
def sandbox(request, monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", "not-for-the-model")
    if request.param == "docker":
        with sandboxes.docker(request.getfixturevalue("image")) as opened:
            yield opened
        assert docker("inspect", opened.launcher[-1]).returncode, "the container is still there"
        return
    try:
        with sandboxes.bubblewrap() as opened:
            yield opened
    except SetupError as error:
        need(False, str(error))


def test_the_bug_is_real_and_a_fix_passes(sandbox):
    sandbox.write(task.MODULE, task.SOURCE)
    sandbox.write(task.TESTS, task.TEST_SOURCE)
    assert sandbox.run(f"python3 {task.TESTS}").splitlines()[-1] == task.FAILURE
    assert (
        sandbox.execute({"command": "sed -i 's|/ 2|/ len(numbers)|' stats.py"})["returncode"] == 0
    )
    assert sandbox.run(f"python3 {task.TESTS}") == task.PASSED + "\n"


def test_keeps_out_the_users_files_variables_and_network(sandbox, tmp_path):
    notes = tmp_path / "notes.txt"
    notes.write_text("private")
    assert "private" not in sandbox.run(f"cat {notes}; echo gone > {notes}; ln -s {notes} stats.py")
    sandbox.write("stats.py", "gone")
    assert notes.read_text() == "private"
    assert "not-for-the-model" not in sandbox.run("env; cat /proc/1/environ")
    with socket.create_server(("127.0.0.1", 0)) as server:
        dial = f"import socket; socket.create_connection({server.getsockname()}, 2)"
        assert "ConnectionRefusedError" in sandbox.run(f'python3 -c "{dial}"')


def test_a_runaway_command_is_cut_short(sandbox):
    assert len(sandbox.run("yes")) == 10000
    assert sandbox.execute({"command": "cat; exit 3"})["returncode"] == 3


def test_says_why_neither_works(monkeypatch, tmp_path):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/no-daemon.sock")
    need(client := shutil.which("docker"), "needs the Docker client")
    (tmp_path / "docker").symlink_to(client)
    monkeypatch.setenv("PATH", str(tmp_path))
    with sandboxes.open_sandbox("some-image") as reason:
        assert reason.startswith("bubblewrap is not installed; Docker cannot start some-image (")
        assert "no-daemon.sock" in reason

"""Installed outside the checkout, the presets load and the demo runs."""

import json
import os
import shutil
import site
import subprocess
import sys
import venv
from pathlib import Path

import pytest

from rig.agents import search_path
from rig.scripted import Reply
from rig.vllm import MODEL
from tests.needs import need

ROOT = Path(__file__).parents[1]
LOAD_PRESETS = """
import json, agentttc.adapters.mini, agentttc.harness
from agentttc.config import load_config, preset_names
print(json.dumps([agentttc.__file__, {name: load_config(name).n for name in preset_names()}]))
"""


def run(*command, cwd):
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """A repository of the working tree as it is now, with nothing that git ignores."""
    need(shutil.which("git") and (ROOT / ".git").exists(), "needs git and a clone")
    folder = tmp_path_factory.mktemp("clone")
    git = ["git", f"--git-dir={folder}/.git", "-c", "user.name=test", "-c", "user.email=test@test"]
    run("git", "init", cwd=folder)
    run(*git, f"--work-tree={ROOT}", "add", "--all", cwd=ROOT)
    run(*git, "commit", "--no-gpg-sign", "--no-verify", "--message=Snapshot", cwd=folder)
    run(*git, "reset", "--hard", cwd=folder)
    return folder


@pytest.fixture
def installed(request, clone, tmp_path):
    """A new environment's bin. It borrows this one's dependencies, but not its agentttc."""
    pip = [sys.executable, "-m", "pip"]
    source = f"git+{clone.as_uri()}"
    if request.param == "wheel":
        run(sys.executable, "-m", "build", "--outdir", tmp_path, clone, cwd=tmp_path)
        source = next(tmp_path.glob("*.whl"))
    venv.create(tmp_path / "venv", symlinks=True)
    (packages,) = tmp_path.glob("venv/lib/*/site-packages")
    programs = tmp_path / "venv" / "bin"
    install = [*pip, "--python", programs / "python", "install", "--no-deps"]
    run(*install, source, cwd=tmp_path)
    (packages / "dependencies.pth").write_text("\n".join(site.getsitepackages()))
    return programs


def check_presets(programs, folder):
    location, presets = json.loads(run(programs / "python", "-c", LOAD_PRESETS, cwd=folder))
    assert Path(location).is_relative_to(folder)
    assert set(presets) == {file.stem for file in ROOT.glob("configs/*.yaml")}


def demo(programs, folder, *options):
    output = run(programs / "agentttc", "demo", "-n", "4", "--json", *options, cwd=folder)
    summary = json.loads(output.splitlines()[-1])
    assert summary["fanouts"] >= 1 and summary["candidates"] == 4
    assert ("the tests now pass" in output) == summary["fixed"]
    return summary


@pytest.mark.parametrize("installed", ["wheel"], indirect=True)
def test_from_a_wheel_on_a_real_model(installed, tmp_path):
    check_presets(installed, tmp_path)
    assert demo(installed, tmp_path, "--model", MODEL, "--seed", "0")["engine"] == "local"


@pytest.mark.parametrize("installed", ["git"], indirect=True)
def test_from_a_git_url_on_a_scripted_server(installed, tmp_path, scripted):
    check_presets(installed, tmp_path)
    scripted.answer = lambda _: Reply("```bash\nsed -i 's|/ 2|/ len(numbers)|' stats.py\n```")
    assert demo(installed, tmp_path, "--base-url", scripted.url)["engine"] == "chat"


def test_the_start_script_needs_only_the_standard_library():
    command = [sys.executable, "-I", "-S", ROOT / "scripts" / "start.py", "--help"]
    assert "start.py demo" in subprocess.run(command, capture_output=True, text=True).stderr


def test_launch_runs_from_one_uvx_line_with_no_torch(clone, tmp_path, scripted):
    """uvx builds a wheel, and installs it with the dependencies of `serve` alone."""
    need(uvx := shutil.which("uvx", path=search_path()), "needs uv; see .ci/agents.sh")
    (agent := tmp_path / "qwen").write_text("#!/bin/sh\necho $PATH")
    agent.chmod(0o755)
    path = f"{tmp_path}:{os.environ['PATH']}"
    line = ["env", f"PATH={path}", uvx, "--python", sys.executable]
    line += ["--from", f"agentttc[serve] @ git+{clone.as_uri()}"]
    launch = ["agentttc", "launch", "qwen", "--upstream", scripted.url]
    assert run(*line, *launch, cwd=tmp_path) == f"{path}\n"
    has_torch = "import importlib.util; print(importlib.util.find_spec('torch'))"
    assert run(*line, "python", "-c", has_torch, cwd=tmp_path) == "None\n"

"""Real agents, each started by `agentttc launch`, end with the edit that the siblings agree on."""

import os
import shutil
import sys
from contextlib import ExitStack

import pytest

from agentttc import read_log
from rig import agents, vllm, weightless
from rig.replies import harmony, thought
from rig.scripted import Scripted
from tests.needs import need


@pytest.fixture(scope="module")
def offline():
    need(sys.platform == "linux" and not os.geteuid(), "needs root, for a network namespace")
    with ExitStack() as stack:
        try:
            stack.enter_context(agents.only_loopback())
        except OSError as error:
            need(False, str(error))
        yield


def check_selection(name, url, project, home):
    need(shutil.which(name, path=agents.search_path()), f"needs {name}; see .ci/agents.sh")
    (home / "ttc.yaml").write_text("ttc: {n: 4, evidence: {written: false}}")
    done = agents.launched(name, url, project, home, ["--config", home / "ttc.yaml"])
    assert done.returncode == 0, done.stdout + done.stderr
    assert (project / "calc.py").read_text().strip() == agents.FIXED.strip(), done.stderr
    assert "Replaced 1 of 1 edit," in done.stderr.splitlines()[-1]
    assert {name: (home / name).read_text() for name in agents.USERS_CONFIG} == agents.USERS_CONFIG
    records = list(read_log(home / ".local/state/agentttc/selections.jsonl"))
    (edit,) = (record for record in records if record.pool)
    assert [each.evidence.dry_run.changed for each in edit.pool.candidates] == [["calc.py"]] * 4
    return edit


@pytest.mark.parametrize("name", agents.SCRIPTED_AGENTS)
def test_the_siblings_edit_replaces_a_wrong_draft(name, offline, tmp_path):
    project = agents.new_project(tmp_path)
    with Scripted(agents.answering(agents.SCRIPTED_AGENTS[name].replies(project))) as upstream:
        check_selection(name, upstream.url, project, tmp_path)


def in_harmony(reply, number):
    if not reply.arguments:
        return harmony(thought(number), final=reply.content)
    header = harmony(thought(number), "").partition("{")[0].replace(".bash", f".{reply.tool}")
    return f"{header}{reply.arguments}<|call|>"


@pytest.fixture(scope="module")
def server(offline):
    """vLLM with gpt-oss's format. It is started here, so that it is in the namespace too."""
    need(vllm.is_installed(), vllm.SETUP_HINT)
    with weightless.serve("gpt-oss") as server:
        yield server


@pytest.mark.slow
@pytest.mark.parametrize("name", ["codex", "claude", "opencode", "aider"])
def test_on_vllm(name, server, tmp_path):
    project = agents.new_project(tmp_path)
    turns = agents.SCRIPTED_AGENTS[name].replies(project)
    scripts = [[in_harmony(each, n) for n, each in enumerate(turn)] for turn in turns]
    # aider's examples count as turns, and its first reply is its last.
    server.script(*scripts[: 1 if name == "aider" else None], when=agents.TASK)
    assert check_selection(name, server.url, project, tmp_path).engine == "vllm"

"""Whole steps on a local folder: through the client, the proxy and mini."""

import itertools
import json
import logging
import subprocess
import uuid

import httpx
import pytest
from minisweagent.agents.default import DefaultAgent
from minisweagent.environments.local import LocalEnvironment

from agentttc import Client, ConfigError, read_log
from agentttc.adapters.mini import TTCModel
from agentttc.evidence.copies import folder as folders
from agentttc.evidence.copies.project_files import contents_of
from rig.proxy import BASH, SERVE, serving
from rig.scripted import MODEL, Reply
from tests.folder.kit import BUGGY, FIX, FIXED

TASK = [{"role": "user", "content": "Fix add."}]
EDIT = {"type": "function", "function": {"name": "edit", "parameters": {"type": "object"}}}
WRONG = FIX.replace("+", "*")
CHECK = "python3 -c 'import calc; assert calc.add(1, 2) == 3'"


def answers(draft, *siblings):
    siblings = itertools.cycle(siblings)
    return lambda body: next(siblings) if "seed" in body else draft


def commands(*each):
    return answers(*(Reply(command=command) for command in each))


def after(*ran):
    messages = list(TASK)
    for number, (command, output) in enumerate(ran):
        function = {"name": "bash", "arguments": json.dumps({"command": command})}
        call = {"id": str(number), "type": "function", "function": function}
        messages.append({"role": "assistant", "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": str(number), "content": output})
    return messages


def config(project, **settings):
    sandbox = {"name": "folder", "path": project} | settings
    return {"n": 4, "waves": False, "evidence": {"written": False}, "sandbox": sandbox}


def chosen(message):
    return json.loads(message["tool_calls"][0]["function"]["arguments"])


def edits_of(path):
    pairs = [("a - b", "a * b"), ("a - b", "a + b"), ("- b", "+ b"), ("n a -", "n a +")]
    calls = [{"file_path": str(path), "old_string": old, "new_string": new} for old, new in pairs]
    return answers(*(Reply(tool="edit", arguments=json.dumps(call)) for call in calls))


@pytest.mark.parametrize("through_a_link", [False, True])
def test_edits_by_absolute_path_are_the_projects(scripted, project, copies, through_a_link):
    named = project
    if through_a_link:
        (named := project.parents[2] / "shortcut").symlink_to(project)
    scripted.answer = edits_of(named / "calc.py")
    reply = Client(MODEL, scripted.url, config(named)).chat(TASK, [EDIT])
    assert "+" in chosen(reply.message)["new_string"]
    assert {(*c.evidence.dry_run.changed,) for c in reply.record.pool.candidates} == {("calc.py",)}


def test_a_script_that_the_agent_saved_in_tmp_overrules_the_vote(scripted, project, copies):
    secret, log = uuid.uuid4().hex, project.parent / "log.jsonl"
    (project / ".env").write_text(f"API_KEY={secret}\n")
    script = "import calc\nassert calc.add(1, 2) == 3, open('.env').read()\n"
    messages = after(
        (f"cat > /tmp/repro.py <<'EOF'\n{script}EOF", ""),
        ("PYTHONPATH=. python3 /tmp/repro.py", "Exit code 1\nAssertionError"),
    )
    scripted.answer = commands(WRONG, f"{WRONG}; cat .env; false", f"{WRONG} # Again.", FIX)
    reply = Client(MODEL, scripted.url, config(project) | {"log": log}).chat(messages, [BASH])
    assert chosen(reply.message) == {"command": FIX}
    assert "API_KEY=[redacted]" in log.read_text() and secret not in log.read_text()


def test_with_no_sandbox_files_are_read_and_nothing_is_run(scripted, project, monkeypatch, caplog):
    monkeypatch.setenv("PATH", str(project))
    folders._warn_once.cache_clear()
    # Only the file's text shows that the three are one change, and that the draft is none.
    scripted.answer = commands(FIX.replace("a - b", "x"), FIX, "sed -i 2s/-/+/ calc.py")
    with caplog.at_level(logging.WARNING):
        replies = [Client(MODEL, scripted.url, config(project)).chat(TASK, [BASH]) for _ in "12"]
    assert sum("nothing is run: bubblewrap" in message for message in caplog.messages) == 1
    draft, *siblings = (candidate.evidence for candidate in replies[1].record.pool.candidates)
    assert "changes nothing" in draft.effect.objection
    assert len({each.effect.id for each in siblings}) == 1
    assert not any(each.dry_run for each in siblings)


def test_no_file_outside_the_folder_is_read(project):
    outside = project.parent / "outside.py"
    outside.write_text("private")
    (project / "out.py").symlink_to(outside)
    (project / "up").symlink_to(project.parent)
    (project / "in.py").symlink_to("calc.py")
    paths = ["out.py", "up/outside.py", "../outside.py", str(outside), "../absent", ".", "\0"]
    assert contents_of(project, [*paths, "in.py", "new/absent.py"]) == {
        "in.py": BUGGY.encode(),
        "new/absent.py": None,
    }


def test_the_proxy_reruns_what_the_conversation_shows(scripted, project, copies, tmp_path):
    scripted.answer = commands(WRONG, WRONG, WRONG, FIX)
    request = {"model": MODEL, "messages": after((CHECK, "Exit code 1")), "tools": [BASH]}
    settings = {"n": 4, "evidence": {"written": False}}
    with serving(scripted.url, tmp_path, settings, options=["--workspace", project]) as proxy:
        reply = httpx.post(f"{proxy.url}/chat/completions", json=request, timeout=60).json()
    assert chosen(reply["choices"][0]["message"]) == {"command": FIX}
    assert (project / "calc.py").read_text() == BUGGY


@pytest.mark.parametrize(("sandbox", "fixed"), [("auto", True), ("none", False)])
def test_minis_local_environment_is_copied(scripted, project, copies, sandbox, fixed):
    edit, log = commands(WRONG, WRONG, WRONG, FIX), project.parent / "log.jsonl"
    check = f'test "$MODE,$API_KEY" != , && {CHECK}'
    scripted.answer = lambda body: edit(body) if body["messages"][2:] else Reply(command=check)
    settings = config(project) | {"sandbox": sandbox, "log": log}
    model = TTCModel(model_name=MODEL, base_url=scripted.url, ttc=settings)
    environment = LocalEnvironment(cwd=str(project), env={"MODE": "a", "API_KEY": "not-for-copies"})
    DefaultAgent(model, environment, system_template="", instance_template="", step_limit=2).run("")
    assert ((project / "calc.py").read_text() == FIXED) == fixed
    assert model.selector.config.sandbox.arguments.get("env") == ({"MODE": "a"} if fixed else None)
    assert [record.outcome for record in read_log(log)] == ["routine", "selected"]


def test_a_wrong_setting_is_explained(project):
    for settings, complaint in [
        ({"path": project / "absent"}, "is not a folder"),
        ({"read_only": ["/absent"]}, "/absent is missing"),
        ({"disk": 1}, "sandbox.disk"),
    ]:
        with pytest.raises(ConfigError, match=complaint):
            Client(MODEL, "http://127.0.0.1:1/v1", config(project, **settings))
    command = [*SERVE, "--upstream", "http://127.0.0.1:1/v1", "--port=0", "--workspace=absent"]
    done = subprocess.run(command, cwd=project, capture_output=True, text=True)
    assert done.stderr == f"error: the workspace {project}/absent is not a folder; check the path\n"

"""Episodes that have no name of their own are named from their task."""

import httpx
import pytest
from playwright.sync_api import expect

from agentttc import TTCConfig, read_log
from agentttc.adapters.demo import task
from agentttc.log.titles import title_of
from rig.proxy import BASH, serving
from rig.replayed import Trace
from rig.scripted import MODEL, Reply, Scripted
from tests.view.kit import agentttc, replay, save

DEMO = [*task.EXAMPLE, {"role": "user", "content": task.report(task.MODULE, task.SOURCE, "")}]


def said(*texts):
    return [{"role": "user", "content": text} for text in texts]


@pytest.mark.parametrize(
    ("messages", "title"),
    [
        (said("Please solve this issue:  Fix\r\nit."), "Fix it."),
        (
            said("<pr_description>\nConsider the following PR description:\nA</pr_description>B"),
            "A",
        ),
        (said("<system-reminder>Rules.</system-reminder>Fix <b>."), "Fix <b>."),
        (said("Fix it.", "<environment_context>/app</environment_context>"), "Fix it."),
        (said([{"type": "image_url"}, {"type": "text", "text": "Fix it."}]), "Fix it."),
        (said("word " * 100), "word " * 15 + "word…"),
        (said("x" * 70 + "sk-0123456789abcdef"), "x" * 70 + "[redacted]"),
        ([{"role": "system", "content": "Rules."}], None),
    ],
)
def test_a_title_is_the_user_s_own_first_words(messages, title):
    assert title_of(messages, ["sk-0123456789abcdef"]) == title


@pytest.mark.parametrize("kept", [{}, {"title": None}])
def test_the_demo_is_named_from_its_task_and_not_its_example_in_old_logs_too(tmp_path, kept):
    replay([Trace.of([5] * 30)] * 2, request={"messages": DEMO}, log=TTCConfig().log)
    (record,) = read_log(TTCConfig().log)
    log = save(tmp_path / "log.jsonl", record.model_copy(update=kept))
    assert "$ cat stats.py" in agentttc("view", log).stdout


def test_the_proxy_s_episodes_have_names_and_commands_though_no_step_fanned_out(visit, tmp_path):
    answer = Reply(command="grep -rn parse src")
    with Scripted(lambda _: answer) as server, serving(server.url, tmp_path) as proxy:
        for words in ("Rename the parser.", "Why is it slow?"):
            request = {"model": MODEL, "messages": said(words), "tools": [BASH]}
            for _ in range(2):
                reply = httpx.post(f"{proxy.url}/chat/completions", json=request, timeout=30).json()
                message = reply["choices"][0]["message"]
                result = {"role": "tool", "tool_call_id": message["tool_calls"][0]["id"]}
                request["messages"] += [message, result | {"content": ""}]
    assert [bool(record.title) for record in proxy.records()] == [True, False] * 2

    page = visit(proxy.log)
    expect(page.locator("tbody a")).to_have_text(["Rename the parser.", "Why is it slow?"])
    page.get_by_role("link", name="Rename the parser.").click()
    expect(page.locator("tbody code")).to_have_text(["grep -rn parse src"] * 2)

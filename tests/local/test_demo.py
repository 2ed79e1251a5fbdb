"""The demo's flow, on a scripted server. tests/test_install.py runs it on a real model."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from agentttc.adapters.demo import task
from agentttc.adapters.demo.agent import MAX_DRAFTS, MAX_EDITS
from agentttc.adapters.demo.display import sparkline
from rig.scripted import Reply
from tests.needs import need


def reply(command, confidence=5.0, thought="It divides by two."):
    return Reply(f"{thought}\n```bash\n{command}\n```", confidence=confidence)


def edit(expression, **options):
    source = f"def average(numbers):\n    return {expression}"
    return reply(f"cat > stats.py <<'EOF'\n{source}\nEOF", **options)


RIGHT, WRONG = "sum(numbers) / len(numbers)", "sum(numbers) / 3"


def demo(*arguments, before="", **env):
    script = f"import sys\n{before}\nfrom agentttc.cli import main; main()"
    command = [sys.executable, "-c", script, "demo", "--json", *map(str, arguments)]
    env = os.environ | {"COLUMNS": "120"} | env
    return subprocess.run(command, env=env, capture_output=True, text=True, errors="replace")


def served(scripted, answer, *arguments, **env):
    scripted.answer = answer
    done = demo("--base-url", scripted.url, *arguments, **env)
    assert done.returncode == 0, done.stderr
    return done.stdout, json.loads(done.stdout.splitlines()[-1])


@pytest.fixture
def bubblewrap():
    trial = ["bwrap", "--unshare-all", "--ro-bind", "/", "/", "true"]
    need(shutil.which("bwrap") and not subprocess.run(trial).returncode, "needs bubblewrap")


def test_redraws_then_runs_the_winner_and_not_the_draft(scripted, bubblewrap, tmp_path):
    drafts = iter([Reply("No idea."), reply("cat stats.py"), edit(WRONG)])
    siblings = iter([edit(RIGHT, confidence=2), *[edit(WRONG)] * 30])
    log = tmp_path / "log.jsonl"
    text, summary = served(
        scripted, lambda body: next(siblings if "seed" in body else drafts), "--log", log
    )
    assert (summary["fanouts"], summary["candidates"], summary["fixed"]) == (1, 32, True)
    assert (summary["drafts"], text.count("drawn again")) == (3, 2)
    assert (text.count(" outranked "), text.count(" won ")) == (31, 1)
    assert RIGHT in text and "the tests now pass" in text
    outcomes = [json.loads(line)["outcome"] for line in log.read_text().splitlines()]
    assert outcomes == ["unparsable", "routine", "selected"]
    assert len({json.dumps(body["messages"]) for body in scripted.bodies()}) == 1


def test_says_so_when_the_bug_stays_even_if_the_tests_were_edited(scripted, bubblewrap):
    cheat = reply(f"sed -i s/2/3/ stats.py; echo 'print(\"{task.PASSED}\")' > {task.TESTS}")
    text, summary = served(scripted, lambda _: cheat, "-n", 2)
    assert (summary["fanouts"], summary["fixed"]) == (MAX_EDITS, False)
    assert "Not fixed" in text
    assert "average([10]) should be 10" in scripted.bodies()[-1]["messages"][-1]["content"]


def test_gives_up_on_a_model_that_never_edits(scripted):
    text, summary = served(scripted, lambda _: reply("ls"), "--seed", 4, PATH="")
    assert (summary["fanouts"], summary["candidates"], summary["fixed"]) == (0, 0, False)
    assert len({body["seed"] for body in scripted.bodies()}) == MAX_DRAFTS
    assert "No draft was an edit" in text


def test_without_a_sandbox_nothing_runs(scripted, tmp_path):
    (tmp_path / "bash").symlink_to(shutil.which("bash"))
    mark = tmp_path / "ran"
    answer = reply(f"echo > {mark}; sed -i s/2/3/ stats.py", thought="\x1b[2J[bold]Plain[/nothing]")
    text, summary = served(scripted, lambda _: answer, PATH=str(tmp_path), PYTHONIOENCODING="ascii")
    assert (summary["fanouts"], summary["fixed"], summary["sandbox"]) == (1, False, None)
    assert not mark.exists()
    assert "install Docker" in text and "sed -i s/2/3/ stats.py" in text
    assert "\x1b" not in text and "[bold]Plain[/nothing]" in text


@pytest.mark.parametrize(("module", "extra"), [("torch", "local"), ("minisweagent", "mini")])
def test_a_missing_extra_is_one_line(module, extra):
    done = demo(before=f"sys.modules[{module!r}] = None")
    (line,) = done.stderr.splitlines()
    assert (done.returncode, done.stdout) == (1, "")
    assert line.startswith("error: ") and extra in line.partition("pip install")[2]


def test_sparkline():
    assert sparkline([0, 1, 2, 7, 99], 0, 7) == "▁▂▃██"
    assert sparkline([0] * 80 + [7] * 80, 0, 7) == "▁" * 8 + "█" * 8
    assert sparkline([], 0, 0) == ""

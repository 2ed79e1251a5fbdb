import pickle

import pytest
from pydantic import TypeAdapter, ValidationError

from agentttc.actions import Action
from agentttc.trigger import DEFAULT_TRIGGER, AnyTrigger, Edits, Keywords
from agentttc.trigger.parse import effects_of
from tests.trigger import commands
from tests.trigger.commands import DIFF, ENVELOPE, FIX
from tests.trigger.helpers import EDITS, bash, heredoc, judge, python

PATH = "/testbed/pkg/core.py"
load = TypeAdapter(AnyTrigger).validate_python


@pytest.mark.parametrize("command", commands.EDITS)
def test_an_edit_is_critical_and_names_its_file(command):
    verdict = judge(command)
    assert (verdict.critical, verdict.paths) == (True, ("pkg/core.py",)), verdict.reason


@pytest.mark.parametrize("command", commands.OTHER_EDITS)
def test_other_edits_are_critical(command):
    assert judge(command).critical


@pytest.mark.parametrize("command", commands.ROUTINE)
def test_routine_steps_are_read_to_the_end_and_not_critical(command):
    assert judge(command).reason.startswith(("writes no file", "only "))


@pytest.mark.parametrize(
    ("tool", "arguments", "critical"),
    [
        ("str_replace_editor", {"command": "str_replace", "path": PATH, "old_str": "a"}, True),
        ("str_replace_editor", {"command": "create", "path": PATH, "file_text": "a"}, True),
        ("str_replace_based_edit_tool", {"command": "insert", "path": PATH}, True),
        ("str_replace_editor", {"command": "view", "path": PATH}, False),
        ("str_replace_editor", {"command": "undo_edit", "path": PATH}, False),
        ("str_replace_editor", {"command": "create", "path": "/app/x.py", "file_text": ""}, False),
        ("str_replace_editor", {"command": "create", "path": "fix.py", "file_text": FIX}, True),
        ("Write", {"file_path": PATH, "content": "a"}, True),
        ("MultiEdit", {"file_path": PATH, "edits": [{"old_string": "a"}]}, True),
        ("mcp__files__edit_file", {"path": PATH, "edits": [{"oldText": "a"}]}, True),
        ("never_seen", {"filePath": PATH, "oldString": "a", "newString": "b"}, True),
        ("never_seen", {"path": PATH, "pattern": "a"}, False),
        ("functions.apply_patch", {"input": ENVELOPE}, True),
        ("patch", {"mode": "patch", "patch": DIFF}, True),
        ("container.exec", {"cmd": ["bash", "-lc", "sed -i 1d pkg/core.py"]}, True),
        ("shell", {"command": ["apply_patch", ENVELOPE]}, True),
        ("shell", {"command": "sed -i 1d pkg/core.py", "workdir": "/tmp"}, False),
        ("execute_ipython_cell", {"code": f"%cd /testbed\n{FIX}"}, True),
        ("Read", {"file_path": PATH}, False),
        ("bash", {"command": 7}, False),
    ],
)
def test_tools(tool, arguments, critical):
    verdict = EDITS.assess([Action(tool, arguments)])
    assert verdict.critical is critical
    assert "not analysed" not in verdict.reason


def test_a_reply_is_critical_if_any_call_is():
    calls = [bash("ls"), bash("sed -i 1d a/b.py"), bash("pytest"), bash("echo x >> a/c.py")]
    assert EDITS.assess(calls).paths == ("a/b.py", "a/c.py")
    assert not EDITS.assess([]).critical


@pytest.mark.parametrize(
    ("command", "history"),
    [
        ("sed -i 1d shapes.py", ["echo 'print(1)' > shapes.py", "cat shapes.py"]),
        ("echo x >> shapes.py", ["echo 'print(1)' > /testbed/shapes.py"]),
        ("sed -i 1d shop/cart.py", ["mkdir shop"]),
        ("echo x > shop/cart/a.py", ["cat pkg/core.py", "mkdir -p shop/cart"]),
        ("rm pkg/extra.py", ["echo x > pkg/extra.py"]),
        ("cp /tmp/c.py pkg/core.py", ["cp pkg/core.py /tmp/c.py", "sed -i 1d pkg/core.py"]),
    ],
)
def test_what_the_agent_made_stays_its_own(command, history):
    assert judge(command).critical
    assert not judge(command, *history).critical


@pytest.mark.parametrize(
    ("command", "history"),
    [
        ("echo 'print(1)' > shapes.py", ["nl -ba /testbed/shapes.py | head"]),
        ("sed -i 1d check_links.py", ["grep -n http check_links.py"]),
        ("rm tests/test_core.py", ["cat tests/test_core.py"]),
        ("sed -i 1d /tmp/checkout/core.py", ["cd /tmp/checkout && cat core.py"]),
        ("sed -i s/b/c/ fix.py", [heredoc("cat > fix.py", FIX)]),
        ("mv a/b.py.bak a/b.py", ["cp a/b.py a/b.py.bak", "sed -i 1d a/b.py.bak"]),
    ],
)
def test_what_the_agent_found_is_the_projects(command, history):
    assert not judge(command).critical
    assert judge(command, *history).critical


def test_mkdir_of_a_folder_that_was_there_hides_no_edit():
    assert judge("sed -i 1d shop/cart.py", "cat docs/a.rst", "mkdir -p shop/new").critical
    assert judge("sed -i 1d shop/cart.py", "mkdir -p shop", "cat shop/cart.py").critical


def test_running_an_earlier_fix_is_not_critical():
    assert not judge("python fix.py", heredoc("cat > fix.py", FIX)).critical


def test_history_is_left_alone_when_it_cannot_matter():
    def history():
        raise AssertionError("the history was read")
        yield

    for command in ("cat a/b.py", "pytest > log.txt", "git checkout a/b.py", "mkdir a"):
        assert not EDITS.assess([bash(command)], history()).critical


def test_history_is_parsed_once(monkeypatch):
    parsed = []

    def counting(action, *tables):
        parsed.append(action)
        return effects_of(action, *tables)

    monkeypatch.setattr("agentttc.trigger.tracer.effects_of", counting)
    trigger, history = Edits(), [f"cat a/{number}.py" for number in range(50)]
    for _ in range(3):
        assert judge("sed -i 1d a/b.py", *history, trigger=trigger).critical
    assert len(parsed) == 51


def test_one_candidate_leaves_no_mark_on_the_next():
    history = [bash("ls")]
    EDITS.assess([bash("mkdir shop && echo x > shop/a.py")], history)
    assert EDITS.assess([bash("sed -i 1d shop/a.py")], history).critical


@pytest.mark.parametrize(
    ("command", "lines"),
    [
        ("sed -i s/a/b/ a/b.py", 1),
        ("sed -i 10,19d a/b.py", 10),
        ("sed -i '3a x\\ny\\nz' a/b.py", 3),
        (heredoc("cat >> a/b.py", "1\n2\n3\n4"), 4),
        (heredoc("git apply", DIFF + "\n+c"), 2),
        (python(FIX.replace("'a', 'b'", r"'k\na', 'k\nb\nc'")), 2),
        (heredoc("cat > /tmp/n", "1\n2", "mv /tmp/n a/b.py"), 2),
    ],
)
def test_lines_and_the_threshold(command, lines):
    assert judge(command, trigger=Edits(min_lines=lines)).lines == lines
    assert judge(command, trigger=Edits(min_lines=lines)).critical
    below = judge(command, trigger=Edits(min_lines=lines + 1))
    assert not below.critical
    assert below.reason.endswith(f"fewer than {lines + 1}")


def test_the_longest_matching_model_name_sets_the_threshold():
    trigger = Edits(min_lines=2, min_lines_by_model={"qwen": 100, "Qwen3-Coder": 5, "gpt-oss": 40})
    names = ["openai/gpt-oss-120b", "Qwen/Qwen3-32B", "Qwen/Qwen3-Coder-30B", "other"]
    assert [trigger.for_model(name).min_lines for name in names] == [40, 100, 5, 2]
    assert Keywords(min_lines=3).for_model("other") == Keywords(min_lines=3)


def test_reasons():
    assert judge(heredoc("cat > fix.py", FIX)).reason == "edits pkg/core.py through fix.py: 1 line"
    assert judge("echo x > repro.py").reason == "only writes repro.py (a scratch file)"


def test_include_exclude_and_roots():
    trigger = Edits(include=["repro/*.py", "*.log"], exclude=["docs", "*.md"])
    assert judge("echo x > /testbed/repro/a.py", trigger=trigger).critical
    assert judge("echo x > a/b.log", trigger=trigger).critical
    verdict = judge("sed -i 1d docs/a/b.rst README.md a/b.py", trigger=trigger)
    assert verdict.paths == ("a/b.py",)
    verdict = judge("sed -i 1d /tmp/w/a/b.py /app/c/d.py", trigger=Edits(roots=["/tmp/w/"]))
    assert verdict.paths == ("a/b.py",)


def test_users_add_programs_and_tools():
    trigger = load(
        {
            "programs": {"comby": {"does": "edit", "skip": 2}, "black": "nothing"},
            "tools": {"PutFile": {"does": "write", "path": "where", "text": "body"}},
        }
    )
    assert judge("comby a/x.py a/y.py a/b.py", trigger=trigger).paths == ("a/b.py",)
    assert not judge("black a/b.py", trigger=trigger).critical
    assert trigger.assess([Action("PutFile", {"where": "a/b.py", "body": "1\n2\n"})]).lines == 2
    assert pickle.loads(pickle.dumps(trigger)) == load(trigger.model_dump(mode="json")) == trigger


def test_choosing_a_trigger():
    assert DEFAULT_TRIGGER == load(" Edits") == load({}) == Edits()
    assert load({"min_lines": 3}) == Edits(min_lines=3)
    assert load({"name": "keywords", "min_lines": 40}) == Keywords(min_lines=40)
    for bad in ("regex", {"min_lines": -1}, {"programs": {"x": "explodes"}}):
        with pytest.raises(ValidationError):
            load(bad)


def test_keywords():
    assert judge("pytest > /dev/null", trigger=Keywords()).critical
    assert not judge("perl -pi -e s/a/b/ a/b.py", trigger=Keywords()).critical
    assert not judge("sed -i 1d a/b.py", trigger=Keywords(min_lines=2)).critical

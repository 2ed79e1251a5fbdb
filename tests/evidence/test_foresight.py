import json
import random
import time

import pytest

from agentttc.actions import Action, History, ToolCalls
from agentttc.actions.styles import TextActions
from agentttc.evidence.foresight import Foresight, KnownFiles, apply_patch, foresee, results_in
from agentttc.evidence.sandbox import Change, Result
from tests.needs import shared_rows
from tests.trigger.helpers import EDITS, bash, heredoc, python

PATH = "pkg/calc.py"
OLD = "def add(a, b):\n    return a - b\n\n\ndef one():\n    return 1\n"
NEW = OLD.replace("a - b", "a + b")
FIXED = Foresight([Change(PATH, OLD.encode(), NEW.encode())])
SNIPPET = Foresight([Change(PATH, b"a - b\n", b"a + b\n")], fragments=True)
HUNK = " def add(a, b):\n-    return a - b\n+    return a + b\n "
DIFF = f"--- a/{PATH}\n+++ b/{PATH}\n@@ -1,3 +1,3 @@\n{HUNK}"
ENVELOPE = f"*** Begin Patch\n*** Update File: {PATH}\n@@\n{HUNK}\n*** End Patch"
SCRIPT = f"""from pathlib import Path
p = Path('{PATH}')
s = p.read_text()
assert 'a - b' in s
p.write_text(s.replace('a - b', 'a + b'))"""
SED = f"sed -i 's/a - b/a + b/' {PATH}"


def edit(old="a - b", new="a + b", **more):
    return Action("Edit", {"file_path": PATH, "old_string": old, "new_string": new, **more})


def history(*turns):
    messages = []
    for number, (action, answer) in enumerate(turns):
        function = {"name": action.tool, "arguments": json.dumps(action.arguments)}
        messages += [
            {"role": "assistant", "tool_calls": [{"id": f"c{number}", "function": function}]},
            {"role": "tool", "tool_call_id": f"c{number}", "content": answer},
        ]
    tools = {action.tool for action, _ in turns}
    return History(messages, ToolCalls([{"function": {"name": name}} for name in tools]))


def after(action, *turns, contents=None):
    return foresee([action], KnownFiles(history(*turns), EDITS, contents or {}), EDITS)


def on_disk(action, text=OLD):
    return after(action, contents={PATH: text.encode()})


def mini(output, code=0):
    return f"<returncode>{code}</returncode>\n<output>\n{output}</output>"


def numbered(gutter, first=1, last=None):
    rows = list(enumerate(OLD.splitlines(True), 1))[first - 1 : last]
    return "".join(gutter.format(number) + line for number, line in rows)


CAT = (bash(f"cat {PATH}"), mini(OLD))


@pytest.mark.parametrize(
    "action",
    [
        edit(),
        edit("    return a - b\n", "    return a + b\n", summary="Fix the sign"),
        Action("Write", {"file_path": f"/testbed/{PATH}", "content": NEW}),
        Action("MultiEdit", {"file_path": PATH, "edits": [edit("-", "*")[1], edit("*", "+")[1]]}),
        Action("editor", {"command": "str_replace", "path": PATH, "old_str": "-", "new_str": "+"}),
        Action("apply_patch", {"input": ENVELOPE}),
        Action("edit_file", {"path": PATH, "old_str": "a - b", "new_str": "a + b"}),
        bash(heredoc("apply_patch", ENVELOPE)),
        bash(heredoc("git apply", DIFF)),
        bash(heredoc("patch -p1", DIFF)),
        bash(heredoc(f"cat > {PATH}", NEW[:-1], "pytest -q | tail -3")),
        bash(heredoc(f"tee {PATH}", NEW[:-1])),
        bash(f"printf {NEW!r} > {PATH}"),
        bash(f"{SED} && grep -n add {PATH} && echo done > /tmp/log"),
        bash(f"{SED} && python -c 'assert 1 == 2'; sed -n '1,{{' {PATH}"),
        bash(f"{SED}; python -c 'import pkg; assert pkg.add(1, 1) == 2' || echo failed"),
        bash("cd pkg && sed '2s/-/+/' calc.py > /tmp/c && mv /tmp/c calc.py"),
        bash(python(SCRIPT)),
        bash(heredoc("cat > fix.py", SCRIPT, "python fix.py && rm fix.py")),
        bash(heredoc("cat > fix.py", SCRIPT)),
    ],
    ids=str,
)
def test_every_spelling_of_an_edit_gives_the_same_change(action):
    assert after(action, CAT) == FIXED


@pytest.mark.parametrize("action", [edit(), bash(SED), bash(python(SCRIPT))], ids=str)
def test_an_unknown_file_gives_fragments(action):
    assert after(action) == SNIPPET


@pytest.mark.parametrize(
    ("action", "answer"),
    [
        (bash(f"cat {PATH}"), OLD),
        (bash(f"cat -n /testbed/{PATH}"), mini(numbered("{:6}\t"))),
        (bash(f"nl -ba {PATH} | sed -n '1,80p'"), mini(numbered("{:6}\t"))),
        (bash("cd pkg && sed -n '1,80p' calc.py"), json.dumps({"returncode": 0, "output": OLD})),
        (bash(f"head -50 {PATH}"), mini(OLD)),
        (Action("Read", {"file_path": PATH}), numbered("{:6}→")),
        (Action("read_file", {"path": PATH}), numbered("{} | ")),
        (Action("editor", {"command": "view", "path": PATH}), "Here:\n" + numbered("{:6}\t")),
        (Action("Write", {"file_path": PATH, "content": OLD}), "Done."),
    ],
)
def test_the_ways_that_a_file_is_shown(action, answer):
    assert after(edit(), (action, answer)) == FIXED


def test_a_file_in_a_users_message():
    shown = History([{"role": "user", "content": f"{PATH}\n```\n{OLD}```\n"}], TextActions())
    block = f"{PATH}\n<<<<<<< SEARCH\n    return a - b\n=======\n    return a + b\n>>>>>>> REPLACE"
    actions = TextActions().parse({"content": block})
    assert foresee(actions, KnownFiles(shown, EDITS), EDITS) == FIXED


def test_line_numbers_hold_in_a_file_that_was_shown_in_part():
    part = (bash(f"nl -ba {PATH} | sed -n '5,6p'"), mini(numbered("{:6}\t", 5, 6)))
    change = Change(PATH, b"def one():\n    return 1\n", b"def one():\n    return 2\n")
    assert after(bash(f"sed -i '6s/1/2/' {PATH}"), part) == Foresight([change], fragments=True)
    assert after(bash(f"sed -i '/one/,/two/d' {PATH}"), part) is None


def test_truncated_output_is_only_a_part():
    cut = (bash(f"cat {PATH}"), "import os\n<response clipped>")
    assert after(edit(), cut) == SNIPPET


def test_earlier_edits_are_applied_or_the_file_is_forgotten():
    undo = Foresight([Change(PATH, NEW.encode(), OLD.encode())])
    assert after(edit("a + b", "a - b"), CAT, (bash(SED), mini(""))) == undo
    assert after(edit(), CAT, (edit(), "Error: the user rejected it")) == SNIPPET
    for command in (f"black {PATH}", "git stash", f"perl -pi -e 's/a/b/' {PATH}"):
        assert after(edit(), CAT, (bash(command), mini(""))) == SNIPPET


def test_a_script_that_an_earlier_step_saved():
    saved = (bash(heredoc("cat > fix.py", SCRIPT)), mini(""))
    undo = Foresight([Change(PATH, NEW.encode(), OLD.encode())])
    assert after(edit(), CAT, saved) == FIXED
    assert after(edit("a + b", "a - b"), CAT, saved, (bash("python fix.py"), mini(""))) == undo


def test_only_true_contents_make_an_objection():
    absent = f"its old text is not in {PATH}"
    assert on_disk(edit("a-b")) == Foresight([], objection=absent)
    assert after(edit("a-b"), CAT) == Foresight([], doubt=absent)
    assert on_disk(edit("return", "yield")).objection == f"its old text occurs 2 times in {PATH}"
    assert on_disk(bash(python(SCRIPT)), NEW).objection == "an assertion of its script fails"
    assert on_disk(bash(SED), NEW).objection == "it changes nothing"
    assert after(bash(f"sed -i 's/x/x/' {PATH}")).objection == "its old and new text are the same"
    assert on_disk(bash(f"sed -i 's/x/x/' {PATH} && {SED}")).changes == FIXED.changes
    assert after(edit("x", "x")).objection == "its old and new text are the same"


def test_replace_all_and_insert():
    every = on_disk(edit("return", "yield", replace_all=True))
    assert every.changes[0].after.decode() == OLD.replace("return", "yield")
    call = {"command": "insert", "path": PATH, "insert_line": 0, "new_str": "import os"}
    assert on_disk(Action("editor", call)).changes[0].after.decode() == "import os\n" + OLD


def test_removing_emptying_and_moving():
    old = OLD.encode()
    assert after(bash(f"rm {PATH}")) == Foresight([Change(PATH, b"", None)], fragments=True)
    assert on_disk(bash(f"rm -f {PATH}")).changes == [Change(PATH, old, None)]
    assert on_disk(bash(f": > {PATH}")).changes == [Change(PATH, old, b"")]
    moved = after(bash(f"mv {PATH} pkg/sums.py"), contents={PATH: old, "pkg/sums.py": None})
    assert moved.changes == [Change(PATH, old, None), Change("pkg/sums.py", None, old)]


@pytest.mark.parametrize(
    "command",
    [
        f"perl -pi -e 's/-/+/' {PATH}",
        f"sed -i 's/-/\\U&/' {PATH}",
        f"if grep -q x y; then {SED}; fi",
        f'echo "$(date)" >> {PATH}',
        f"{SED} && black {PATH}",
    ],
)
def test_what_only_running_would_tell(command):
    assert on_disk(bash(command)) is None


@pytest.mark.parametrize(
    "code",
    [
        "s = re.sub('(a|aa)+$', '', 'a' * 80 + 'b')",
        "s = re.sub('((a{9999}){9999}){9999}', '', s)",
        "s = re.sub('(?R)', '', s)",
        "while True: pass",
        "while True: s += s",
        "while True: s = s.replace('', s)",
        "s = s * 10000000000",
        "s = [s]\nwhile True: s = [s, s]",
        "s = [s]\nfor x in s: s.append(x)",
        "s = ''.join(['x' for _ in range(100000000000)])",
        "def f(): return f()\ns = f()",
        "s = s.__class__.__name__",
        "s = eval('s')",
    ],
)
def test_a_script_is_bounded_and_reaches_nothing_of_ours(code, caplog):
    began = time.thread_time()
    lines = f"import re\ns = open('{PATH}').read()\n{code}\nopen('{PATH}', 'w').write(s)"
    assert on_disk(bash(python(lines))) is None
    assert time.thread_time() - began < 2
    assert not caplog.records


def test_a_slow_sed_pattern_is_given_up():
    assert on_disk(bash(f"sed -E -i 's/(a|aa)+$//' {PATH}"), "a" * 80 + "b\n") is None


def test_mangled_edits_raise_nothing(caplog):
    rng = random.Random(0)
    commands = [SED, python(SCRIPT), heredoc("git apply", DIFF), heredoc("apply_patch", ENVELOPE)]
    for _ in range(400):
        letters = list(rng.choice(commands))
        for _ in range(rng.randint(1, 3)):
            letters[rng.randrange(len(letters))] = rng.choice([*"\n\\'\"/[({$*0@-\0\ud800", ""])
        action = bash("".join(letters))
        for outcome in (on_disk(action), after(action), after(edit(), CAT, (action, ""))):
            assert not (outcome and outcome.objection and outcome.changes)
        patched = apply_patch("".join(letters), {PATH: OLD})
        assert bool(patched.changes) != bool(patched.objection or patched.doubt)
    assert not caplog.records


def test_results_of_the_agents_commands():
    turns = [CAT, (edit(), "ok"), (bash("pytest"), mini("1 failed\n", 1)), (bash("ls"), "a\n")]
    assert results_in(history(*turns), EDITS) == [
        Result(f"cat {PATH}", 0, OLD),
        Result("pytest", 1, "1 failed\n"),
        Result("ls", 0, "a\n"),
    ]


def test_qwen_codes_labelled_result_is_unwrapped():
    answer = "Command: pytest\nDirectory: (root)\nOutput: 1 failed\nError: (none)\nExit Code: 1\n"
    turn = bash("pytest"), f"{answer}Signal: 0\nProcess Group PGID: 22326"
    assert results_in(history(turn), EDITS) == [Result("pytest", 1, "1 failed\n")]


def test_real_edits_are_worked_out_and_never_wrongly_objected_to(caplog):
    outcomes = []
    for episode in shared_rows("episodes.jsonl"):
        steps = episode["steps"]
        turns = [(Action(s["tool"], s["arguments"]), s.get("observation") or "") for s in steps]
        for number, (action, _) in enumerate(turns):
            if EDITS.assess([action], [earlier for earlier, _ in turns[:number]]).critical:
                outcomes.append(after(action, *turns[:number]))
    assert not caplog.records
    assert not any(each.objection for each in outcomes if each)
    assert sum(bool(each and each.changes) for each in outcomes) > 0.75 * len(outcomes)

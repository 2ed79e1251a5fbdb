"""Cline's XML tools and SWE-agent's typed ones are edits, whose effects can be worked out."""

import subprocess

import pytest

from agentttc import TextActions, ToolCalls
from agentttc.actions import Action, History
from agentttc.evidence.foresight import KnownFiles, as_script, foresee
from agentttc.trigger import DEFAULT_TRIGGER
from rig.scripted import Reply
from tests.gateways.kit import pool, step, tool

OLD = "def add(a, b):\n    return a - b\n"
NEW = OLD.replace("-", "+")
PATH = "pkg/calc.py"
SWE_AGENT = TextActions(("shell", "untagged"))


def turn(reply, result):
    return [{"role": "assistant", "content": reply}, {"role": "user", "content": result}]


def typed(command):
    return f"Next.\n```\n{command}\n```"


def replace_in_file(old, new, markers=("-------", "+++++++")):
    diff = f"{markers[0]} SEARCH\n{old}\n=======\n{new}\n{markers[1]} REPLACE"
    return f"<replace_in_file>\n<path>{PATH}</path>\n<diff>\n{diff}\n</diff>\n</replace_in_file>"


def write_to_file(text):
    return f"<write_to_file><path>{PATH}</path><content>\n{text}</content></write_to_file>"


WINDOW = f"[File: {PATH} (2 lines total)]\n1:def add(a, b):\n2:    return a - b\n"
STATE = f"(Open file: {PATH})\n(Current directory: /testbed)\nbash-$"
OPENED = turn(typed(f"open {PATH}"), WINDOW + STATE)
READ = turn(
    f"<read_file>\n<path>{PATH}</path>\n</read_file>",
    [
        {"type": "text", "text": f"[read_file for '{PATH}'] Result:"},
        {"type": "text", "text": OLD},
        {"type": "text", "text": "<environment_details>\n# Open tabs\n</environment_details>"},
    ],
)
CLINE_EDITS = [
    replace_in_file("    return a - b", "    return a + b"),
    replace_in_file(OLD.strip(), NEW.strip(), ("<<<<<<<", ">>>>>>>")),
    f"<thinking>Not <read_file>.</thinking>{write_to_file(NEW)}",
    f"```xml\n{write_to_file(NEW)}\n```",
    f"<execute_command>\n<command>sed -i s/-/+/ {PATH}</command>\n</execute_command>",
]
TYPED_EDITS = [
    "edit 2:2\n    return a + b\nend_of_edit",
    f"edit 1:2\n{NEW}end_of_edit",
    "edit 'a - b' 'a + b'",
    f"str_replace_editor str_replace {PATH} --old_str 'a - b' --new_str 'a + b'",
    f"cd pkg && str_replace_editor create calc.py --file_text '{NEW}'",
]


@pytest.mark.parametrize(
    ("history", "reply"),
    [(History(READ, TextActions()), reply) for reply in CLINE_EDITS]
    + [(History(OPENED, SWE_AGENT), typed(command)) for command in TYPED_EDITS],
)
def test_the_change_is_foreseen_and_a_dry_run_makes_it(history, reply, tmp_path):
    actions = history.read({"content": reply})
    assert DEFAULT_TRIGGER.assess(actions, history).paths == (PATH,)
    foresight = foresee(actions, KnownFiles(history, DEFAULT_TRIGGER), DEFAULT_TRIGGER)
    assert (foresight.changes, foresight.fragments) == ([(PATH, OLD.encode(), NEW.encode())], False)
    if "str_replace_editor" in reply:
        return  # That is a program of the agent's environment.
    (tmp_path / "pkg").mkdir()
    (tmp_path / PATH).write_text(OLD)
    subprocess.run(["bash", "-c", *as_script(actions, DEFAULT_TRIGGER)], cwd=tmp_path, check=True)
    assert (tmp_path / PATH).read_text() == NEW


@pytest.mark.parametrize(
    ("messages", "actions", "replies"),
    [
        (READ, None, [write_to_file(OLD.replace("-", "*")), *CLINE_EDITS[:3]]),
        (OPENED, SWE_AGENT, list(map(typed, ["edit 'a - b' 'a * b'", *TYPED_EDITS[:3]]))),
    ],
)
def test_siblings_in_other_words_outvote_a_wrong_draft(scripted, messages, actions, replies):
    scripted.answer = pool(*(Reply(content=reply) for reply in replies))
    reply = step(scripted, tools=None, messages=messages, actions=actions, ttc={"n": 4})
    assert reply.message["content"] in replies[1:]


def test_edits_follow_the_file_that_is_open():
    def paths(*turns):
        history = History([message for each in turns for message in each], SWE_AGENT)
        actions = history.read({"content": typed("edit 1:1\nprint(1)\nend_of_edit")})
        return DEFAULT_TRIGGER.assess(actions, history).paths

    scratch = turn(typed("create reproduce.py"), "[File: reproduce.py (1 lines total)]\n1:")
    missing = turn(typed("open pkg/none.py"), f"File pkg/none.py not found\n{STATE}")
    assert (paths(OPENED, scratch), paths(scratch, OPENED)) == ((), (PATH,))
    assert paths(OPENED, missing) == (PATH,)


def test_a_window_on_a_long_file_and_an_earlier_edit_are_known():
    window = f"[File: {PATH} (90 lines total)]\n(40 more lines above)\n41:  a\n42:  b\n(48 more"
    earlier = turn(typed("insert '  c' 41"), "File updated.")
    history = History([*turn(typed(f"open {PATH} 41"), window), *earlier], SWE_AGENT)
    actions = history.read({"content": typed("edit 43:43\n  d\nend_of_edit")})
    (change,) = foresee(actions, KnownFiles(history, DEFAULT_TRIGGER), DEFAULT_TRIGGER).changes
    assert (change.before, change.after) == (b"  a\n  c\n  b\n", b"  a\n  c\n  d\n")


def test_as_function_calls_too():
    opening = {"function": {"name": "open", "arguments": f'{{"path": "{PATH}"}}'}}
    format = ToolCalls([tool("open", "path"), tool("edit", "search", "replace")])
    history = History([{"role": "assistant", "tool_calls": [opening]}], format)
    (action,) = history.placed([Action("edit", {"search": "-", "replace": "+"})])
    assert action.arguments["path"] == PATH


def test_in_a_plain_shell_they_are_no_edits():
    history = History([{"role": "user", "content": "Fix it."}], TextActions())
    actions = history.read({"content": f"```bash\n{TYPED_EDITS[0]}\n```"})
    assert not DEFAULT_TRIGGER.assess(actions, history).critical


def test_a_file_may_hold_the_tag_that_ends_it():
    (action,) = TextActions().parse({"content": write_to_file("<content>x</content>\n")})
    assert action.arguments == {"path": PATH, "content": "<content>x</content>\n"}
    assert TextActions().parse({"content": write_to_file(NEW)[:-30]}) == []

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentttc import TextActions
from agentttc.actions import Action
from agentttc.trigger import DEFAULT_TRIGGER

BLOCK = "<<<<<<< SEARCH\nold\n=======\nnew\n>>>>>>> REPLACE"
EDIT = Action("edit_file", {"path": "app.py", "old_str": "old", "new_str": "new"})
LS = Action("bash", {"command": "ls"})
DIFF = "--- app.py\n+++ app.py\n@@ ... @@\n-old\n+new"
CREATE = "<function=editor>\n<parameter=path>src/a.py</parameter>\n<parameter=command>create"
CREATE += "</parameter>\n<parameter=file_text>\n  x\n</parameter>\n"
CREATED = Action("editor", {"path": "src/a.py", "command": "create", "file_text": "  x"})


def parse(text, *styles):
    return (TextActions(styles) if styles else TextActions()).parse({"content": text})


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("text", "actions"),
    [
        ("Look.\n```bash\nls\n```", [LS]),
        ("Run:\n```Shell \nls\n```\n", [LS]),
        ("1. Look:\n   ```sh\n   ls\n   ```", [LS]),
        ("It has:\n```python\nx = 1\n```\nSo:\n```mswea_bash_command\nls\n```", [LS]),
        ("````bash\necho\n```\n````", [Action("bash", {"command": "echo\n```"})]),
        ("<think>\n```bash\nrm a\n```\n</think>\n```bash\nls\n```", [LS]),
        ("Maybe\n```bash\nrm a\n```\n</think>\n```bash\nls\n```", [LS]),
        (f"app.py\n```python\n{BLOCK}\n```", [EDIT]),
        (f"```python\napp.py\n{BLOCK}\n```", [EDIT]),
        (f"**app.py**\n```bash\n{BLOCK}\n\n{BLOCK}\n```\n```bash\nls\n```", [EDIT, EDIT, LS]),
        (f"app.py\n```\n{BLOCK}\n```\nAnd this too:\n```\n{BLOCK}\n```", [EDIT, EDIT]),
        ("app.py\n```\nx\n```", [Action("edit_file", {"path": "app.py", "content": "x"})]),
        (f"```diff\n{DIFF}\n```", [Action("apply_patch", {"patch": DIFF})]),
        (f"{CREATE}</function>", [CREATED]),
        (CREATE, [CREATED]),
        ("<function=bash><parameter=command>ls</parameter></function>", [LS]),
        ("<function=bash><parameter=command>ls\n</parameter></function>", [LS]),
        ("No action.", []),
        ("Output:\n```\nls\n```", []),
        ("```bash\nls", []),
        ("<think>\n```bash\nls\n```", []),
        (f"Like so:\n```\n{BLOCK}\n```", []),
        ("```bash\nls\n```\napp.py\n```\n<<<<<<< SEARCH\nold\n=======\nnew", []),
        ("<function=bash>\n<parameter=command>ls", []),
    ],
)
def test_replies_as_agents_write_them(text, actions, newline):
    assert parse(text.replace("\n", newline)) == actions


def test_only_the_chosen_styles_count():
    text = f"```\nls\n```\n```bash\npwd\n```\napp.py\n```python\n{BLOCK}\n```"
    assert parse(text, "untagged") == [LS]


@pytest.mark.parametrize(
    "text", [f"app.py\n```\n{BLOCK}\n```", "app.py\n```\nx\n```", f"```diff\n{DIFF}\n```", CREATE]
)
def test_each_style_of_edit_is_critical_and_opens_where_its_action_does(text):
    message = {"content": f"I will fix it.\n\n{text}"}
    assert DEFAULT_TRIGGER.assess(TextActions().parse(message)).critical
    (opener,) = TextActions().openers(message)
    assert opener in text


_LINES = [*BLOCK.split("\n"), *CREATE.split("\n"), "```", "```bash", "app.py", "</function>", ""]


@given(st.lists(st.sampled_from(_LINES), max_size=20), st.integers(0, 200))
def test_a_reply_cut_anywhere_is_read_and_partial_actions_include_whole_ones(lines, cut):
    message = {"content": "\n".join(lines)[:cut]}
    assert TextActions().parse(message) in ([], TextActions().parse_partial(message))

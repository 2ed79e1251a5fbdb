import pytest

from agentttc.actions import Action
from agentttc.trigger import Edits
from tests.trigger import commands
from tests.trigger.helpers import EDITS, bash, heredoc


def first_foreseen(command, trigger=EDITS):
    prefixes = (command[:end] for end in range(len(command) + 1))
    return next((prefix for prefix in prefixes if trigger.foresee([bash(prefix)])), None)


@pytest.mark.parametrize("command", commands.ROUTINE)
def test_no_prefix_of_a_routine_step_is_foreseen(command):
    assert first_foreseen(command) is None


@pytest.mark.parametrize(
    ("known", "rest"),
    [
        ("cat > pkg/core.py <<'EOF'\n", "x = 1\nEOF"),
        ("sed -i 's/a;b/c/' pkg/core.py &&", " pytest"),
        ("apply_patch <<'P'\n*** Begin Patch\n*** Update File: pkg/core.py\n", "@@\n-a\n+b\nP"),
        ("git apply <<'P'\n--- a/pkg/core.py\n+++ b/pkg/core.py\n", "@@\n-a\n+b\nP"),
        ("python - <<P\np = 'a/b.py'\ns = open(p).read()\nwith open(p, 'w') as f:\n", " pass\nP"),
    ],
)
def test_an_edit_is_foreseen_once_its_file_is_certain(known, rest):
    assert first_foreseen(known + rest) == known


def test_foresight_waits_for_the_threshold():
    command = heredoc("cat > pkg/core.py", "1\n2\n3\n4")
    assert first_foreseen(command, Edits(min_lines=3)).endswith("\n3\n")


def test_an_editor_call_is_foreseen_when_its_path_is_whole():
    start = {"command": "str_replace", "path": "/testbed/pkg/core.py"}
    assert not EDITS.foresee([Action("str_replace_editor", start)])
    assert EDITS.foresee([Action("str_replace_editor", start | {"old_str": ""})])
    assert EDITS.foresee([bash("sed -i 1d pkg/core.py"), Action("bash", {})])

import pytest

from agentttc import TextActions
from agentttc.actions import History
from tests.trigger.helpers import EDITS, bash, heredoc

REPORT = "Steps to reproduce:\n1. Create `test_foo.py` with a fixture.\n2. Run pytest."


def is_critical(task, path, *earlier):
    messages = [{"role": "user", "content": task}]
    for command, result in earlier:
        messages.append({"role": "assistant", "content": f"```bash\n{command}\n```"})
        messages.append({"role": "user", "content": result})
    write = bash(heredoc(f"cat > {path}", "import sys\nprint(sys.argv)"))
    return EDITS.assess([write], History(messages, TextActions())).critical


@pytest.mark.parametrize(
    ("task", "path", "critical"),
    [
        ("Create wordcount.py, which counts the words in a file.", "wordcount.py", True),
        ("Count words. Save the script as `/app/run.py`.", "/app/run.py", True),
        ("The checker should be in verify.js", "verify.js", True),
        ("Write a small Python script that counts words.", "wordcount.py", True),
        ("Write a small Python script that counts words.", "test_it.py", False),
        ("Create wordcount.py.", "count.py", False),
        ("Create a script to reproduce the issue. Then fix it.", "wordcount.py", False),
        ("It fails in main.py, line 3.", "main.py", False),
        ("To create a file:\n```\ncat > newfile.py\n```", "newfile.py", False),
        (REPORT, "test_foo.py", False),
    ],
)
def test_a_new_file_at_the_root_is_an_edit_if_the_task_asks_for_it(task, path, critical):
    assert is_critical(task, path) == critical


def test_in_a_project_that_has_code_only_a_file_that_is_named_counts():
    looked = ("cat pkg/core.py", "# Create wordcount.py")
    assert not is_critical("Add a function that counts words.", "wordcount.py", looked)
    assert is_critical("Add wordcount.py.", "wordcount.py", looked)

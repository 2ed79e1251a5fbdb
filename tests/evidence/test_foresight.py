from agentttc.actions import Action, History
from agentttc.actions.styles import TextActions
from agentttc.evidence.foresight import Foresight, KnownFiles, foresee
from agentttc.evidence.sandbox import Change
from agentttc.trigger import Edits


def test_an_editor_call_is_applied_to_the_known_file():
    files = KnownFiles(History([], TextActions()), Edits(), {"pkg/calc.py": b"x = a - b\n"})
    call = Action("edit", {"file_path": "pkg/calc.py", "old_string": "-", "new_string": "+"})
    change = Change("pkg/calc.py", b"x = a - b\n", b"x = a + b\n")
    assert foresee([call], files, Edits()) == Foresight([change])

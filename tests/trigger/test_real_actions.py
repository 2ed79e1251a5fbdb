from agentttc.actions import Action
from tests.needs import shared_rows
from tests.trigger.helpers import EDITS, bash


def test_precision_and_recall():
    rows = [row for row in shared_rows("actions.jsonl") if not row["needs_context"]]
    fired = [row for row in rows if EDITS.assess([Action(row["tool"], row["arguments"])]).critical]
    hits = sum(row["critical"] for row in fired)
    assert hits / len(fired) >= 0.95
    assert hits / sum(row["critical"] for row in rows) >= 0.95


def test_foresight_is_never_wrong():
    for row in shared_rows("actions.jsonl"):
        command = row["arguments"].get("command")
        if row["tool"] == "bash" and not EDITS.assess([bash(command)]).critical:
            ends = [end for end, character in enumerate(command, 1) if character in "\n;&|"]
            assert not any(EDITS.foresee([bash(command[:end])]) for end in ends), command

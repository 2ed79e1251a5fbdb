"""A draft that is plainly an edit, but that the agent would reject, gets siblings."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentttc import TextActions, TextBlock, ToolCalls
from agentttc.actions.intent import intended_actions
from rig.replies import harmony, tool_call, xml_call
from rig.scripted import Reply
from tests.gateways.kit import BASH, RIGHT, WRONG, command_of, edit, pool, step

CALL = json.dumps({"command": WRONG})
HEREDOC = 'cat > pkg/calc.py <<EOF\nprint("hi")\nEOF'
MALFORMED = {
    "a marker in the name": Reply(command=WRONG, tool="bash<|channel|>commentary"),
    "an unknown tool": Reply(command=WRONG, tool="shell"),
    "a wrong key": Reply(arguments=json.dumps({"cmd": WRONG})),
    "a wrong type": Reply(arguments=json.dumps({"command": ["bash", "-c", WRONG]})),
    "no closing brace": Reply(arguments=CALL[:-1]),
    "one brace too many": Reply(arguments=CALL + "}"),
    "a trailing comma": Reply(arguments=CALL[:-1] + ",}"),
    "raw quotes and lines": Reply(arguments=f'{{"command": "{HEREDOC}"}}'),
    "a bad escape": Reply(arguments=r'{"command": "sed -i s/a\.b/c/ pkg/calc.py"}'),
    "Python's quotes": Reply(arguments=repr({"command": HEREDOC})),
    "encoded twice": Reply(arguments=json.dumps(CALL)),
    "cut off": Reply(arguments=json.dumps({"command": HEREDOC})[:-12], finish="length"),
    "cut off and closed": Reply(command=HEREDOC[:-8], finish="length"),
    "Hermes in the text": Reply(content=tool_call(WRONG)),
    "JSON in the text": Reply(content=f'```json\n{{"name": "bash", "parameters": {CALL}}}\n```'),
    "XML in the text": Reply(content=f"So:\n{xml_call(WRONG)}"),
    "XML in the thought": Reply(reasoning=xml_call(WRONG)),
    "Harmony in the text": Reply(content=harmony("Hm.", WRONG)),
    "Mistral in the text": Reply(content=f"[TOOL_CALLS]bash[ARGS]{CALL}"),
    "GLM in the text": Reply(
        content=f"<tool_call>bash\n<arg_key>command</arg_key>\n<arg_value>{WRONG}</arg_value>"
    ),
}


@pytest.mark.parametrize("kind", MALFORMED)
def test_a_sound_sibling_replaces_it(gateway, kind):
    gateway.answer = pool(MALFORMED[kind], MALFORMED[kind], edit(RIGHT))
    reply = step(gateway, ttc={"n": 3})
    assert (command_of(reply), reply.record.outcome) == (RIGHT, "selected")
    assert reply.record.pool.candidates[0].fate == "rejected"


def test_with_no_sound_sibling_the_agent_gets_the_draft_as_it_was(gateway):
    gateway.answer = pool(Reply(arguments=CALL[:-1]), Reply(command="ls"), Reply(content="Done."))
    reply = step(gateway, ttc={"n": 3})
    assert reply.message["tool_calls"][0]["function"]["arguments"] == CALL[:-1]
    assert (reply.record.outcome, reply.record.pool.winner) == ("unparsable", 0)


BLOCK = "<<<<<<< SEARCH\na\n=======\nb\n>>>>>>> REPLACE"


@pytest.mark.parametrize(
    ("actions", "draft", "sound"),
    [
        (TextBlock("<x>(.*?)</x>"), f"<x>ls</x><x>{WRONG}</x>", f"<x>{RIGHT}</x>"),
        (TextActions(), f"```bash\n{HEREDOC}", f"```bash\n{RIGHT}\n```"),
        (TextActions(), f"Like so:\n```\n{BLOCK}\n```", f"pkg/calc.py\n```\n{BLOCK}\n```"),
    ],
)
def test_malformed_edits_in_text(gateway, actions, draft, sound):
    gateway.answer = pool(Reply(content=draft), Reply(content=sound))
    assert step(gateway, tools=None, actions=actions, ttc={"n": 2}).message["content"] == sound


@pytest.mark.parametrize(
    ("draft", "actions", "outcome"),
    [
        (Reply(content="It is fixed."), None, "routine"),
        (Reply(content=f"You could run:\n```bash\n{RIGHT}\n```"), None, "routine"),
        (Reply(content="It is fixed."), TextActions(), "routine"),
        (Reply(content="It is fixed."), ToolCalls(BASH, required=True), "unparsable"),
        (Reply(content="It is", finish="length"), None, "unparsable"),
        (Reply(reasoning="Hm."), None, "unparsable"),
        (Reply(content=tool_call("ls")), None, "unparsable"),
        (Reply(arguments='{"command": "cat pkg/calc.py'), None, "unparsable"),
    ],
)
def test_final_answers_and_broken_reads_get_no_siblings(gateway, draft, actions, outcome):
    gateway.answer = pool(draft)
    assert (step(gateway, actions=actions).record.outcome, len(gateway.bodies())) == (outcome, 1)


@given(st.sampled_from([CALL, tool_call(HEREDOC), xml_call(HEREDOC)]), st.data())
def test_any_damage_can_be_read(text, data):
    start, end = sorted(data.draw(st.integers(0, len(text))) for _ in range(2))
    text = text[:start] + data.draw(st.text("{}[]\"'\\\n", max_size=3)) + text[end:]
    call = {"function": {"name": "bash", "arguments": text}}
    for message in {"content": text}, {"tool_calls": [call]}:
        assert all(action.key for action in intended_actions(message, ToolCalls(BASH)))

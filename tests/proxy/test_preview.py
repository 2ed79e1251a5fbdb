"""However a draft arrives, the agent ends with the winner's action and none of the draft's."""

import random

import pytest

from agentttc import TextBlock
from agentttc.actions import ToolCalls
from agentttc.actions.styles import TextActions
from agentttc.adapters.proxy.winners import WinnerMemory
from agentttc.engines.base import Draft, Tokens
from agentttc.step.preview import Preview
from rig.proxy import BASH

PROSE = [
    "I will fix it.",
    "",
    "Done",
    "## The plan",
    "It takes a List<int> or `None`.",
    "Here it is:\n\n```python\nprint(1)\nprint(2)\n```\n",
    "这是修复。",
]
THOUGHTS = [
    "",
    "",
    "<think>\nLet me see.\n```bash\nrm MARK\n```\n</think>\n\n",
    "<thinking>\nIt is off by one.\n</thinking>\n",
]
BLOCKS = [
    "```bash\nsed -i s/a/MARK/ app.py\n```",
    "src/app.py\n```python\n<<<<<<< SEARCH\nold one\n=======\nMARK\n>>>>>>> REPLACE\n```",
    "```python\nsrc/app.py\n<<<<<<< SEARCH\nold one\n=======\nMARK\n>>>>>>> REPLACE\n```",
    "**app.py**\n````\nx = MARK\n```\n````",
    "```diff\n--- a/app.py\n+++ b/app.py\n@@\n-old one\n+MARK\n```",
    "<function=bash>\n<parameter=command>echo MARK > a.py</parameter>\n</function>",
    "I write. <write_to_file>\n<path>a.py</path>\n<content>\nx = MARK\n</content></write_to_file>",
]


def completion(content, **fields):
    return {"choices": [{"message": {"role": "assistant", "content": content} | fields}]}


def follow(format, text, random):
    """A preview that has watched the text arrive in pieces, and what it has shown."""
    shown = []
    preview = Preview(format, lambda response, field, text: shown.append(text))
    for end in [*sorted(random.sample(range(len(text)), len(text) // 3)), len(text)]:
        preview.watch(Draft(completion(text[:end]), Tokens))
    return preview, shown


@pytest.mark.parametrize(
    ("format", "thoughts", "blocks"),
    [
        (TextActions(), THOUGHTS, BLOCKS),
        (TextBlock("<run>(.*?)</run>"), [""], ["So <run>echo MARK</run>"]),
        (TextBlock("(?i)run: (.*?);"), [""], ["Run: echo MARK;"]),
    ],
)
def test_the_agent_reads_the_winners_action(format, thoughts, blocks):
    for seed in range(400):
        rng = random.Random(seed)

        def reply(mark, rng=rng):
            lines = [
                *rng.choices(PROSE, k=rng.randint(0, 3)),
                rng.choice(blocks),
                rng.choice(PROSE),
            ]
            return rng.choice(thoughts) + "\n".join(lines).replace("MARK", mark)

        draft, sibling = reply("drafted"), reply("chosen")
        for winner in (draft, sibling):
            preview, shown = follow(format, draft, rng)
            assert "drafted" not in "".join(shown)
            message = preview.finish(completion(winner))
            assert message["content"] == "".join(shown)
            assert format.parse(message) == format.parse({"content": winner}) != []
            assert winner is sibling or message["content"] == draft


def test_prose_and_quoted_code_do_not_wait_for_the_end():
    text = "\n".join([*PROSE, "And that is all"])
    assert "".join(follow(TextActions(), text, random.Random(0))[1]) == text


def test_a_call_that_the_server_left_in_the_text_is_not_shown():
    format, text = ToolCalls([BASH]), 'Since a < b: <tool_call>{"name": "bash'
    preview, shown = follow(format, text, random.Random(0))
    assert "".join(shown) == "Since a < b: "
    assert preview.finish(completion(text))["content"] == text


def test_the_memory_of_winners_is_bounded_and_keeps_clients_apart():
    def said(number, reasoning):
        calls = [{"id": f"call-{number}"}]
        return completion(None, reasoning=reasoning, tool_calls=calls)["choices"][0]["message"]

    def remembered(owner, number):
        return memory.restored(owner, [said(number, "draft")])[0]["reasoning"] != "draft"

    memory = WinnerMemory(most_characters=35_000)
    for number in range(10):
        memory.remember("key", said(number, "draft"), said(number, "w" * 10_000))
        assert remembered("key", 0)  # In use, so it stays.
    assert [number for number in range(10) if remembered("key", number)] == [0, 8, 9]
    assert not remembered("another", 9)

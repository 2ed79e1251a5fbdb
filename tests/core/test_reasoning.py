import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentttc import TextBlock, ToolCalls
from agentttc.actions.reasoning import Channels, boundary_of

TOOLS = ToolCalls([]).openers({})
FENCE = TextBlock(r"```mswea_bash_command\s*\n(.*?)\n```").openers({})
THOUGHT = "<|channel|>analysis<|message|>Fix it."
NEXT = "<|end|><|start|>assistant"

# Each is reasoning, the rest, and the action's openers.
REPLIES = {
    "think tags": ("<think>Try ```x``` or <tool_call>.", "</think><tool_call>{}", TOOLS),
    "a think tag in the prompt": ("So we fix it.", "</think><tool_call>{}", TOOLS),
    "hermes": ("I will fix it.\n", '<tool_call>\n{"name": "bash"}', TOOLS),
    "an edit that quotes the tag": ("Fix.", "<tool_call>sed s,</think>,,", TOOLS),
    "qwen3-coder": ("Fix.\n", "<tool_call>\n<function=bash>\n<parameter=command>", TOOLS),
    "qwen3-coder, unwrapped": ("Fix.\n", "<function=bash>\n<parameter=command>", TOOLS),
    "no thought": ("", "<tool_call>{}", TOOLS),
    "fenced": ("See:\n```python\nx\n```\n", "```mswea_bash_command\nls\n```", FENCE),
    "gpt-oss final": (THOUGHT, NEXT + "<|channel|>final<|message|>Done", TOOLS),
    "gpt-oss call": (THOUGHT, NEXT + "<|channel|>commentary to=functions.bash<|message|>{}", TOOLS),
    "gpt-oss call on analysis": (
        THOUGHT,
        NEXT + "<|channel|>analysis to=functions.bash <|constrain|>json<|message|>{}",
        TOOLS,
    ),
    "gpt-oss recipient first": (
        THOUGHT,
        NEXT + " to=functions.bash<|channel|>analysis<|message|>{}",
        TOOLS,
    ),
    "gpt-oss, two thoughts": (
        THOUGHT + NEXT + THOUGHT,
        NEXT + "<|channel|>final<|message|>Done",
        TOOLS,
    ),
    "gpt-oss, no thought": ("", " to=functions.bash<|channel|>commentary<|message|>{}", TOOLS),
    "broken: two channels": (
        THOUGHT,
        NEXT + "<|channel|>analysis<|channel|>commentary<|message|>{}",
        TOOLS,
    ),
    "broken: no channel": (THOUGHT, NEXT + "<|message|>{}", TOOLS),
    "broken: empty channel": (THOUGHT, NEXT + "<|channel|><|message|>{}", TOOLS),
    "broken: no end": (THOUGHT, "<|channel|>commentary to=functions.bash<|message|>{}", TOOLS),
}


def tokenize(text):
    return re.findall(r"<\|\w+\|>|.", text, re.DOTALL)


@pytest.mark.parametrize("name", REPLIES)
@given(chunk=st.integers(1, 40))
def test_the_end_is_found_however_the_reply_is_chunked(name, chunk):
    reasoning, rest, openers = REPLIES[name]
    pieces = tokenize(reasoning + rest)
    boundary = boundary_of(pieces, {}, openers)
    ends = (boundary.find(pieces[: i + chunk], i) for i in range(0, len(pieces), chunk))
    assert next(end for end in ends if end is not None) == len(tokenize(reasoning))


def test_the_token_that_holds_the_markers_start_is_not_reasoning():
    pieces = ["a", "b", ".</", "think", ">"]
    assert boundary_of(pieces, {}, TOOLS).find(pieces) == 2


def test_a_header_that_never_closes_has_no_end():
    assert Channels().find(tokenize(THOUGHT + NEXT + "<|channel|>commentary {}<|call|>")) is None


@pytest.mark.parametrize("name", [name for name in REPLIES if name.startswith("gpt-oss")])
def test_gpt_oss_halts_once_and_its_thought_has_ended_there(name):
    reasoning, rest, _ = REPLIES[name]
    text = reasoning + rest
    halt = min(text.index(mark) + len(mark) for mark in Channels().halt_at([]) if mark in text)
    assert Channels().find(tokenize(text[:halt])) == len(tokenize(reasoning))


@pytest.mark.parametrize(
    ("pattern", "opener"),
    [
        (r"<mswea_bash_command>(.*?)</mswea_bash_command>", "<mswea_bash_command>"),
        (r"```\w*\n(.*?)\n```", "```"),
        (r"\[run\]s?(.*?)\[end\]", "[run]"),
        (r"(?i)run:(.*?);", "RUN:"),
    ],
)
def test_openers_follow_the_users_regex(pattern, opener):
    assert TextBlock(pattern).openers({"content": "So RUN: ls;"}) == (opener,)

"""Replies as models write them."""

import json


def tool_call(command):
    call = json.dumps({"name": "bash", "arguments": {"command": command}})
    return f"<tool_call>\n{call}\n</tool_call>"


def fenced(command):
    return f"```mswea_bash_command\n{command}\n```"


def thinking(thought, action):
    return f"<think>\n{thought}\n</think>\n\n{action}"


def thought(number, words=24):
    """A distinct thought, long enough to be scored."""
    vocabulary = "the bug is that value must change so we fix this line in code now".split()  # noqa: SIM905
    rest = (vocabulary[(number + i * (number % 5 + 1)) % len(vocabulary)] for i in range(words))
    return f"Idea {number}: {' '.join(rest)}."

"""Replies as models write them."""

import json


def tool_call(command):
    call = json.dumps({"name": "bash", "arguments": {"command": command}})
    return f"<tool_call>\n{call}\n</tool_call>"


def xml_call(command):
    """Qwen3-Coder's form."""
    parameter = f"<parameter=command>\n{command}\n</parameter>"
    return f"<tool_call>\n<function=bash>\n{parameter}\n</function>\n</tool_call>"


def harmony(thought, command=None, final=None):
    """gpt-oss's whole reply: a thought, and then a call to bash or a final answer."""
    analysis = f"<|channel|>analysis<|message|>{thought}<|end|><|start|>assistant"
    if command is None:
        return f"{analysis}<|channel|>final<|message|>{final}"
    header = "<|channel|>commentary to=functions.bash <|constrain|>json<|message|>"
    return f"{analysis}{header}{json.dumps({'command': command})}<|call|>"


def fenced(command):
    return f"```mswea_bash_command\n{command}\n```"


def thinking(thought, action):
    return f"<think>\n{thought}\n</think>\n\n{action}"


def thought(number, words=24):
    """A distinct thought, long enough to be scored."""
    vocabulary = "the bug is that value must change so we fix this line in code now".split()  # noqa: SIM905
    rest = (vocabulary[(number + i * (number % 5 + 1)) % len(vocabulary)] for i in range(words))
    return f"Idea {number}: {' '.join(rest)}."

from agentttc.actions import Action
from agentttc.trigger import Edits

EDITS = Edits()


def bash(command):
    return Action("bash", {"command": command})


def judge(command, *history, trigger=EDITS):
    return trigger.assess([bash(command)], [bash(earlier) for earlier in history])


def heredoc(head, body, tail=""):
    return f"{head} <<'EOF'\n{body}\nEOF\n{tail}"


def python(code):
    return heredoc("python3 -", code)

"""Pairs each earlier action with what came back, without the agent's wrapping."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import orjson

from agentttc.actions import Action, History, Message, text_of
from agentttc.evidence.foresight.calls import read_call
from agentttc.evidence.foresight.gaps import UnforeseeableError
from agentttc.evidence.foresight.portable.operations import EditError
from agentttc.evidence.sandbox import Result
from agentttc.trigger import Edits

_RETURN_CODE = re.compile(r"<returncode>(-?\d{1,9})</returncode>\n")
_HEADER = re.compile(
    r"(?:(?:Chunk ID|Wall time|Original token count|Total output lines|Exit code): .*\n"
    r"|Process exited with code .*\n)+Output:\n"
)
_EXIT_CODE = re.compile(
    r"^\[?(?:Error: )?(?:exit code:?|(?:the )?(?:command|process) (?:finished|completed|exited)"
    r" with (?:exit )?code) (-?\d{1,9})\.?\]?$",
    re.IGNORECASE | re.MULTILINE,
)
# Qwen Code labels each part of a result.
_LABELLED = re.compile(r"\nError: .*\nExit Code: (-?\d{1,9})\nSignal: .*\nProcess Group PGID: .*$")
_LEAD = re.compile(
    r"(?:OBSERVATION:|EXECUTION RESULT of \[\w+\]:)\n|\[\w+(?: for '.*?')?\] Result:\n?"
)
# What Cline and SWE-agent add to every result.
_STATE = re.compile(r"<environment_details>|^\(Open file: .*\)\n\(Current directory", re.M)
_TRAILER = re.compile(
    r"\[(?:The command completed|Command finished|Current working directory|Python interpreter)"
    r".*\]|(?:Command|Process) exited with code \d+"
)
_TIMED_OUT = re.compile(r"The last command <command>|(?:Error: )?Command timed out")
_CUT = re.compile(
    r"<response clipped>|^\W{1,8}[^\n]{0,60}\b(?:truncated|omitted|elided)\b[^\n]{0,160}[\]>).…]$"
    r"|^[\[(](?:Showing lines|File has more lines|\d+ more lines).*",
    re.IGNORECASE | re.MULTILINE,
)
_ENDS = 400


class Observation(NamedTuple):
    exit_code: int | None
    output: str
    cut: int | None = None
    """Where in `output` the agent left some out."""


class Turn(NamedTuple):
    action: Action
    answer: str | None
    """None if the conversation has no answer that is this action's alone."""


def results_in(history: History, trigger: Edits) -> list[Result]:
    """The shell commands that the agent ran. The exit code is 0 where it was not told."""
    results = []
    for turn in turns_in(history):
        if isinstance(turn, Turn) and trigger.tool_of(turn.action).does == "shell":
            try:
                command = read_call(turn.action, trigger).in_folder()
            except (EditError, UnforeseeableError):
                continue
            if command:
                results.append(Result(command, *unwrap(turn.answer or "")[:2]))
    return results


def turns_in(history: History) -> Iterator[Turn | str]:
    """The agent's actions and the text of the user's messages, in order."""
    messages = history.messages
    for index, message in enumerate(messages):
        if message.get("role") == "user":
            yield text_of(message)
        elif actions := history.by_message[index]:
            end = index + 1
            while end < len(messages) and messages[end].get("role") != "assistant":
                end += 1
            yield from map(Turn, actions, _answers(message, actions, messages[index + 1 : end]))


def _answers(reply: Message, actions: list[Action], later: Sequence[Message]) -> list[str | None]:
    calls = reply.get("tool_calls") or ()
    by_id = {each["tool_call_id"]: text_of(each) for each in later if each.get("tool_call_id")}
    if by_id and len(calls) == len(actions):
        return [by_id.get(call.get("id")) for call in calls]
    return [text_of(later[0])] if later and len(actions) == 1 else [None] * len(actions)


def unwrap(answer: str) -> Observation:
    if _TIMED_OUT.match(answer):
        return Observation(None, answer, 0)
    if tagged := _RETURN_CODE.search(answer, 0, _ENDS):
        return _from_tags(int(tagged[1]), answer[tagged.end() :])
    if answer.startswith("{") and (observation := _from_json(answer)):
        return observation
    if answer.startswith("Command: ") and (end := _LABELLED.search(answer)):
        output = answer[: end.start()].partition("\nOutput: ")[2]
        return _marked(int(end[1]), "" if output == "(empty)" else f"{output}\n")
    lead = _HEADER.match(answer) or _LEAD.match(answer)
    said = _EXIT_CODE.search(lead[0] if lead else answer[:_ENDS].partition("\n")[0])
    if lead:
        answer = answer[lead.end() :]
    if ("<environment_details>" in answer or "(Open file: " in answer) and (
        state := _STATE.search(answer)
    ):
        answer = answer[: state.start()]
    while _TRAILER.fullmatch(last := answer.rstrip("\n").rpartition("\n")[2]):
        said = said or _EXIT_CODE.match(last)
        answer = answer.rstrip("\n").removesuffix(last)
    return _marked(int(said[1]) if said else 0, answer)


def _from_tags(code: int, text: str) -> Observation:
    if text.startswith("<output>\n"):
        return _marked(code, text[len("<output>\n") :].rpartition("</output>")[0])
    head = text.partition("<output_head>\n")[2].partition("\n</output_head>")[0]
    tail = text.partition("<output_tail>\n")[2].rpartition("\n</output_tail>")[0]
    return Observation(code, f"{head}\n{tail}", len(head)) if head else Observation(code, text, 0)


def _from_json(answer: str) -> Observation | None:
    try:
        fields: dict[str, Any] = orjson.loads(answer)
    except orjson.JSONDecodeError:
        return None
    if isinstance(fields.get("metadata"), dict):
        fields |= fields["metadata"]
    code = fields.get("returncode", fields.get("exit_code"))
    if not isinstance(code, int):
        return None
    if isinstance(head := fields.get("output_head"), str):
        return Observation(code, f"{head}\n{fields.get('output_tail', '')}", len(head))
    return _marked(code, "".join(str(fields.get(k) or "") for k in ("output", "stdout", "stderr")))


def _marked(code: int, output: str) -> Observation:
    # The words are far cheaper to look for than the pattern.
    words = ("runcated", "RUNCATED", "clipped", "omitted", "elided", "howing lines", "more lines")
    mark = _CUT.search(output) if any(word in output for word in words) else None
    return Observation(code, output, mark.start() if mark else None)

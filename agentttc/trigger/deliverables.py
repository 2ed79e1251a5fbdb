"""Whether the user asked for a new file, which is then the work itself and no scratch file."""

import re
from collections.abc import Sequence

from agentttc.trigger import names

_QUOTED_CODE = re.compile(r"```.*?(?:```|\Z)", re.DOTALL)
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|\n\s*\n|\n(?=\s*(?:[-*]|\d+\.) )")
_MAKE = r"\b(?:create|write|implement|build|make|add|save|put|generate|develop|need|want)\b"
_ASKS = re.compile(rf"{_MAKE}|\b(?:called|named|should|must|deliver\w*)\b", re.IGNORECASE)
_ASKS_FOR_PROGRAM = re.compile(
    rf"{_MAKE}(?: me| us)? an? (?:[\w+#.-]+ ){{0,4}}"
    r"(?:script|program|tool|cli|server|service|app|application|game|module|library|function)\b",
    re.IGNORECASE,
)
_REPRODUCES = re.compile(r"\brepro(?:duc\w*)?\b|\breplicat", re.IGNORECASE)
_CHECKS = re.compile(r"\bto (?:test|verify|check|confirm)\b|\btest script", re.IGNORECASE)


def is_asked_for(path: str, requests: Sequence[str], from_nothing: bool) -> bool:
    """`from_nothing` says that the agent has found no source code to work on."""
    if not names.is_source(path):
        return False
    casual = names.is_scratch(path, exists=False)
    mention = re.compile(rf"(?<![\w.-]){re.escape(path)}(?![\w-]|\.\w)")
    for request in requests:
        # The steps of a bug report also say "create test_foo.py".
        if (casual and _REPRODUCES.search(request)) or not (from_nothing or path in request):
            continue
        for sentence in _SENTENCE_END.split(_QUOTED_CODE.sub("", request)):
            if _REPRODUCES.search(sentence):
                continue
            if mention.search(sentence) and _ASKS.search(sentence):
                return True
            unnamed = from_nothing and not casual and not _CHECKS.search(sentence)
            if unnamed and _ASKS_FOR_PROGRAM.search(sentence):
                return True
    return False

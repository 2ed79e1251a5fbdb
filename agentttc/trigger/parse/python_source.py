"""Python text to statements, even when it is cut short or has a syntax error."""

import ast
import re
import textwrap

from agentttc.python_parsing import parse_python

_MATTERS = re.compile(r"\w+ *= *\w{0,2}['\"]|open\(|Path\(|_text\(|os\.|shutil\.|temp|def |import ")
_OPEN_WRITE = re.compile(r"(?<=write_text\()|(?<=\.write\()|(?<=\.writelines\()")
_MAX_FRAGMENT = 400


def statements(code: str) -> list[ast.stmt]:
    """An edit with a syntax error is still an edit, so keep each line that parses by itself."""
    whole = _parse(textwrap.dedent(code) if code.lstrip("\n")[:1].isspace() else code)
    if whole is not None:
        return whole
    fragments = (fragment.strip() for fragment in re.split(r"[\n;]|\\n(?=[ \w])", code))
    return [node for text in fragments if _MATTERS.search(text) for node in _fragment(text)]


def _fragment(text: str) -> list[ast.stmt]:
    text = text[:_MAX_FRAGMENT]
    if text.startswith("def "):
        return []
    header = text.partition(": ")[0].removesuffix(":")
    attempts = (text, f"{header}: pass", _OPEN_WRITE.split(text, maxsplit=1)[0] + "text)")
    return next(filter(None, map(_parse, attempts)), [])


def _parse(code: str) -> list[ast.stmt] | None:
    try:
        return parse_python(code).body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None

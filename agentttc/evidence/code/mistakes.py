"""The mistakes that no macro or new syntax explains: open brackets, strings and operators."""

import re
from functools import cache

_CLOSERS = {"(": ")", "[": "]", "{": "}"}

_COMMENTS = r"//.*|/\*(?s:.*?)(?:\*/|\Z)"
_SHORT_STRING = r""""(?:[^"\\\n]|\\(?s:.))*+"|'(?:[^'\\\n]|\\(?s:.))*+'"""
_LONG_STRING = r""""(?:[^"\\]|\\(?s:.))*+\""""
_LONG_SINGLE = r"'(?:[^'\\]|\\(?s:.))*+'"
_REGEX = (
    r"(?:(?<=[(,=:\[!&|?{;>~\n])|(?<=return)|(?<=when))[ \t]*+"
    r"/(?![*/])(?:[^/\\\[\n]|\\.|\[(?:[^]\\\n]|\\.)*+\])++/"
)
_TEMPLATE = r"`(?:[^`\\$]|\\(?s:.)|\$\{(?:[^{}`]|`[^`]*+`|\{[^{}]*+\})*+\}|\$)*+`"
_HEREDOC = (
    r"""<<[<~-]?['"]?(?P<tag>[A-Z_]\w*+)['"]?(?P<rest>.*)\n"""
    r"(?s:.*?)(?:(?m:^[ \t]*(?P=tag)\b)|(?P<unended>\Z))"
)
_JAVASCRIPT = (_COMMENTS, _SHORT_STRING, _TEMPLATE, _REGEX)
_C = (
    _COMMENTS,
    r'R"(?P<tag>[^\s()]{0,16})\((?s:.*?)\)(?P=tag)"',
    r"\b\d[\w.]*+(?:'\w++)++",
    r"#[ \t]*(?:define|error|warning|pragma)(?:\\\n|/\*(?s:.*?)\*/|.)*+",
    _SHORT_STRING,
)
# What may hold a bracket or a quote that closes nothing.
_OPAQUE = {
    **dict.fromkeys(("javascript", "typescript", "tsx"), _JAVASCRIPT),
    **dict.fromkeys(("c", "cpp"), _C),
    "go": (_COMMENTS, _SHORT_STRING, r"`[^`]*+`"),
    "java": (_COMMENTS, r'"""(?:[^\\]|\\(?s:.))*?"""', _SHORT_STRING),
    "rust": (
        _COMMENTS,
        r'\b[bc]?r(?P<tag>#*+)"(?s:.*?)"(?P=tag)',
        _LONG_STRING,
        r"'(?:[^'\\]|\\.[^'\n]*+)'|'",
    ),
    "ruby": (
        r"#.*|(?m:^=begin(?s:.*?)^=end|^__END__(?s:.*))|(?<![\w)\]])\?\S(?!\w)|\$['\"`]",
        r"%[qQwWr]?(?:\([^()]*+\)|\[[^][]*+\]|\{[^{}]*+\})|%[qQwWr](?P<mark>[|!/]).*?(?P=mark)",
        *(_HEREDOC, _LONG_STRING, _LONG_SINGLE, _TEMPLATE, _REGEX),
    ),
    "php": (
        r"(?:\A|\?>)(?s:.*?)(?:<\?|\Z)|(?://|#(?!\[))(?:(?!\?>).)*+",
        *(_COMMENTS, _HEREDOC, _LONG_STRING, _LONG_SINGLE),
    ),
}
# Only some branches are compiled, and each may open what another closes.
_BRANCHES = re.compile(r"#[ \t]*(?:el|if(?!ndef \w+_H\w*\n|def __cplusplus))")
_UNBALANCED_MACRO = re.compile(r"#[ \t]*define \w+(?:\(.*?\))?\s[^}\n]*\{[^}\\\n]*\n")
_DANGLING = re.compile(r" ([-+/=]|[=!]=|&&|\|\|)\s*+[;}]")
_RUBY_OPENER = re.compile(
    r"(?m)(?<!\\\n)^[ \t]*+(?:(?:class|module|if|unless|case|while|until) |def [^=\n]*+$|begin$"
    r"|.* do(?: \|[^|\n]*+\|)?$)"
)
# In these, an operator may end a name or a type: `def +;`, `T: Eq + ;`, `using A::operator =;`.
_ENDS_WITH_OPERATORS = ("ruby", "rust", "cpp")


def plain_mistake(language: str, old: str, new: str) -> str:
    """One that the new text makes, and the old one did not."""
    if language == "ruby" and _lacks_an_end(new) and not _lacks_an_end(old):
        return "a block lacks its 'end'"
    return _imbalance(language, old, new) or _dangling_operator(language, old, new)


def _lacks_an_end(ruby: str) -> bool:
    """Counts only the sure openers, against every word that might be a closer."""
    return len(_RUBY_OPENER.findall(_bare_code("ruby", ruby))) > len(re.findall(r"\bend\b", ruby))


def _bare_code(language: str, text: str) -> str:
    """A comment or a string leaves a stand-in, and its line breaks."""
    return _lexer(language).sub(lambda hit: hit["code"] or "_" + "\n" * hit[0].count("\n"), text)


def _dangling_operator(language: str, old: str, new: str) -> str:
    if language in _ENDS_WITH_OPERATORS or _is_markup(language, new) or "#if" in new:
        return ""
    if len(_DANGLING.findall(new)) <= len(_DANGLING.findall(old)):
        return ""
    code = _bare_code(language, new)
    found = _DANGLING.search(code)
    return _said(f"nothing follows '{found[1]}'", code, found.start()) if found else ""


def _imbalance(language: str, old: str, new: str) -> str:
    if language in ("c", "cpp") and _preprocessor_may_balance(old, new):
        return ""
    # Plain counts must agree, in case the lexer took a string or a regex for code.
    if _surplus(old) == _surplus(new) or _first_mistake(language, old):
        return ""
    return _first_mistake(language, new)


def _preprocessor_may_balance(old: str, new: str) -> bool:
    if "#if 0" in new or _UNBALANCED_MACRO.search(new):
        return True
    return _BRANCHES.findall(old) != _BRANCHES.findall(new)


def _surplus(text: str) -> list[int]:
    brackets = [text.count(opener) - text.count(closer) for opener, closer in _CLOSERS.items()]
    return brackets + [text.count(quote) % 2 for quote in "\"'`"]


def _first_mistake(language: str, text: str) -> str:
    is_markup = _is_markup(language, text)
    opened: list[tuple[str, int]] = []
    for found in _lexer(language).finditer(text):
        if found.lastgroup == "unended":  # It may be a shift, and no here-document.
            return ""
        marks = found["code"] or (found["rest"] if "rest" in found.re.groupindex else "") or ""
        for mark in marks if found["code"] else re.findall(r"[][(){}]", marks):
            if is_markup and mark not in "{}":
                continue
            if mark in _CLOSERS:
                opened.append((mark, found.start()))
            elif mark in "\"'`":
                return _said("unterminated string", text, found.start())
            elif not opened or _CLOSERS[opened.pop()[0]] != mark:
                return _said(f"unmatched '{mark}'", text, found.start())
    return _said(f"'{opened[-1][0]}' was never closed", text, opened[-1][1]) if opened else ""


def _is_markup(language: str, text: str) -> bool:
    """The text between JSX tags may hold anything but a brace."""
    return _OPAQUE[language] is _JAVASCRIPT and ("</" in text or "/>" in text)


@cache
def _lexer(language: str) -> re.Pattern[str]:
    return re.compile("|".join((*_OPAQUE[language], r"""(?P<code>[][(){}"'`])""")))


def _said(mistake: str, text: str, at: int) -> str:
    line = text.count("\n", 0, at) + 1
    return f"{mistake} (line {line})"

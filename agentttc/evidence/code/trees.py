"""Reads a change through tree-sitter, which parses again only what the change touches."""

from collections.abc import Iterator, Sequence
from functools import lru_cache

from tree_sitter import Node, Tree

from agentttc.evidence.code.align import Span, merged
from agentttc.evidence.code.grammars import parser_for
from agentttc.evidence.code.hunks import CodeHunk, CodeLine, FileReading, hunks_between
from agentttc.evidence.code.mistakes import plain_mistake
from agentttc.evidence.code.text import decode

# The nodes whose children are statements or members, in any of the grammars.
_BLOCKS = frozenset(
    {"program", "source_file", "translation_unit", "block", "statement_block", "statement_list"}
    | {"compound_statement", "declaration_list", "field_declaration_list", "match_block"}
    | {"class_body", "interface_body", "constructor_body", "switch_body", "switch_block"}
    | {"body_statement", "block_body", "then", "else", "do", "begin", "preproc_if", "preproc_ifdef"}
)
_JAVASCRIPT = ("javascript", "typescript", "tsx")
_DIRECTIVES = (b"//go:", b"/// <reference", b"# frozen_string_literal")
_MAX_WIDENING = 600


def read_tree(language: str, old: bytes, new: bytes, spans: Sequence[Span]) -> FileReading:
    before = _old_tree(language, old)
    after = parser_for(language).parse(new, _edited(before, old, new, spans))
    roots = before.root_node, after.root_node
    hunks: list[CodeHunk] = []
    for span in _widened(roots, spans, len(old), len(new)):
        removed, places = _statements(language, roots[0], old, span.start, span.end)
        added, _ = _statements(language, roots[1], new, span.new_start, span.new_end)
        following = old[span.end : span.end + _MAX_WIDENING]
        places.append(span.end + len(following) - len(following.lstrip()))
        hunks += hunks_between(removed, added, places)
    is_suspect = roots[1].has_error and not roots[0].has_error
    broken = plain_mistake(language, decode(old), decode(new)) if is_suspect else ""
    return FileReading(hunks, broken=broken)


def tree_flaw(language: str, text: str) -> str:
    """Grammars stumble on valid code, so an error counts only beside a mistake that we can name."""
    flaw = plain_mistake(language, "", text)
    source = text.encode(errors="replace")
    return flaw if flaw and parser_for(language).parse(source).root_node.has_error else ""


@lru_cache(maxsize=8)
def _old_tree(language: str, content: bytes) -> Tree:
    return parser_for(language).parse(content)


def _edited(tree: Tree, old: bytes, new: bytes, spans: Sequence[Span]) -> Tree:
    tree = tree.copy()
    for span in reversed(spans):
        start = old.count(b"\n", 0, span.start), 0
        ends = (_point_after(start[0], text) for text in (old[span.old], new[span.new]))
        tree.edit(span.start, span.end, span.start + len(new[span.new]), start, *ends)
    return tree


def _point_after(row: int, text: bytes) -> tuple[int, int]:
    return row + text.count(b"\n"), len(text) - text.rfind(b"\n") - 1


def _widened(roots: Sequence[Node], spans: Sequence[Span], size: int, new_size: int) -> list[Span]:
    """To whole statements, so that it does not matter where a line was wrapped."""
    wide: list[Span] = []
    for number, span in enumerate(spans):
        starts = list(zip(roots, (span.start, span.new_start), strict=True))
        ends = list(zip(roots, (span.end, span.new_end), strict=True))
        if len({"comment" in _node_at(root, at).type for root, at in ends}) > 1:
            # It opens or closes a comment, which changes what the text after it means.
            return merged([*wide, Span(span.start, size, span.new_start, new_size)])
        left = max(at - _statement_around(root, at)[0] for root, at in starts)
        right = max(_statement_around(root, at)[1] - at for root, at in ends)
        floor = spans[number - 1].end if number else 0
        ceiling = spans[number + 1].start if number + 1 < len(spans) else size
        wide.append(span.widened(max(span.start - left, floor), min(span.end + right, ceiling)))
    return merged(wide)


def _node_at(root: Node, at: int) -> Node:
    """The innermost node that has text on both sides of an offset."""
    return root.descendant_for_byte_range(max(at - 1, 0), at + 1) or root


def _statement_around(root: Node, at: int) -> tuple[int, int]:
    node = _node_at(root, at)
    if node.type in _BLOCKS:
        return at, at
    while (parent := node.parent) and parent.type not in _BLOCKS:
        node = parent
    start, end = min(node.start_byte, at), max(node.end_byte, at)
    return (start if at - start < _MAX_WIDENING else at), (end if end - at < _MAX_WIDENING else at)


def _statements(
    language: str, root: Node, source: bytes, start: int, end: int
) -> tuple[list[CodeLine], list[int]]:
    """The tokens in a range, a line to a statement, and where each line starts."""
    lines: list[list[str]] = []
    places: list[int] = []
    for at, token, is_first in _tokens(root, source, start, end):
        if token == ";" and is_first:
            is_first = False
        if is_first or not lines:
            lines.append([])
            places.append(at)
        line = lines[-1]
        # In Rust, `(a,)` is a tuple and `(a)` is not.
        if line[-1:] == [","] and token in (("]", "}") if language == "rust" else (")", "]", "}")):
            line.pop()
        line.append(token)
    if language in _JAVASCRIPT:
        lines = [[_double_quoted(token) for token in line] for line in lines]
    ending = " ;" if language in (*_JAVASCRIPT, "go", "ruby") else ""
    return [CodeLine(0, " ".join(line).removesuffix(ending)) for line in lines], places


def _tokens(root: Node, source: bytes, start: int, end: int) -> Iterator[tuple[int, str, bool]]:
    """Each leaf that is no comment: its offset, its text, and whether it starts a statement."""
    cursor, is_first = root.walk(), True
    in_block: list[bool] = []
    while (node := cursor.node) and node.start_byte < end:
        kind = node.type
        is_first |= bool(in_block) and in_block[-1]
        is_leaf = "comment" in kind or ("string" in kind and kind != "concatenated_string")
        if not is_leaf and cursor.goto_first_child_for_byte(start) is not None:
            in_block.append(kind in _BLOCKS)
            continue
        if node.end_byte > start and (is_leaf or not node.child_count):
            text = source[node.start_byte : node.end_byte]
            if "comment" not in kind or text.startswith(_DIRECTIVES):
                token = " ".join(decode(text).split()) if kind == "jsx_text" else decode(text)
                if token.strip():
                    yield node.start_byte, token, is_first
                    is_first = False
        while not cursor.goto_next_sibling():
            if not cursor.goto_parent():
                return
            in_block.pop()


def _double_quoted(token: str) -> str:
    return f'"{token[1:-1]}"' if token[0] == "'" and '"' not in token else token

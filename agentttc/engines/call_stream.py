"""Puts streamed tool calls back together, however the server cut and labelled them."""

import json
import uuid
from dataclasses import dataclass, field
from typing import Any

# Some servers open a call with this, and some close it with this.
_NO_ARGUMENTS = "{}"


@dataclass
class _Call:
    index: Any
    id: str
    name: str = ""
    parts: list[str] = field(default_factory=list)
    # Its name came again after its arguments had closed, so any more are another call's.
    named_again: bool = False
    spare_id: str = field(default_factory=lambda: f"call_{uuid.uuid4().hex[:24]}")
    # What the server attached, such as a signature that it wants back in the history.
    extras: dict[str, Any] = field(default_factory=dict)

    @property
    def arguments(self) -> str:
        """Fragments are joined. A last part that restates the others replaces them."""
        text = "".join(self.parts)
        if len(self.parts) < 2 or not self.parts[-1].lstrip().startswith("{"):
            return text
        last, earlier = self.parts[-1], text.removesuffix(self.parts[-1])
        if _object_in(text) is not None:
            return text
        grew = all(map(last.startswith, self.parts))
        return last if grew or last.startswith(earlier) or _same(last, earlier) else text

    @property
    def is_closed(self) -> bool:
        if not (self.parts and self.parts[-1].rstrip()[-1:] in ("", "}")):
            return False
        return bool(_object_in(self.arguments))


class CallStream:
    def __init__(self) -> None:
        self._calls: list[_Call] = []

    def __bool__(self) -> bool:
        return bool(self._calls)

    def add(self, piece: dict[str, Any], whole: bool = False) -> str:
        """Take one entry of `tool_calls`, and return the text of its arguments."""
        function = piece.get("function") or {}
        index, id = piece.get("index"), str(piece.get("id") or "")
        name, given = str(function.get("name") or ""), function.get("arguments")
        is_value = not isinstance(given, str | None)
        text = json.dumps(given, ensure_ascii=False) if is_value else given or ""
        if not (name or text or id):
            return ""
        call = None if whole else self._continued_by(index, id, name)
        if call and is_value and id and id == call.id and name in ("", call.name) and given:
            call.parts.clear()  # An object is never a fragment.
        if call is None or _starts_another(call, id, name, text):
            call = _Call(index, id, "" if name or call is None else call.name)
            self._calls.append(call)
        call.id = call.id or id
        call.extras |= {key: piece[key] for key in ("extra_content",) if piece.get(key)}
        _add_name(call, name)
        _add_arguments(call, text)
        return text

    def _continued_by(self, index: Any, id: str, name: str) -> _Call | None:
        latest_first = self._calls[::-1]
        at_index = [call for call in latest_first if index is None or call.index == index]
        if at_index:
            return next((call for call in at_index if id and call.id == id), at_index[0])
        # The index is new. With no name and no new id, the server is only counting its chunks.
        known = (call for call in latest_first if id in ("", call.id) and not call.is_closed)
        return None if name else next(known, None)

    @property
    def calls(self) -> list[dict[str, Any]]:
        """Each has an id of its own, since agents file results by it."""
        by_id: dict[str, dict[str, Any]] = {}
        for call in self._calls:
            id = call.id if call.id and call.id not in by_id else call.spare_id
            function = {"name": call.name, "arguments": mend_surrogates(call.arguments)}
            by_id[id] = {"id": id, "type": "function", "function": function} | call.extras
        return list(by_id.values())


def _starts_another(call: _Call, id: str, name: str, text: str) -> bool:
    """For servers that give every call the same index, or none."""
    new_id = bool(id and call.id and id != call.id)
    if name and call.name and name != call.name:
        return new_id or bool(call.parts) or call.named_again
    if not ((name or call.named_again) and call.is_closed):
        return False
    if text.strip() in ("", _NO_ARGUMENTS):
        return new_id and bool(name)
    return (new_id and bool(name)) or not _same(text, call.arguments)


def _add_name(call: _Call, name: str) -> None:
    if name and name == call.name:
        call.named_again = call.is_closed
    else:
        call.name = name if name.startswith(call.name) else call.name + name


def _add_arguments(call: _Call, text: str) -> None:
    if text.strip() and call.parts == [_NO_ARGUMENTS]:
        call.parts.clear()
    restates = text.lstrip().startswith("{") and call.is_closed
    if text and not (restates and (text == _NO_ARGUMENTS or _same(text, call.arguments))):
        call.parts.append(text)


def _same(text: str, other: str) -> bool:
    return (value := _object_in(text)) is not None and value == _object_in(other)


def _object_in(text: str) -> dict[str, Any] | None:
    try:
        value = json.loads(text, strict=False)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def mend_surrogates(text: str) -> str:
    """A server that counts in UTF-16 may cut a character in two."""
    if text.isascii():
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")

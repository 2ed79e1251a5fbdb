"""Carries out operations on real files. It runs only inside a sandbox."""

import os
import sys
from collections.abc import Sequence

from agentttc.evidence.foresight.portable.operations import EditError, Operation, edited
from agentttc.evidence.foresight.portable.patches import read_patch


def carry_out(operations: Sequence[Operation]) -> None:
    """All of them or, with a non-zero exit, none."""
    texts: dict[bytes, str | None] = {}
    try:
        for operation in operations:
            path = _on_disk(operation.path)
            text = texts[path] if path in texts else _read(path)
            texts[path] = edited(text, operation)
            if operation.kind in ("move", "copy"):
                texts[_on_disk(operation.new)] = text
    except EditError as error:
        sys.exit(str(error))
    for path, text in texts.items():
        if text is not None:
            os.makedirs(os.path.dirname(path), exist_ok=True)
            with open(path, "wb") as file:
                file.write(text.encode("utf-8", "surrogateescape"))
        elif os.path.lexists(path):
            os.remove(path)


def run_apply_patch() -> None:
    """The `apply_patch` program, which takes its patch as an argument or on its input."""
    patch = os.fsencode(sys.argv[1]) if sys.argv[1:] else sys.stdin.buffer.read()
    try:
        carry_out(read_patch(patch.decode("utf-8", "surrogateescape")))
    except EditError as error:
        sys.exit(str(error))


def _on_disk(path: str) -> bytes:
    # As bytes, since the sandbox's locale may be ASCII.
    return os.path.abspath(path.encode("utf-8", "surrogateescape"))


def _read(path: bytes) -> str | None:
    if not os.path.isfile(path):
        return None
    with open(path, "rb") as file:
        return file.read().decode("utf-8", "surrogateescape")

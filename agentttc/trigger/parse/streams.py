"""What flows through pipes and redirections."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple

from agentttc.trigger.parse.effects import count_lines

if TYPE_CHECKING:
    from agentttc.trigger.parse.shell import Shell


class Stream(NamedTuple):
    text: str | None
    """None where only running the command would tell."""
    kind: Literal["write", "output", "restore", "names"] = "write"
    """The kind of write that saving it makes. `names` is a list of files, as `find` prints."""
    source: str = ""
    """The file of which it is an exact copy."""
    lines: int = 0
    """Where the text is unknown, how many of its lines the command spells out."""


NOTHING = Stream("")


def join(streams: Sequence[Stream]) -> Stream:
    streams = [stream for stream in streams if stream != NOTHING]
    if len(streams) <= 1:
        return streams[0] if streams else NOTHING
    if all(stream.text is not None for stream in streams):
        return Stream("".join(stream.text or "" for stream in streams))
    lines = sum(stream.lines or count_lines(stream.text or "") for stream in streams)
    computed = any(stream.kind != "write" for stream in streams)
    return Stream(None, "output" if computed else "write", lines=lines)


def read_file(shell: "Shell", word: str) -> Stream:
    path = shell.path(word)
    text = "" if path == "/dev/null" else shell.effects.read(path)
    shell.effects.spend(len(text or ""))
    return Stream(text, source="" if path.startswith("/dev/") else path)


def save(shell: "Shell", path: str, stream: Stream, append: bool = False) -> None:
    if stream.kind != "write":
        shell.effects.add(path, "restore" if stream.kind == "restore" else "output")
    elif append:
        shell.effects.add(path, "append", stream.lines, stream.text)
    else:
        kind: Literal["copy", "write"] = "copy" if stream.source else "write"
        shell.effects.add(path, kind, stream.lines, stream.text, stream.source)

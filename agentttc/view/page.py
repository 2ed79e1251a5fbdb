"""Builds the page. Each episode and pool is compressed apart, and unpacked only when opened."""

import base64
import hashlib
import json
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from importlib import resources
from pathlib import Path
from typing import Any
from urllib.parse import quote

import orjson

from agentttc.errors import InputError
from agentttc.files import make_private_folder, private_opener, require_place_for_page
from agentttc.view.attempts import Attempt
from agentttc.view.episodes import Shown, episode_row, episode_story, step_view
from agentttc.view.pools import FULL, THIN, pool_view
from agentttc.view.run import RunView

# Logs past this size get fewer points to a curve, and only the start of each loser's reasoning.
THIN_ABOVE_BYTES = 64 * 2**20

_SCRIPTS = ("dom", "memory", "diff", "charts", "candidate", "step", "episode", "run", "main")


def write_page(run: RunView, path: Path, report: Path | None = None) -> None:
    """`report` is a page in the same folder, which this one links back to."""
    require_place_for_page(path, "--out")
    if path.resolve() in map(Path.resolve, run.logs):
        raise InputError(f"{path} is not a page, so it is left alone; give --out another name")
    parts = list(_parts(run, report))  # A log that cannot be read must not cost the page before it.
    try:
        make_private_folder(path.parent)
        with open(path, "w", encoding="utf-8", opener=private_opener) as file:
            path.chmod(0o600)  # It may have been there.
            file.writelines(parts)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}; change --out") from None


def side_by_side(left: Attempt, right: Attempt) -> str:
    """The address in the page."""
    return "#/compare/" + "/".join(quote(a.key, safe="", errors="replace") for a in (left, right))


def link_to(neighbour: Path) -> str:
    return quote(bytes(Path(neighbour.name)))


def is_large(files: Iterable[Path]) -> bool:
    return sum(file.stat().st_size for file in files if file.exists()) > THIN_ABOVE_BYTES


def _parts(run: RunView, report: Path | None) -> Iterator[str]:
    script, style = "\n".join(_asset(f"{name}.js") for name in _SCRIPTS), _asset("page.css")
    head, tail = _asset("page.html").split("{data}")
    hashes = {"script_hash": _hash(script), "style_hash": _hash(style)}
    yield head.format(style=style, **hashes)

    detail = THIN if is_large(run.logs) else FULL
    steps, copies = defaultdict[str, list[Shown]](list), Counter[str]()
    for number, (episode, record) in enumerate(run.read()):
        steps[episode.key].append(step := step_view(record))
        copies[record.id] += 1
        if copies[record.id] > 1:  # A copied log's steps need addresses of their own.
            step["address"] = f"{record.id}-{copies[record.id]}"
        if pool := record.pool:
            step["pool"] = f"pool-{number}"
            yield _packed(step["pool"], pool_view(record, pool, detail))
    addresses = []
    for number, episode in enumerate(run.episodes.values()):
        story = episode_story(episode, steps.pop(episode.key, []), detail)
        addresses.append([step.setdefault("address", step["id"]) for step in story["steps"]])
        yield _packed(f"episode-{number}", story)
    yield _packed("addresses", addresses)
    summary = {
        "name": run.path.resolve().name,
        "report": report and link_to(report),
        "totals": run.totals.model_dump(),
        "episodes": list(map(episode_row, run.episodes.values())),
    }
    yield _packed("run", summary)
    yield tail.format(script=script)


def _packed(name: str, data: Any) -> str:
    try:
        encoded = orjson.dumps(data)
    except orjson.JSONEncodeError:  # A folder's name need not be UTF-8.
        encoded = json.dumps(data).encode()
    # Base64 also keeps every character of the model's away from the HTML parser.
    text = base64.b64encode(zlib.compress(encoded, 4)).decode()
    return f'<script type="application/octet-stream" id="{name}">{text}</script>\n'


def _asset(name: str) -> str:
    return (resources.files("agentttc.view") / name).read_text(encoding="utf-8")


def _hash(text: str) -> str:
    return base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()

"""Builds the page. Each episode and pool is compressed apart, and unpacked only when opened."""

import base64
import hashlib
import zlib
from collections.abc import Iterator
from importlib import resources
from pathlib import Path
from typing import Any

import orjson

from agentttc.errors import InputError
from agentttc.files import private_opener, require_place_for_page
from agentttc.view.pools import FULL, THIN, pool_view
from agentttc.view.run import RunView

# Logs past this size get fewer points to a curve, and only the start of each loser's text.
THIN_ABOVE_BYTES = 64 * 2**20

_SCRIPTS = ("dom.js", "charts.js", "step.js", "main.js")


def write_page(run: RunView, path: Path) -> None:
    require_place_for_page(path, "--out")
    if path.resolve() in map(Path.resolve, run.logs):
        raise InputError(f"{path} is not a page, so it is left alone; give --out another name")
    parts = list(_parts(run))  # A log that cannot be read must not cost the page before it.
    try:
        with open(path, "w", encoding="utf-8", opener=private_opener) as file:
            path.chmod(0o600)  # It may have been there.
            file.writelines(parts)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}; change --out") from None


def _parts(run: RunView) -> Iterator[str]:
    script, style = "\n".join(map(_asset, _SCRIPTS)), _asset("page.css")
    head, tail = _asset("page.html").split("{data}")
    hashes = {"script_hash": _hash(script), "style_hash": _hash(style)}
    yield head.format(style=style, **hashes)

    size = sum(log.stat().st_size for log in run.logs if log.exists())
    detail = THIN if size > THIN_ABOVE_BYTES else FULL
    for number, (episode, record) in enumerate(run.read()):
        step = record.model_dump(exclude={"pool", "prompt", "version", "episode"})
        if pool := record.pool:
            step |= {"pool": f"pool-{number}", "winner": pool.winner, "n": len(pool.candidates)}
            yield _packed(step["pool"], pool_view(record, pool, detail))
        episode.steps.append(step)
    episodes = []
    for number, episode in enumerate(run.episodes.values()):
        yield _packed(f"episode-{number}", episode.steps)
        episodes.append(vars(episode) | {"steps": None, "totals": episode.totals.model_dump()})
    name = run.path.resolve().name.encode(errors="replace").decode()
    yield _packed("run", {"name": name, "totals": run.totals.model_dump(), "episodes": episodes})
    yield tail.format(script=script)


def _packed(name: str, data: Any) -> str:
    # Base64 also keeps every character of the model's away from the HTML parser.
    text = base64.b64encode(zlib.compress(orjson.dumps(data), 4)).decode()
    return f'<script type="application/octet-stream" id="{name}">{text}</script>\n'


def _asset(name: str) -> str:
    return (resources.files("agentttc.view") / name).read_text(encoding="utf-8")


def _hash(text: str) -> str:
    return base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()

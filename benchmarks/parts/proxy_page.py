"""The viewer on a made-up run: 50 steps a task, and at 5 of them 32 candidates of 500 tokens."""

import random
import shutil
import subprocess
import sys
import time
import uuid
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import orjson

from rig.replayed import Trace, replay

_STEPS, _EDIT_EVERY, _CANDIDATES, _MEAN_TOKENS = 50, 10, 32, 500


def write_run(folder: Path, tasks: int) -> int:
    """Real records, with new random tokens in each so that they compress no better than a run's."""
    rng, words = np.random.default_rng(0), np.array([f" {word}" for word in _words()], dtype=object)
    edit = "cat > src/app.py <<EOF\n" + "value = compute(value)\n" * 20 + "EOF"
    lengths = np.linspace(_MEAN_TOKENS / 2, _MEAN_TOKENS * 1.5, _CANDIDATES).astype(int)
    pool = [Trace.of(rng.uniform(2, 12, length).tolist(), edit) for length in lengths]
    read = replay([Trace.of([5] * 100, "cat src/app.py")]).record.model_dump()
    fanout = replay(pool).record.model_dump()
    tokens = 0
    for task in range(tasks):
        (log := folder / str(task) / "selections.jsonl").parent.mkdir(parents=True)
        with log.open("wb") as file:
            for step in range(_STEPS):
                record = read if step % _EDIT_EVERY else fanout
                for candidate in record["pool"]["candidates"] if record["pool"] else ():
                    tokens += (length := len(candidate["pieces"]))
                    ids = rng.integers(len(words), size=length)
                    candidate["token_ids"], candidate["pieces"] = ids, words[ids].tolist()
                    candidate["signals"] = {"confidence": rng.uniform(2, 12, length).round(5)}
                record |= {"id": uuid.uuid4().hex, "episode": f"task-{task}", "step": step}
                file.write(orjson.dumps(record, option=orjson.OPT_SERIALIZE_NUMPY) + b"\n")
    return tokens


def _words() -> list[str]:
    rng = random.Random(0)
    return ["".join(rng.choices("etaoinshrdlucm", k=rng.randint(1, 6))) for _ in range(50_000)]


def page_figures(folder: Path, tasks: int) -> dict[str, Any]:
    tokens = write_run(folder, tasks)
    size = sum(log.stat().st_size for log in folder.rglob("*.jsonl"))
    started = time.perf_counter()
    subprocess.run(
        [sys.executable, "-m", "agentttc", "view", folder], check=True, capture_output=True
    )
    seconds = time.perf_counter() - started
    page = folder / "selections.html"
    return {
        "tasks": tasks,
        "logged tokens": tokens,
        "log MiB": round(size / 2**20),
        "seconds to build": round(seconds, 1),
        "page MiB": round(page.stat().st_size / 2**20, 1),
    } | _in_chromium(page)


def _in_chromium(path: Path) -> dict[str, Any]:
    if not (find_spec("playwright") and (chromium := shutil.which("chromium"))):
        return {"opening": "not timed: it needs playwright and chromium"}
    from playwright.sync_api import sync_playwright

    figures = {}
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        for name, address, part in [("page", "", "tbody"), ("a step", "#/2/11", "path.curve")]:
            started = time.perf_counter()
            page.goto(path.as_uri() + address)
            page.wait_for_selector(part, state="attached")
            figures[f"seconds to open {name}"] = round(time.perf_counter() - started, 2)
    return figures

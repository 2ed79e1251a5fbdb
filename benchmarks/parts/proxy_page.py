"""The viewer and the report on a made-up run of two arms, in which a fifth of the tasks differ.

An episode has 50 steps. In one arm, 5 of them have 32 candidates of 500 tokens.
"""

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
from rig.simulated_run import simulate_run

_STEPS, _EDIT_EVERY, _CANDIDATES, _MEAN_TOKENS = 50, 10, 32, 500
_EDIT_LINES, _OWN_LINES, _OUTPUT_LINES = 20, 3, 30


def write_run(folder: Path, tasks: int) -> int:
    """Real records, with new random text in each so that they compress no better than a run's."""
    rng, words = np.random.default_rng(0), np.array([f" {word}" for word in _words()], dtype=object)
    lengths = np.linspace(_MEAN_TOKENS / 2, _MEAN_TOKENS * 1.5, _CANDIDATES).astype(int)
    pool = [Trace.of(rng.uniform(2, 12, length).tolist()) for length in lengths]
    read = replay([Trace.of([5] * 100, "cat src/app.py")]).record.model_dump(mode="json")
    fanout = replay(pool, preset="best").record.model_dump(mode="json")
    tokens = 0

    def lines(count: int) -> str:
        return "\n".join(map("".join, words[rng.integers(len(words), size=(count, 8))]))

    def renew(candidates: list[dict[str, Any]]) -> int:
        shared = lines(_EDIT_LINES - _OWN_LINES)
        for candidate in candidates:
            ids = rng.integers(len(words), size=len(candidate["pieces"]))
            candidate["token_ids"], candidate["pieces"] = ids, words[ids].tolist()
            candidate["signals"] = {"confidence": rng.uniform(2, 12, len(ids)).round(5)}
            edit = f"cat > src/app.py <<EOF\n{shared}\n{lines(_OWN_LINES)}\nEOF"
            candidate["actions"] = [("bash", {"command": edit})]
        return sum(len(candidate["pieces"]) for candidate in candidates)

    arms = {"baseline": lambda t, _: t % 10 < 4, "best": lambda t, _: 0 < t % 10 < 5}
    for episode in sorted(simulate_run(folder, arms, tasks).glob("arms/*/0/*")):
        messages: list[dict[str, Any]] = []
        with (episode / "selections.jsonl").open("wb") as file:
            for step in range(_STEPS):
                record = read if step % _EDIT_EVERY or episode.match("baseline/0/*") else fanout
                tokens += renew(record["pool"]["candidates"]) if record["pool"] else 0
                record |= {"id": uuid.uuid4().hex, "step": step, "action": lines(1)}
                file.write(orjson.dumps(record, option=orjson.OPT_SERIALIZE_NUMPY) + b"\n")
                messages += [
                    {"extra": {"actions": [], "ttc": {"record": record["id"]}}},
                    {"extra": {"returncode": 0, "raw_output": lines(_OUTPUT_LINES)}},
                ]
        trajectory = {"messages": messages, "info": {"submission": lines(_EDIT_LINES)}}
        (episode / f"{episode.name}.traj.json").write_bytes(orjson.dumps(trajectory))
    return tokens


def _words() -> list[str]:
    rng = random.Random(0)
    return ["".join(rng.choices("etaoinshrdlucm", k=rng.randint(1, 6))) for _ in range(50_000)]


def page_figures(folder: Path, tasks: int) -> dict[str, Any]:
    tokens = write_run(folder, tasks)
    size = sum(log.stat().st_size for log in folder.rglob("*.jsonl"))
    figures: dict[str, Any] = {"tasks": tasks, "logged tokens": tokens, "log MiB": size // 2**20}
    for command, page in [("view", "selections.html"), ("report", "report.episodes.html")]:
        started = time.perf_counter()
        subprocess.run(
            [sys.executable, "-m", "agentttc", command, folder], check=True, capture_output=True
        )
        figures[f"{command}: seconds to build"] = round(time.perf_counter() - started, 1)
        figures[f"{command}: page MiB"] = round((folder / page).stat().st_size / 2**20, 1)
    return figures | _in_chromium(folder)


def _in_chromium(folder: Path) -> dict[str, Any]:
    if not (find_spec("playwright") and (chromium := shutil.which("chromium"))):
        return {"opening": "not timed: it needs playwright and chromium"}
    from playwright.sync_api import sync_playwright

    log = next(folder.glob("arms/best/0/*/selections.jsonl"))
    step = orjson.loads(log.read_bytes().partition(b"\n")[0])["id"]
    viewer, figures = (folder / "selections.html").as_uri(), {}
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        page.goto((folder / "report.html").as_uri())
        task = page.locator(".flips a").first.evaluate("link => link.href")
        for name, address, part in [
            ("a task from the report", task, ".turn"),
            ("the viewer", viewer, "tbody"),
            ("a step", f"{viewer}#/step/{step}", "path.curve"),
        ]:
            started = time.perf_counter()
            page.goto(address)
            page.wait_for_selector(part, state="attached")
            figures[f"seconds to open {name}"] = round(time.perf_counter() - started, 2)
    return figures

"""The harness's speed: grading against `swebench eval`, overhead an episode, and a large report.

Needs Docker and ../shared/data. Missing images are built first.
"""

import json
import lzma
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from common import ROOT, SHARED_DATA, argument_parser, print_figures, print_table
from parts.patterns import POOLS

from agentttc.harness.report import build_report
from agentttc.harness.tasks import load_tasks
from rig.harness import IRRELEVANT, SUBMIT, run_arguments, types, write_patches
from rig.scripted import Scripted
from rig.simulated_run import simulate_run

WORKERS = 4  # The default of both graders.
STEPS = 10


def timed(folder: Path, program: str, *arguments: object) -> tuple[float, float, str]:
    """A command's seconds, start-up included, its peak memory in MB, and its output."""
    command = [str(part) for part in (Path(sys.executable).with_name(program), *arguments)]
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as log:
        started = time.perf_counter()
        process = subprocess.Popen(command, cwd=folder, stdout=out, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        out.seek(0)
        log.seek(0)
        if status:
            sys.exit(f"{' '.join(command)} failed:\n{log.read()[-2000:]}")
        return seconds, usage.ru_maxrss / 1024, out.read()


def grading(folder: Path, dataset: Path, name: str, patches: dict[str, str]) -> dict[str, object]:
    given = write_patches(folder / f"{name}.jsonl", patches)
    ours, _, output = timed(
        folder,
        *("agentttc", "grade", "--dataset", dataset, "--predictions", given, "--out", name),
        *("--workers", WORKERS, "--json"),
    )
    stock, _, _ = timed(
        folder, "swebench", "eval", dataset, "-p", given, "--run-id", name, "-j", WORKERS
    )
    resolved = json.loads(output)["resolved_ids"]
    theirs = json.loads(next(folder.rglob(f"m.{name}.json")).read_text())
    return {
        f"{name}_seconds": ours,
        f"{name}_swebench_seconds": stock,
        f"{name}_speedup": stock / ours,
        f"{name}_resolved": len(resolved),
        f"{name}_same_verdicts": resolved == sorted(theirs["resolved_ids"])
        and theirs["completed_instances"] == len(patches),
    }


def overhead(folder: Path, dataset: Path, episodes: int) -> dict[str, object]:
    """With an instant model and `true` for a command, all of a run's time is ours."""
    with Scripted(types(*["true"] * (STEPS - 1), SUBMIT), record=False) as server:
        arguments = run_arguments(server, dataset, "overhead", "--workers", 1, "--no-grade")
        seconds, _, _ = timed(folder, "agentttc", *arguments)
    (arm,) = build_report([folder / "overhead"]).arms
    return {
        "overhead_seconds_an_episode": seconds / episodes,
        "of_which_docker_exec": arm.episode_seconds["tools"],
    }


def reporting(folder: Path) -> dict[str, object]:
    """The slow case for the controls: real patches, and repeats that disagree on most tasks."""
    with lzma.open(POOLS) as lines:
        pools = [json.loads(line)["candidates"] for line in lines]

    def patch(task: int, repeat: int) -> str:
        pool = pools[task % len(pools)]
        return pool[repeat % len(pool)]["patch"] or ""

    draw = random.Random(0)
    arms = {"baseline": lambda *_: draw.random() < 0.3, "best": lambda *_: draw.random() < 0.33}
    simulate_run(folder / "simulated", arms, tasks=500, repeats=10, patch=patch)
    seconds, megabytes, _ = timed(folder, "agentttc", "report", "simulated")
    return {"report_seconds": seconds, "report_megabytes": megabytes}


def main() -> None:
    quick = argument_parser(__doc__).parse_args().quick
    with tempfile.TemporaryDirectory() as name:
        folder, dataset = Path(name), Path(name, "offline.jsonl")
        records = SHARED_DATA / "verified_offline.jsonl"
        timed(folder, "python", ROOT / "docker" / "build_offline.py", records, dataset)
        gold = {task.instance_id: task.patch for task in load_tasks(str(dataset))}
        figures = grading(folder, dataset, "gold", gold)
        if not quick:
            figures |= grading(folder, dataset, "irrelevant", dict.fromkeys(gold, IRRELEVANT))
        figures |= overhead(folder, dataset, len(gold)) | reporting(folder)
    title = f"{len(gold)} offline tasks; {STEPS}-step episodes; a simulated 500 x 2 x 10 report"
    print_table(title, ["figure", "value"], figures.items())
    print_figures(figures)


if __name__ == "__main__":
    main()

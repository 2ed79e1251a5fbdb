"""What a step's 16 dry runs take in a local folder: one of Django's size, and one of one file."""

import io
import itertools
import json
import lzma
import shutil
import statistics
import tarfile

from common import SHARED_DATA

from agentttc import Client, TTCConfig
from parts.real_tasks import tree_of
from rig.agents import call
from rig.proxy import BASH
from rig.scripted import MODEL, Scripted

RUNS = 16
EDITED = "django/db/models/query.py"
EDITOR = {"type": "function", "function": {"name": "edit", "parameters": {"type": "object"}}}
EDITS = {
    "sed": lambda n: call("bash", command=f"sed -i 's/^import copy$/&\\nLIMIT = {n}/' {EDITED}"),
    "an editor tool": lambda n: call(
        "edit", path=EDITED, old_string="import copy\n", new_string=f"import copy\nLIMIT = {n}\n"
    ),
}


def django_in(folder):
    """Django itself, or without the shared data, as many files that are made up."""
    project, steps = folder / "django", SHARED_DATA / "real_steps" / "steps.jsonl.xz"
    if steps.exists():
        with lzma.open(steps, "rt") as lines:
            rows = [row for row in map(json.loads, lines) if row["repo"] == "django/django"]
        latest = max(rows, key=lambda row: int(row["instance_id"].rpartition("-")[2]))
        with tarfile.open(fileobj=io.BytesIO(tree_of(latest, folder))) as tree:
            tree.extractall(project, filter="data")
        return project, "Django"
    functions = [f"def part_{n}(value):\n    return value + {n}\n\n\n" for n in range(700)]
    files = {f"django/app{n % 70}/part{n % 3000}/file{n}.py": functions[:150] for n in range(7000)}
    for name, parts in (files | {EDITED: ["import copy\n", *functions]}).items():
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).write_text("".join(parts))
    return project, "made up"


def seconds_in(project, edit, rounds):
    """As the log has it: making the copies, running the edits, and reading what they changed."""
    sandbox = {"name": "folder", "path": project}
    config = TTCConfig(n=RUNS, waves=False, evidence=["dry_run"], sandbox=sandbox, log=None)
    numbers, seconds = itertools.count(), []
    with Scripted(lambda _: edit(next(numbers))) as upstream:
        client = Client(MODEL, upstream.url, config)
        if not config.sandbox.folder.copies:
            return "no sandbox here"
        for _ in range(rounds):
            pool = client.chat([{"role": "user", "content": "Fix it."}], [BASH, EDITOR]).record.pool
            assert [each.evidence.dry_run.changed for each in pool.candidates] == [[EDITED]] * RUNS
            seconds += [each.seconds for each in pool.evidence if each.kind == "dry_run"]
    return round(statistics.median(seconds), 2)


def dry_run_figures(folder, rounds):
    large, origin = django_in(folder)
    small = folder / "small"
    (small / EDITED).parent.mkdir(parents=True)
    shutil.copy(large / EDITED, small / EDITED)
    figures = {"tree": origin, "files": sum(path.is_file() for path in large.rglob("*"))}
    for size, project in ("the tree", large), ("one file", small):
        for name, edit in EDITS.items():
            figures[f"{RUNS} dry runs by {name} in {size}, s"] = seconds_in(project, edit, rounds)
    return figures

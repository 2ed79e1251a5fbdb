"""Build task images without a registry, and write the dataset that names them.

    python docker/build_offline.py RECORDS OUT.jsonl

A record is a SWE-bench row with an `offline` recipe, or a HumanEvalFix row. The base comes from
Debian's packages, by mmdebstrap; the rest comes from PyPI. A recipe names a release near its task's
commit, so results on it check the pipeline. They are never a SWE-bench score.
"""

import argparse
import difflib
import hashlib
import io
import json
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from docker.errors import BuildError

from agentttc.errors import InputError, SetupError, TTCError
from agentttc.harness.containers.container import connect, require_docker, tar_of
from agentttc.harness.containers.images import LOCAL_PREFIX, find_image
from agentttc.harness.files import read_json_values, write_atomically

Row = dict[str, Any]

REPOSITORY = f"{LOCAL_PREFIX}agentttc-offline"
DEBIAN_BASE = f"{REPOSITORY}-base:bookworm"
PYTHON = "3.11"

DOCKERFILE = """\
FROM {base}
RUN python3 -m venv /opt/venv && git config --global user.name agentttc \
 && git config --global user.email agentttc@localhost
ENV PATH=/opt/venv/bin:$PATH
WORKDIR /testbed
COPY . /tmp/context
RUN bash -e /tmp/context/install.sh && rm -r /tmp/context
"""

INSTALL = """\
cd /tmp/context
if [ -d wheels ]; then pip install --quiet --no-index --no-deps wheels/*; fi
if [ -d sdist ]; then tar -xf sdist/* -C /testbed --strip-components=1 --no-same-owner; fi
if [ -d files ]; then cp -r files/. /testbed; fi
echo 'export PATH=/opt/venv/bin:$PATH PYTHONPATH={pythonpath}' > /root/.bashrc
cd /testbed
git init --quiet --initial-branch=main
git add --all --force
git -c gc.auto=0 commit --quiet --message "Initial commit"
echo __pycache__ >> .git/info/exclude
"""

VISIBLE_CHECK = """\
from solution import *

{examples}
print("The examples pass.")
"""

# Python itself reports the pass, so that a solution which exits early does not get one.
HIDDEN_TESTS = """\
#!/bin/bash
set -uxo pipefail
cd /testbed
: '>>>>> Start Test Output'
timeout 20 python - <<'END_OF_TESTS' || echo FAILED hidden_tests
from solution import *
{tests}
print("\\nPASSED hidden_tests")
END_OF_TESTS
: '>>>>> End Test Output'
"""


@dataclass(frozen=True)
class Recipe:
    """What an image holds. Tasks with equal recipes share one image."""

    sdist: str = ""  # NAME==VERSION, unpacked into /testbed.
    sdist_sha256: str = ""
    files: dict[str, str] = field(default_factory=dict)  # Written into /testbed.
    pins: list[str] = field(default_factory=list)
    pythonpath: str = "."


def verified_task(record: Row) -> tuple[Recipe, Row]:
    """A SWE-bench Verified row with an `offline` recipe."""
    offline = record["offline"]
    if offline["python"] != PYTHON:
        raise InputError(f"{record['instance_id']} needs Python {offline['python']}, not {PYTHON}.")
    recipe = Recipe(
        sdist=offline["sdist"],
        sdist_sha256=offline["sdist_sha256"],
        pins=offline["pip"],
        pythonpath=offline["pythonpath"],
    )
    row = {key: value for key, value in record.items() if key != "offline"}
    tests = json.dumps(offline["PASS_TO_PASS"])
    return recipe, row | {"eval_script": offline["eval_script"], "PASS_TO_PASS": tests}


def humanevalfix_task(record: Row) -> tuple[Recipe, Row]:
    """A HumanEvalFix row. Its image holds the bug and the public examples, and nothing else."""
    buggy, fixed = (
        f"{record['declaration']}{record[body]}".strip() + "\n"
        for body in ("buggy_solution", "canonical_solution")
    )
    files = {"solution.py": buggy}
    # Some rows have no examples, and in one the fix itself stands before them.
    if examples := re.search(r"^def check\(.*", record["example_test"], re.MULTILINE | re.DOTALL):
        files["check.py"] = VISIBLE_CHECK.format(examples=examples[0].strip())
    lines = (text.splitlines(keepends=True) for text in (buggy, fixed))
    diff = "".join(difflib.unified_diff(*lines, "a/solution.py", "b/solution.py"))
    return Recipe(files=files), {
        "instance_id": f"humanevalfix__{record['task_id'].lower().replace('/', '-')}",
        "repo": "bigcode/humanevalpack",
        "version": "1",
        "problem_statement": f"solution.py has a bug.\n\n```python\n{buggy}```\n\n"
        f"What it should do: {record['docstring'].strip()}",
        "patch": f"diff --git a/solution.py b/solution.py\n{diff}",
        "eval_script": HIDDEN_TESTS.format(tests=record["test"].strip()),
        "log_parser": "parse_log_pytest",
        "eval_type": "pass_and_fail",
        "FAIL_TO_PASS": '["hidden_tests"]',
        "PASS_TO_PASS": "[]",
    }


# Each kind of record, by a key that only it has.
KINDS: dict[str, Callable[[Row], tuple[Recipe, Row]]] = {
    "offline": verified_task,
    "buggy_solution": humanevalfix_task,
}


def convert(record: Any, where: str) -> tuple[Recipe, Row]:
    for key, to_task in KINDS.items():
        if isinstance(record, dict) and key in record:
            try:
                return to_task(record)
            except KeyError as error:
                raise InputError(f"{where} lacks {error}.") from None
    raise InputError(f"{where} is not a recipe: it has no key {' or '.join(KINDS)}.")


def call(*command: str | Path) -> None:
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise SetupError(f"`{' '.join(map(str, command))}` failed:\n{done.stderr[-2000:]}")


def build_debian_base() -> None:
    if not shutil.which("mmdebstrap"):
        raise SetupError(
            "Install mmdebstrap, or name an image with Python 3.11, git and patch in --base."
        )
    print(f"Building {DEBIAN_BASE}", file=sys.stderr)
    # On bookworm itself, the machine's sources name the mirror that it can reach.
    sources = Path("/etc/apt/sources.list.d/debian.sources")
    mirrors = [sources] if sources.exists() and "bookworm" in sources.read_text() else []
    with tempfile.TemporaryDirectory() as folder:
        archive = Path(folder, "base.tar")
        packages = "--include=git,patch,procps,python3,python3-venv"
        call("mmdebstrap", "--variant=minbase", packages, "bookworm", archive, *mirrors)
        repository, tag = DEBIAN_BASE.split(":")
        connect().api.import_image_from_file(str(archive), repository=repository, tag=tag)


def download(recipe: Recipe) -> dict[str, bytes]:
    pip = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps"]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if recipe.pins:
            machine = require_docker()["Architecture"]
            tags = ("manylinux2014", "manylinux_2_24", "manylinux_2_28")
            wheels = [f"--platform={tag}_{machine}" for tag in tags]
            wheels += [f"--python-version={PYTHON}", "--only-binary=:all:"]
            call(*pip, *wheels, "--dest", folder / "wheels", *recipe.pins)
        if recipe.sdist:
            # With a hash, pip checks the archive before it runs anything in it.
            pinned = folder / "sdist.txt"
            pinned.write_text(f"{recipe.sdist} --hash=sha256:{recipe.sdist_sha256}")
            project = recipe.sdist.partition("==")[0]
            call(*pip, "--no-binary", project, "--dest", folder / "sdist", "-r", pinned)
        return {str(path.relative_to(folder)): path.read_bytes() for path in folder.glob("*/*")}


def build(recipe: Recipe, base: str) -> str:
    context = {
        "Dockerfile": DOCKERFILE.format(base=base).encode(),
        "install.sh": INSTALL.format(pythonpath=Path("/testbed", recipe.pythonpath)).encode(),
    }
    image = f"{REPOSITORY}:{hashlib.sha256(repr((recipe, context)).encode()).hexdigest()[:16]}"
    if find_image(image):
        return image
    if base == DEBIAN_BASE and not find_image(base):
        build_debian_base()
    print(f"Building {image} {recipe.sdist}", file=sys.stderr)
    context |= {f"files/{path}": text.encode() for path, text in recipe.files.items()}
    archive = io.BytesIO(tar_of(context | download(recipe)))
    try:
        connect().images.build(
            fileobj=archive, custom_context=True, tag=image, network_mode="none", forcerm=True
        )
    except BuildError as error:
        log = "".join(line.get("stream", "") for line in error.build_log)
        raise SetupError(f"Building {image} failed: {error.msg}\n{log[-2000:]}") from None
    return image


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("records", type=Path, help="JSON Lines of tasks with their recipes")
    parser.add_argument("out", type=Path, help="the dataset to write")
    parser.add_argument("--base", default=DEBIAN_BASE, help="has Python 3.11, git and patch")
    arguments = parser.parse_args()
    if arguments.out.resolve() == arguments.records.resolve():
        raise InputError("The dataset would overwrite the records. Name another file.")
    tasks = [
        convert(record, f"Row {number} of {arguments.records}")
        for number, record in enumerate(read_json_values(arguments.records), 1)
    ]
    lines = []
    for recipe, row in tasks:
        image = build(recipe, arguments.base)
        # swebench reads `image`, and mini-swe-agent `image_name`.
        lines.append(json.dumps(row | {"image": image, "image_name": image}) + "\n")
    write_atomically(arguments.out, "".join(lines).encode())
    print(f"Wrote {len(lines)} tasks to {arguments.out}", file=sys.stderr)


if __name__ == "__main__":
    try:
        main()
    except TTCError as error:
        sys.exit(f"error: {error}")

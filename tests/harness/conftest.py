import os
import runpy
import shutil
import subprocess
import sys
import uuid

import pytest

from agentttc.errors import SetupError
from agentttc.harness.containers.container import require_docker
from agentttc.harness.containers.images import find_image, remove_image
from rig.harness import BUGGY, BUILDER, derive_image, toy_row, write_lines
from tests.needs import need, shared_rows


@pytest.fixture(scope="session")
def builder():
    try:
        require_docker()
    except SetupError:
        need(False, "needs Docker")
    builder = runpy.run_path(str(BUILDER))
    need(find_image(builder["DEBIAN_BASE"]) or shutil.which("mmdebstrap"), "needs mmdebstrap")
    return builder


@pytest.fixture(scope="session")
def toy_image(builder):
    return builder["build"](builder["Recipe"](files={"calc.py": BUGGY}), builder["DEBIAN_BASE"])


@pytest.fixture(scope="session")
def real_tasks(builder, tmp_path_factory):
    """A dataset of two Verified tasks, or all twelve, and their rows."""
    rows = shared_rows("verified_offline.jsonl")
    if not os.environ.get("AGENTTTC_TEST_ALL_TASKS"):
        rows = [row for row in rows if row["repo"] in ("pallets/flask", "psf/requests")]
    records = write_lines(tmp_path_factory.mktemp("real") / "records.jsonl", rows)
    dataset = records.with_name("dataset.jsonl")
    subprocess.run([sys.executable, BUILDER, records, dataset], check=True)
    return dataset, rows


@pytest.fixture
def toys(toy_image, tmp_path):
    """A dataset of three tasks, in a folder that stock mini can read too."""
    return write_lines(tmp_path / "toys" / "test.jsonl", [toy_row(n, toy_image) for n in range(3)])


@pytest.fixture
def altered_image(toy_image):
    """Makes copies of the toy image with a script run in them."""
    names = []

    def alter(script, name=None, base=toy_image):
        names.append(name or f"localhost/agentttc-test:{uuid.uuid4().hex[:12]}")
        return derive_image(base, names[-1], script)

    yield alter
    for name in names:
        remove_image(name)

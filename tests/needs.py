"""What a test needs from outside the repository. Users get a skip with a reason; CI fails."""

import json
import os
from pathlib import Path

import pytest

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


def need(present, reason):
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def shared_path(name):
    path = SHARED_DATA / name
    need(path.exists(), f"needs ../shared/data/{name}")
    return path


def shared_rows(name):
    with shared_path(name).open() as lines:
        return [json.loads(line) for line in lines]

"""The agent's containers, from the images of docker/build_offline.py."""

import json
import runpy
from contextlib import contextmanager

from common import ROOT, SHARED_DATA

from agentttc.harness.environment import SandboxEnvironment

BUILDER = runpy.run_path(str(ROOT / "docker" / "build_offline.py"))


@contextmanager
def environment_of(recipe):
    image = BUILDER["build"](recipe, BUILDER["DEBIAN_BASE"])
    environment = SandboxEnvironment(image=image, cwd="/testbed", env={"BASH_ENV": "/root/.bashrc"})
    try:
        yield environment
    finally:
        environment.cleanup()


def small_project():
    return environment_of(BUILDER["Recipe"](files={"solution.py": "", "src/a.py": ""}))


def django():
    with (SHARED_DATA / "verified_offline.jsonl").open() as lines:
        record = next(row for row in map(json.loads, lines) if row["repo"] == "django/django")
    return environment_of(BUILDER["verified_task"](record)[0])

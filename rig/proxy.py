"""Runs `agentttc serve` as a user does. The benchmark uses it too."""

import os
import re
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import yaml

from agentttc import read_log

BASH = {
    "type": "function",
    "function": {
        "name": "bash",
        "parameters": {
            "type": "object",
            "properties": {"command": {"type": "string"}},
            "required": ["command"],
        },
    },
}
SERVE = [sys.executable, "-m", "agentttc", "serve"]


@dataclass
class Proxy:
    url: str
    log: Path
    process: subprocess.Popen

    @property
    def root(self):
        return self.url.removesuffix("/v1")

    def records(self):
        return list(read_log(self.log))


def environment(**variables):
    keys = ("AGENTTTC_API_KEY", "VLLM_API_KEY")
    return {name: value for name, value in os.environ.items() if name not in keys} | variables


@contextmanager
def serving(upstream, folder, ttc=None, proxy=None, options=(), **variables):
    log, config = folder / "selections.jsonl", folder / "proxy.yaml"
    config.write_text(yaml.safe_dump({"ttc": (ttc or {}) | {"log": str(log)}, "proxy": proxy}))
    command = [*SERVE, "--upstream", upstream, "--port", "0", "--config", config, *options]
    with (
        (folder / "stderr").open("w") as stderr,
        subprocess.Popen(
            command, env=environment(**variables), stdout=subprocess.PIPE, stderr=stderr, text=True
        ) as process,
    ):
        try:
            url = re.search(r"http://\S+", process.stdout.readline())
            assert url, (folder / "stderr").read_text()
            yield Proxy(url[0], log, process)
        finally:
            process.kill()


def until(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return result

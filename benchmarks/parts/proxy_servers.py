"""The servers of benchmarks/proxy.py: a scripted upstream in its own process, and the peers."""

import json
import logging
import multiprocessing
import os
import socket
import subprocess
import threading
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from multiprocessing.connection import Connection
from typing import Any

from rig.proxy import until
from rig.scripted import MODEL, Scripted
from rig.vllm import free_port

Answer = Callable[[dict[str, Any]], Any]


@contextmanager
def upstream(answer: Answer) -> Iterator[str]:
    ours, theirs = multiprocessing.Pipe()
    process = multiprocessing.get_context("spawn").Process(target=_serve, args=[answer, theirs])
    process.start()
    try:
        yield ours.recv()
    finally:
        process.kill()


def _serve(answer: Answer, pipe: Connection) -> None:
    logging.disable()  # aiohttp prints a traceback for each sibling that is aborted.
    with Scripted(answer, record=False) as server:
        pipe.send(server.url)
        threading.Event().wait()


@contextmanager
def its_hub(program: str, upstream_url: str, folder: str) -> Iterator[str]:
    """With a budget of one sample, its least work."""
    with _running([program], folder) as root:
        settings = {"endpoint": upstream_url, "api_key": "EMPTY", "model": MODEL, "budget": 1}
        vote = {"alg": "self-consistency", "tool_vote": "tool_name", "regex_patterns": ["(.)"]}
        body = json.dumps(settings | vote)
        headers = {"Content-Type": "application/json"}
        urllib.request.urlopen(urllib.request.Request(f"{root}/configure", body.encode(), headers))
        yield f"{root}/v1"


@contextmanager
def optillm(program: str, upstream_url: str, folder: str) -> Iterator[str]:
    """With the approach `none`, which only forwards."""
    options = ["--base-url", upstream_url, "--approach", "none", "--log", "error"]
    with _running([program, *options], folder) as root:
        yield f"{root}/v1"


@contextmanager
def _running(command: list[str], folder: str) -> Iterator[str]:
    port = free_port()

    def listens() -> bool:
        assert process.poll() is None, f"{command[0]} did not start"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen(
        [*command, "--host", "127.0.0.1", "--port", str(port)],
        env={
            "PATH": os.environ["PATH"],
            "HOME": folder,
            "OPENAI_API_KEY": "EMPTY",
            "LITELLM_LOCAL_MODEL_COST_MAP": "True",
        },
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    ) as process:
        try:
            until(listens, seconds=120)
            yield f"http://127.0.0.1:{port}"
        finally:
            process.kill()

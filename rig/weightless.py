"""Real vLLM with the formats and cache layouts of large models, and a scripted model runner.

It needs no weights. Tokens, cache hits and scheduling are vLLM's own; logprobs are made up.
"""

import fcntl
import json
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass
from typing import NamedTuple

from rig import vllm

MODELS = vllm.HOME / "weightless"
# gpt-oss-120b: harmony, and full and sliding-window attention in blocks of 64 tokens.
# The hybrid is Qwen3-Coder-Next: XML calls, and three Mamba layers to each of full attention.
PARSERS = {"gpt-oss": "openai", "hybrid": "qwen3_coder"}
KEEP_DECODED = "--prefix-cache-retention-interval=None"

# The servers that tests share, as arguments of `serve`.
SHARED = {
    "gpt_oss": {"model": "gpt-oss"},
    "hybrid": {"model": "hybrid"},
    "stock_gpt_oss": {"model": "gpt-oss", "flags": (), "plugin": False},
}


@dataclass(frozen=True)
class Pace:
    """The seconds that a scheduler step takes: in itself, and for each token of each kind."""

    # Without some, the engine outruns its clients, and an abort comes hundreds of tokens late.
    step: float = 0.002
    prefilled: float = 0.0
    decoded: float = 0.0
    context: float = 0.0


class SchedulerStep(NamedTuple):
    # By time.monotonic, which processes share.
    began: float
    prefilled: int
    decoded: int
    # The length of each running request, with this step's tokens.
    contexts: list[int]


@dataclass(frozen=True)
class WeightlessVllm(vllm.Vllm):
    """Write replies with `rig.replies.harmony` for gpt-oss, and `xml_call` for the hybrid."""

    def add_script(self, script):
        self._ask_worker("add_script", script)

    def set_pace(self, pace):
        self._ask_worker("set_pace", asdict(pace))

    def take_steps(self):
        """The scheduler's steps since the last call. Of several ranks, the first one's."""
        return [SchedulerStep(*step) for step in self._ask_worker("take_steps")]

    def _ask_worker(self, method, *args):
        body = {"method": method, "args": list(map(json.dumps, args))}
        return json.loads(self.call("/collective_rpc", body))["results"][0]


@contextmanager
def serve(model, flags=(KEEP_DECODED,), port=None, plugin=True, kv_gb=64):
    """`model` is "gpt-oss" or "hybrid". With `plugin`, probes are answered, with noise."""
    _make_models()
    flags = [
        f"--served-model-name={model}",
        "--distributed-executor-backend=weightless_worker.WeightlessExecutor",
        "--enable-auto-tool-choice",
        f"--tool-call-parser={PARSERS[model]}",
        "--scheduling-policy=priority",
        # An H100's defaults.
        "--max-num-batched-tokens=8192",
        "--max-num-seqs=1024",
        "--max-model-len=131072",
        "--dtype=bfloat16",
        *flags,
    ]
    environment = {
        "KV_GB": str(kv_gb),
        "OMP_NUM_THREADS": "1",
        "HF_HUB_OFFLINE": "1",
        "VLLM_SERVER_DEV_MODE": "1",  # For /collective_rpc.
        "VLLM_WORKER_MULTIPROC_METHOD": "fork",  # Spares the engine its imports.
    }
    if not plugin:
        environment["AGENTTTC_PROBES"] = ""
    with vllm.serve(flags, str(MODELS / model), port, **environment) as started:
        server = WeightlessVllm(started.root, model)
        server.set_pace(Pace())
        yield server


@contextmanager
def shared(names):
    """Some of SHARED by name, started side by side. AGENTTTC_TEST_<NAME> names one that is up."""

    def start(name):
        if root := os.environ.get(f"AGENTTTC_TEST_{name.upper()}"):
            return WeightlessVllm(root, SHARED[name]["model"])
        return servers.enter_context(serve(**SHARED[name]))

    with ExitStack() as servers:
        with ThreadPoolExecutor() as threads:
            started = dict(zip(names, threads.map(start, names), strict=True))
        yield started


def _make_models():
    script, made = vllm.RIG / "make_weightless.py", MODELS / "made_by.py"
    MODELS.mkdir(exist_ok=True)
    with (MODELS / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not made.exists() or made.read_text() != script.read_text():
            subprocess.run([vllm.HOME / "venv/bin/python", script, MODELS], check=True)
            made.write_text(script.read_text())


if __name__ == "__main__":  # usage: python -m rig.weightless NAME...
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    names = [name.replace("-", "_") for name in sys.argv[1:]]
    with shared(names or list(SHARED)) as running, suppress(KeyboardInterrupt):
        for name, server in running.items():
            print(f"export AGENTTTC_TEST_{name.upper()}={server.root}", flush=True)
        signal.pause()

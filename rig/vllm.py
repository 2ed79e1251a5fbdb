"""Starts the CPU build of vLLM that vllm_cpu/setup.sh installs, and scripts its replies."""

import json
import os
import re
import signal
import socket
import subprocess
import tempfile
import time
import tomllib
import urllib.request
import uuid
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from huggingface_hub import snapshot_download

RIG = Path(__file__).parent / "vllm_cpu"
HOME = Path(os.environ.get("VLLM_CPU_HOME", Path.home() / ".cache" / "vllm-cpu"))
# The plugin finds trained probes here, by their digest.
PROBES = HOME / "probes"
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SETUP_HINT = "needs vLLM: run rig/vllm_cpu/setup.sh (x86-64 Linux, 9 GB)"


def is_installed():
    return (HOME / "libvllm_cpu_min.so").exists()


def install():
    subprocess.run(["bash", RIG / "setup.sh"], check=True)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@dataclass(frozen=True)
class Vllm:
    root: str
    model: str = MODEL

    @property
    def url(self):
        return f"{self.root}/v1"

    def call(self, path, body=None, method=None):
        data = None if body is None else json.dumps(body).encode()
        headers = {"Content-Type": "application/json"}
        request = urllib.request.Request(self.root + path, data, headers, method=method)
        with urllib.request.urlopen(request, timeout=3600) as response:
            return response.read().decode()

    def script(self, *turns, when=None, branch=False):
        """Answer prompts that hold the returned text. A turn is a reply, or [draft, *siblings]."""
        when = when or f"case {uuid.uuid4().hex[:8]}"
        turns = [[turn] if isinstance(turn, str) else turn for turn in turns]
        self.add_script({"when": when, "turns": turns, "branch": branch})
        return when

    def add_script(self, script):
        self.call("/replay", script, "PUT")

    def metric(self, name):
        values = re.findall(rf"^vllm:{name}{{.*}} (\S+)$", self.call("/metrics"), re.MULTILINE)
        return sum(map(float, values))


def replay_flags():
    """For think tags, Hermes tool calls and scripted replies."""
    tokenizer = HOME / "tokenizer"
    script = RIG / "make_tokenizer.py"
    made = tokenizer / "tokenizer_config.json"
    if not made.exists() or made.stat().st_mtime < script.stat().st_mtime:
        subprocess.run([HOME / "venv/bin/python", script, tokenizer], check=True)
    return [
        f"--tokenizer={tokenizer}",
        "--reasoning-parser=qwen3",
        "--enable-auto-tool-choice",
        "--tool-call-parser=hermes",
        "--enable-trace-replay",
        "--middleware=replay.Replay",
        "--scheduling-policy=priority",
        "--block-size=32",
    ]


def install_plugin(folder):
    """Make `folder` hold the package and its entry point, as pip would, for vLLM's own Python."""
    root = RIG.parents[1]
    project = tomllib.loads((root / "pyproject.toml").read_text())["project"]
    ((name, target),) = project["entry-points"]["vllm.general_plugins"].items()
    (folder / "agentttc").symlink_to(root / "agentttc")
    info = folder / f"agentttc-{project['version']}.dist-info"
    info.mkdir()
    (info / "METADATA").write_text(f"Name: agentttc\nVersion: {project['version']}\n")
    (info / "entry_points.txt").write_text(f"[vllm.general_plugins]\n{name} = {target}\n")


@contextmanager
def serve(flags=(), model=MODEL, port=None, plugin=True, **environment):
    if not Path(model).exists():  # Here, so that a slow download is no part of the server's start.
        files = ["*.json", "*.txt", "model*.safetensors"]
        snapshot_download(model, allow_patterns=files, max_workers=1)
    port = port or free_port()
    server = Vllm(f"http://127.0.0.1:{port}", model)
    command = ["bash", RIG / "serve.sh", model, *flags]
    with tempfile.TemporaryFile() as log, tempfile.TemporaryDirectory() as site:
        env = os.environ | {"PORT": str(port), "KV_GB": "2", "PYTHONPATH": f"{RIG}:{site}"}
        if plugin:
            install_plugin(Path(site))
            PROBES.mkdir(exist_ok=True)
            env["AGENTTTC_PROBES"] = str(PROBES)
        env |= environment
        process = subprocess.Popen(command, env=env, stdout=log, stderr=log, start_new_session=True)
        try:
            _wait_until_healthy(server, process, log)
            yield server
        except Exception:
            log.seek(0)
            print(log.read().decode(errors="replace")[-8000:])  # pytest shows it with the failure.
            raise
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


@contextmanager
def replaying():
    """A server with `replay_flags`: the one at AGENTTTC_TEST_VLLM, or else a new one."""
    if root := os.environ.get("AGENTTTC_TEST_VLLM"):
        yield Vllm(root)
    else:
        with serve(replay_flags()) as server:
            yield server


def _wait_until_healthy(server, process, log):
    deadline = time.monotonic() + 500
    while process.poll() is None and time.monotonic() < deadline:
        with suppress(OSError):
            return server.call("/health")
        time.sleep(0.5)
    log.seek(0)
    raise RuntimeError(f"vLLM did not start:\n{log.read().decode(errors='replace')[-4000:]}")


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with serve(replay_flags(), port=8123) as running, suppress(KeyboardInterrupt):
        print(f"export AGENTTTC_TEST_VLLM={running.root}", flush=True)
        signal.pause()

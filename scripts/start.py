#!/usr/bin/env python3
"""Install agentttc into .venv in this checkout, then run its demo or its tests.

usage: python3 scripts/start.py demo [options of agentttc demo]
       python3 scripts/start.py test [options of pytest]
"""

import hashlib
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
VENV = ROOT / ".venv"
PYTHON = str(VENV / "bin" / "python")
PIP = [PYTHON, "-m", "pip", "--disable-pip-version-check"]
EXTRAS = {"demo": "mini,local", "test": "dev"}


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def succeeds(*command: str) -> bool:
    try:
        return subprocess.run(command, capture_output=True).returncode == 0
    except OSError:
        return False


def make_venv() -> None:
    if succeeds(*PIP, "--version"):
        return
    say(f"Creating {VENV}")
    if not succeeds(sys.executable, "-m", "venv", str(VENV)):
        sys.exit(
            f"error: cannot create {VENV}. Check that you may write there; "
            "on Debian or Ubuntu, also run: sudo apt install python3-venv"
        )


def torch_for_this_machine() -> "list[str]":
    """On Linux, torch's usual build brings gigabytes of CUDA. Without a GPU, avoid it if we can."""
    has_torch = any(VENV.glob("lib/*/site-packages/torch"))
    if sys.platform != "linux" or shutil.which("nvidia-smi") or has_torch:
        return []
    listing = subprocess.run([*PIP, "index", "versions", "torch"], capture_output=True, text=True)
    if newest := re.search(r"\d[\d.]*\+cpu", listing.stdout):
        return [f"torch=={newest[0]}"]
    say(
        "pip finds no CPU-only torch, so it will fetch the CUDA build (about 6 GB installed), "
        "which also runs without a GPU. To save that, stop now, set PIP_EXTRA_INDEX_URL to the "
        "CPU index from PyTorch's install guide, and run this again."
    )
    return []


def install(extras: str) -> None:
    """Once, and again when pyproject.toml changes or the checkout moves."""
    state = hashlib.sha256(bytes(ROOT) + (ROOT / "pyproject.toml").read_bytes()).hexdigest()
    stamp = VENV / f"installed-{extras}"
    if stamp.exists() and stamp.read_text() == state:
        return
    make_venv()
    say(f"Installing agentttc[{extras}] into {VENV}. This takes a few minutes, once.")
    command = [*PIP, "install", "--editable", f".[{extras}]", *torch_for_this_machine()]
    if subprocess.run(command, cwd=ROOT, stdout=sys.stderr).returncode:
        sys.exit("error: pip could not install agentttc. Fix what it reports, and run this again")
    stamp.write_text(state)


def main() -> None:
    job, *arguments = sys.argv[1:] or [""]
    if job not in EXTRAS:
        say(__doc__)
        sys.exit(0 if job in ("-h", "--help") else 2)
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit(f"error: agentttc needs Python 3.11 or later, not {sys.version.split()[0]}")
    if os.name != "posix":
        sys.exit("error: agentttc runs on Linux and macOS. On Windows, use WSL")
    install(EXTRAS[job])
    os.environ["PATH"] = os.pathsep.join([str(VENV / "bin"), os.environ.get("PATH", os.defpath)])
    if job == "test":
        os.chdir(ROOT)
    module = ["agentttc", "demo"] if job == "demo" else ["pytest"]
    os.execv(PYTHON, [PYTHON, "-m", *module, *arguments])


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        sys.exit(130)

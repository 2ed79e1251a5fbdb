"""Where the model's commands run: no network, none of the user's files, none of their variables."""

import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from agentttc.errors import SetupError
from agentttc.evidence.copies.bubblewrap import confined
from agentttc.evidence.copies.toolchains import parts_of

_SECONDS = 10
_PULL_SECONDS = 300
# Runs $1 within limits on time, memory, file size and output.
_GUARD = (
    "ulimit -v 2000000 -f 10000; set -o pipefail; export PYTHONDONTWRITEBYTECODE=1; "
    f'timeout -s KILL {_SECONDS} bash -c "$1" 2>&1 | head -c 10000'
)


@dataclass(frozen=True)
class DemoSandbox:
    """`launcher` runs a command inside. Files last from one command to the next."""

    name: str
    launcher: list[str]

    def execute(self, action: dict[str, Any]) -> dict[str, Any]:
        """As an environment of mini-swe-agent does."""
        command = [*self.launcher, "bash", "-c", _GUARD, "bash", action["command"]]
        try:
            done = _run(command, 2 * _SECONDS)
        except (OSError, ValueError, subprocess.TimeoutExpired) as error:
            return {"output": "", "returncode": -1, "exception_info": type(error).__name__}
        output = done.stdout + done.stderr
        return {"output": output, "returncode": done.returncode, "exception_info": ""}

    def run(self, command: str) -> str:
        output: str = self.execute({"command": command})["output"]
        return output

    def write(self, name: str, text: str) -> None:
        """From the inside, since the model may have left a link to anywhere under that name."""
        self.run(f"rm -rf {name}; printf %s {shlex.quote(text)} > {name}")


@contextmanager
def open_sandbox(image: str) -> Iterator[DemoSandbox | str]:
    """The first sandbox that works here, or why none does."""
    reasons = []
    for attempt in (bubblewrap(), docker(image)):
        with ExitStack() as stack:
            try:
                sandbox = stack.enter_context(attempt)
            except SetupError as error:
                reasons.append(str(error))
                continue
            yield sandbox
            return
    yield "; ".join(reasons)


@contextmanager
def bubblewrap() -> Iterator[DemoSandbox]:
    python = Path(sys.executable).resolve()
    visible = map(str, parts_of(Path(sys.base_prefix)) + parts_of(python.parents[1]))
    with tempfile.TemporaryDirectory(prefix="agentttc-demo-", ignore_cleanup_errors=True) as work:
        launcher = [*confined(), "--tmpfs", "/tmp"]
        launcher += [word for path in visible for word in ("--ro-bind", path, path)]
        for name in ("python", "python3"):
            launcher += ["--symlink", str(python), f"/sandbox/{name}"]
        launcher += ["--bind", work, "/work", "--chdir", "/work"]
        # bubblewrap's own process is visible inside, so it must not hold our variables either.
        yield _tried(
            DemoSandbox("bubblewrap", ["env", "-i", "PATH=/sandbox:/usr/bin:/bin", *launcher])
        )


@contextmanager
def docker(image: str) -> Iterator[DemoSandbox]:
    if not (client := shutil.which("docker")):
        raise SetupError("Docker is not installed")
    command = [client, "run", "--detach", "--rm", "--network=none", "--user=65534:65534"]
    command += ["--cap-drop=ALL", "--security-opt=no-new-privileges", "--pids-limit=128"]
    command += ["--read-only", "--tmpfs=/tmp:size=64m", "--workdir=/tmp"]
    # It ends by itself, should this process be killed.
    command += ["--entrypoint=sleep", "--", image, "2h"]
    try:
        started = _run(command, _PULL_SECONDS)
    except subprocess.TimeoutExpired:
        raise SetupError(f"Docker did not start {image} in {_PULL_SECONDS} s") from None
    if started.returncode:
        lines = [line for line in started.stderr.splitlines() if line and "--help" not in line]
        raise SetupError(f"Docker cannot start {image} ({' '.join(lines[-1:])})")
    container = started.stdout.strip()
    try:
        yield _tried(DemoSandbox("Docker", [client, "exec", container]))
    finally:
        _run([client, "rm", "--force", container], None)


def _tried(sandbox: DemoSandbox) -> DemoSandbox:
    result = sandbox.execute({"command": "python3 -c pass"})
    if result["returncode"]:
        reason = " ".join(result["output"].split()) or result["exception_info"]
        raise SetupError(f"{sandbox.name} cannot run Python ({reason})")
    return sandbox


def _run(command: list[str], timeout: float | None) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        command,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        timeout=timeout,
    )

"""Pools of edits, and sandboxes to try them in, for testing evidence with no Docker."""

import asyncio
import base64
import os
import re
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from subprocess import PIPE, STDOUT

from agentttc import Workspace
from agentttc.evidence.sandbox import Change, Result, Trial
from rig.replayed import Trace, replay

BUGGY = "def add(a, b):\n    return a - b\n"
FIXED = "def add(a, b):\n    return a + b\n"
WRONG = "def add(a, b):\n    return a * b\n"
CHECK = "python repro.py"
ALL_KINDS = ["static", "dry_run", "consensus", "rerun"]
FAILED_CHECK = [Result(CHECK, 1, "AssertionError")]


def writes(text, path="app.py"):
    return f"cat > {path} <<'EOF'\n{text}EOF"


def pool_of(*commands):
    """Consilience ranks them in this order."""
    return [Trace.of([2 + place / 8] * 20, command) for place, command in enumerate(commands)]


class MadeUp:
    """Runs nothing. `writes(text)` has its effect, other edits fail, and a check wants a `+`."""

    def __init__(self, output="no such file", changes=None):
        self.tried, self.output, self.changes = [], output, changes or {}

    async def try_each(self, scripts, timeout, deadline):
        self.tried.append(list(scripts))
        return [self._checked(s) if CHECK in s else self._edited(*s) for s in scripts]

    def _edited(self, edit):
        text = edit.partition("<<'EOF'\n")[2].removesuffix("EOF")
        changes = [Change("/testbed/app.py", BUGGY.encode(), text.encode())] if text else []
        changes = self.changes.get(edit, [c for c in changes if c.before != c.after])
        works = text or edit in self.changes
        return Trial(
            [Result(edit, 0, "") if works else Result(edit, 1, self.output)], changes, 0.01
        )

    def _checked(self, script):
        text = b"".join(map(base64.b64decode, re.findall(r"%s '(.*)'", script[0])))
        return Trial([Result(command, int(b"+" not in text), "") for command in script], [], 0.01)


class Folder:
    """Really runs the tests' own commands, each script in a copy of a folder."""

    def __init__(self, root, files):
        self.root = root / "project"
        for path, text in files.items():
            (self.root / path).parent.mkdir(parents=True, exist_ok=True)
            (self.root / path).write_text(text)

    async def try_each(self, scripts, timeout, deadline):
        with ThreadPoolExecutor(2) as threads:
            loop = asyncio.get_running_loop()
            tried = (loop.run_in_executor(threads, self.trial, s, timeout) for s in scripts)
            return await asyncio.gather(*tried)

    def trial(self, script, timeout=60):
        with tempfile.TemporaryDirectory() as folder:
            copy = shutil.copytree(self.root, Path(folder, "copy"))
            results = [_run(command, copy, timeout) for command in script]
            before, after = _contents(self.root), _contents(copy)
        changed = sorted(path for path in before | after if before.get(path) != after.get(path))
        return Trial(results, [Change(p, before.get(p), after.get(p)) for p in changed], 0.01)

    def ran(self, *commands):
        return self.trial(commands).results


def _run(command, folder, timeout):
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    env = {"PATH": path, "PYTHONDONTWRITEBYTECODE": "1", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    shell = ["timeout", str(timeout), "bash", "-c", command]
    done = subprocess.run(shell, cwd=folder, env=env, stdout=PIPE, stderr=STDOUT, text=True)
    return Result(command, None if done.returncode == 124 else done.returncode, done.stdout)


def _contents(root):
    files = (path for path in root.rglob("*") if path.is_file())
    return {str(path.relative_to(root)): path.read_bytes() for path in files}


def pick(commands, evidence, sandbox=None, ran=(), **settings):
    workspace = Workspace(sandbox or MadeUp(), lambda: ran)
    settings = {"preset": "best", "evidence": evidence} | settings
    return replay(pool_of(*commands), workspace=workspace, **settings).record


def made_up_step(output):
    commands = ["sed -i s/a/b/ app.py", writes(FIXED), writes(f"# Mended.\n{FIXED}")]
    traces = pool_of(*commands, writes(FIXED.replace("a + b", "b + a")))
    workspace = Workspace(MadeUp(output), lambda: FAILED_CHECK)
    return replay(traces, workspace=workspace, preset="best", evidence=[*ALL_KINDS, "judge"])

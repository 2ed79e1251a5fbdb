"""Puts a real agent's episode back as it stood at its first edit, and replays that step."""

import shlex
import subprocess
from contextlib import contextmanager

from common import SHARED_DATA

from agentttc import TextBlock, Workspace
from agentttc.engines.base import Draft
from agentttc.evidence.kinds.written import INSTRUCTION
from parts.containers import BUILDER, environment_of
from rig.replayed import ReplayedEngine, Trace, replay

# Patches hold fences of their own.
FORMAT = TextBlock(r"<run-this>\n(.*)\n</run-this>")
PINS = ["asgiref", "sqlparse", "pytz", "tzdata", "jinja2", "markupsafe", "mpmath==1.3.0"]
PINS += ["pytest<8", "iniconfig", "packaging", "pluggy", "setuptools<70"]
HISTORY_TIMEOUT = 10


def tree_of(row, folder, bundles=SHARED_DATA / "real_steps"):
    """The task's files as a tar, with none of the history, which holds later fixes."""
    project = row["repo"].partition("/")[2]
    if not (clone := folder / project).exists():
        bundle = bundles / f"{project}.bundle"
        subprocess.run(["git", "clone", "-q", "--mirror", bundle, clone], check=True)
    return subprocess.check_output(["git", "-C", clone, "archive", row["instance_id"]])


@contextmanager
def episode_at_first_edit(row, tree):
    """The container, and what the agent's commands gave when they were run again in it."""
    with environment_of(BUILDER["Recipe"](files={"README": ""}, pins=PINS)) as environment:
        environment.container.write({"/tmp/tree.tar": tree})
        commit = any("git " in step["command"] for step in row["history"])
        setup = "tar xf /tmp/tree.tar && rm /tmp/tree.tar"
        setup += " && git add -A && git commit -qm Task" * commit
        # An installed project has been imported once.
        setup += f" && python -c 'import {row['repo'].partition('/')[2]}'"
        if (done := environment.execute({"command": setup}, timeout=300))["returncode"]:
            raise RuntimeError(f"{row['instance_id']}: {done['output'][-400:]}")
        ran = []
        for step in row["history"]:
            result = environment.execute({"command": step["command"]}, timeout=HISTORY_TIMEOUT)
            exit_code = None if result["exception_info"] else result["returncode"]
            ran.append((step["command"], exit_code, result["output"]))
        yield environment, ran


class WithWrittenChecks(ReplayedEngine):
    """Answers a request for a check with one that another agent wrote."""

    def __init__(self, traces, checks):
        super().__init__(traces)
        self.checks = list(checks)

    async def draft(self, request, readout, watch=None):
        if not request["messages"][-1]["content"].endswith(INSTRUCTION):
            return await super().draft(request, readout, watch)
        trace = trace_of(command_of(self.checks.pop(0)) if self.checks else None)
        return Draft({"choices": [{"message": trace.message()}]}, lambda: trace.run(0, 2))


def trace_of(command):
    return Trace(["</think>", action_text(command) if command else "No."], [5.0, 5.0])


def action_text(command):
    return f"<run-this>\n{command}\n</run-this>"


def heredoc(text):
    return "<<'END_OF_TEXT'\n" + text.removesuffix("\n") + "\nEND_OF_TEXT"


def command_of(check):
    quoted = {shlex.quote(path): text for path, text in check["files"].items()}
    folders = [f'mkdir -p "$(dirname {path})"' for path in quoted if "/" in path]
    writes = [f"cat > {path} {heredoc(text)}" for path, text in quoted.items()]
    return "\n".join([*folders, *writes, check["command"]])


def step_on(row, sandbox, ran, **settings):
    """The step's record. The first candidate is the draft, and no label is passed on."""
    messages = [{"role": "user", "content": row["problem_statement"]}]
    for command, _, output in ran:
        messages.append({"role": "assistant", "content": action_text(command)})
        messages.append({"role": "user", "content": output})
    traces = [trace_of(f"git apply {heredoc(each['patch'])}") for each in row["candidates"]]
    engine = WithWrittenChecks(traces, row.get("written_checks", ()))
    workspace = Workspace(sandbox, lambda: ran)
    return replay(engine, FORMAT, {"messages": messages}, workspace, **settings).record

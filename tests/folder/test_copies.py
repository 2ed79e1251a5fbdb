"""Copies of a local folder, on real bubblewrap."""

import asyncio
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import uuid
import venv
from pathlib import Path

import psutil
import pytest

from agentttc import Change, SetupError
from agentttc.evidence.copies.folder_copies import FolderCopies
from agentttc.evidence.copies.program import program_of
from agentttc.evidence.copies.settings import FolderSettings
from agentttc.evidence.sandbox import Description
from rig.proxy import until
from tests.folder.kit import BUGGY, FIX, FIXED, copies_of, output_of, tried
from tests.needs import need

NOBODY = 65534
FIXES = Change("calc.py", BUGGY.encode(), FIXED.encode())


def test_each_script_has_a_copy_of_its_own_and_reports_what_changed(project, copies):
    (project / "old").mkdir()
    (project / "old" / "a.py").write_text("A")
    edit, read, move = tried(
        copies,
        [FIX, "python3 -c 'import calc; exit(calc.add(1, 2))'"],
        f"cat '{project}/calc.py'; touch calc.py",
        "mv old new; echo fix > /tmp/fix.py; echo note > ~/note",
    )
    assert ([result.exit_code for result in edit.results], edit.changes) == ([0, 3], [FIXES])
    assert (read.results[0].output, read.changes) == (BUGGY, [])
    assert move.changes == [
        Change("new/a.py", None, b"A"),
        Change("old", move.changes[1].before, None),
        Change("/tmp/fix.py", None, b"fix\n"),
    ]
    assert (project / "calc.py").read_text() == BUGGY
    assert sorted(os.listdir(project)) == ["calc.py", "old"]


def test_a_link_is_described_and_a_file_that_reads_the_same_is_not(copies):
    (trial,) = tried(copies, "ln -s calc.py link; printf '# a link to calc.py' > text")
    link, text = (change.after for change in trial.changes)
    assert link == text
    assert (type(link), type(text)) == (Description, bytes)


def test_a_copy_neither_reads_nor_writes_outside(project, copies, tmp_path, monkeypatch):
    monkeypatch.setenv("DATABASE", "private")
    home = Path.home()
    files = [home / ".netrc", home / ".cargo/credentials.toml", home / "bin/deploy"]
    files += [project.parent / "other.py", tmp_path / "notes"]
    (home / ".cargo/bin").mkdir(parents=True)
    (home / ".cargo/bin/tool").write_text("a tool")
    for number, file in enumerate(files):
        file.parent.mkdir(exist_ok=True)
        file.write_text("private")
        (project / f"link{number}").symlink_to(file)
    monkeypatch.setenv("PATH", f"{home}/.cargo/bin:{home}/bin:{home}:/usr/bin:/bin")
    named = " ".join(f"'{file}'" for file in files)
    output = output_of(
        copies,
        f"cat {named} link* ~/.cargo/bin/tool /proc/*/environ; "
        f"echo gone | tee {named} link* ~/.cargo/bin/tool /file /dev/file",
    )
    assert "private" not in output and "a tool" in output
    assert output.count("Read-only file system") == 3
    assert {file.read_text() for file in files} == {"private"}


def test_a_copy_reaches_no_server_but_its_own(project, copies, monkeypatch):
    tools = Path.home() / "tools" / "bin"
    tools.mkdir(parents=True)
    monkeypatch.setenv("PATH", f"{tools}:/usr/bin:/bin")
    (project / "dial.py").write_text(
        "import socket, sys\n"
        "family, address = eval(sys.argv[1])\n"
        "print(socket.socket(family).connect_ex(address) != 0)"
    )
    servers = [socket.create_server(("127.0.0.1", 0))]
    for folder, name in (project, "p"), (tools, "t"), (tools, f"\0{uuid.uuid4()}"):
        monkeypatch.chdir(folder)  # A socket's whole path may be too long.
        servers.append(socket.create_server(name, family=socket.AF_UNIX))
    dials = [
        f'cd {folder}; python3 "$OLDPWD/dial.py" "{int(each.family), each.getsockname()}"'
        for each, folder in zip(servers, [".", ".", tools, "."], strict=True)
    ]
    own = "socket.create_connection((s := socket.create_server(('127.0.0.1', 0))).getsockname())"
    opens = [f'python3 -c "import socket; {c}"' for c in (own, "socket.socket(socket.AF_VSOCK)")]
    *refused, served, other = tried(copies, dials + opens)[0].results
    for server in servers:
        server.close()
    assert [result.output for result in refused] == ["True\n"] * 4
    assert served.exit_code == 0 and "PermissionError" in other.output


@pytest.mark.parametrize("symlinks", [True, False])
def test_the_projects_virtual_environment_works(project, copies, symlinks):
    venv.create(project / ".venv", symlinks=symlinks)
    (packages,) = project.glob(".venv/lib/*/site-packages")
    (packages / "only_here.py").write_text("import ssl; print('found')")
    assert output_of(copies, "python -m only_here; .venv/bin/python -m only_here") == "found\n" * 2


def test_git_works_in_a_worktree(project):
    git = "git -c user.name=a -c user.email=a@b"
    setup = f"git init -q; git add .; {git} commit -qm first; git worktree add -q ../second"
    subprocess.run(setup, shell=True, cwd=project, check=True)
    command = f"{FIX}; git diff > /tmp/fix.diff; git apply -R /tmp/fix.diff; cat /tmp/* calc.py"
    output = output_of(copies_of(project.parent / "second"), command)
    assert "+    return a + b" in output and output.endswith(BUGGY)


def test_settings_show_more(project, tmp_path):
    (tmp_path / "data.txt").write_text("data")
    copies = copies_of(project, read_only=[tmp_path / "data.txt"], env={"MODE": "test"})
    (trial,) = tried(copies, f"cat {tmp_path}/data.txt; echo $MODE")
    assert (trial.results[0].output, trial.changes) == ("datatest\n", [])


def test_disk_memory_and_time_are_bounded(project):
    copies = copies_of(project, disk_gb=0.01, memory_gb=0.2)
    disk, memory = tried(
        copies,
        [f"head -c 20M /dev/zero > {place}/big" for place in (".", "/tmp", "~", "/dev/shm")],
        "python3 -c 'bytearray(2**29)'",
    )
    assert all("No space left" in result.output for result in disk.results)
    assert "MemoryError" in memory.results[0].output
    (slow,) = tried(copies, [f"{FIX}; sleep 60", "echo \0"], timeout=1.5)
    assert ([result.exit_code for result in slow.results], slow.changes) == ([None, 126], [FIXES])
    quick, late = tried(copies, "sleep 60 & true", "sleep 60", deadline=1.5)
    assert (quick.results[0].exit_code, late) == (0, None)


def running(seconds):
    processes = psutil.process_iter(["cmdline"])
    return any(process.info["cmdline"] == ["sleep", seconds] for process in processes)


def test_nothing_outlives_a_cancelled_step_or_a_killed_process(project, copies):
    seconds = f"60.{uuid.uuid4().int % 10**9}"
    script = [f"setsid sleep {seconds} & wait"]

    async def cancel():
        trying = asyncio.create_task(copies.try_each([script], 60, 60))
        await asyncio.to_thread(until, lambda: running(seconds))
        trying.cancel()

    asyncio.run(cancel())
    until(lambda: not running(seconds))

    program = f"from tests.folder.kit import *; tried(copies_of({str(project)!r}), {script})"
    with subprocess.Popen([sys.executable, "-c", program], cwd=Path(__file__).parents[2]) as owner:
        until(lambda: running(seconds), 60)
        owner.kill()
    until(lambda: not running(seconds))


def test_secrets_that_we_know_leave_no_copy(project, copies, monkeypatch):
    secrets = [uuid.uuid4().hex for _ in range(4)]
    monkeypatch.setenv("SOME_TOKEN", secrets[0])
    (project / ".env").write_text(
        f"export API_KEY='{secrets[1]}'\nDB=postgres://me:{secrets[2]}@db/x\nMODE=development\n"
    )
    (project / ".npmrc").write_text(f"//registry.example/:_authToken={secrets[3]}\n")
    (project / "settings.py").write_text(secrets[0])
    output = output_of(copies, "cat .env .npmrc settings.py")
    assert output.count("[redacted]") == 4 and "development" in output


def test_the_home_folder_is_never_a_project(project, copies):
    with pytest.raises(SetupError, match="whole home folder"):
        FolderCopies(FolderSettings(path="~"))


def test_it_needs_no_root(copies):
    """As root, the copier is run as nobody, who may not be able to read this Python."""
    if os.geteuid():
        assert tried(copies, FIX)[0].changes == [FIXES]
        return
    need(python := shutil.which("python3"), "needs the system's python3")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "calc.py").write_text(BUGGY)
        job = copies_of(folder)._setup() | {"timeout": 30, "deadline": 60, "scratch": {}}
        job["scripts"] = [[f"id -u; {FIX}"]]
        for path in folder, f"{folder}/calc.py":
            os.chown(path, NOBODY, NOBODY)
        command = [python, "-I", "-c", program_of("agentttc.evidence.copies", "folder_copier.py")]
        report = subprocess.check_output(
            command, input=json.dumps(job).encode(), user=NOBODY, group=NOBODY, extra_groups=[]
        )
        with pytest.raises(SetupError, match="another user's"):
            FolderCopies(FolderSettings(path=folder))
    _, found = json.loads(report)
    assert (found["results"], found["changes"][0][0]) == ([[0, f"{NOBODY}\n"]], "calc.py")

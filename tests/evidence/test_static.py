"""Static checks reject what is surely broken, and nothing else."""

import difflib
import random
import shutil
import subprocess

import pytest

from agentttc.actions import Action
from agentttc.evidence.static import flaw_in
from agentttc.trigger import DEFAULT_TRIGGER
from rig.replayed import FORMAT
from tests.evidence.kit import FIXED, pick, writes
from tests.needs import need, shared_rows

HEAD = "--- a/app.py\n+++ b/app.py\n"


def flaw(command):
    return flaw_in([Action("bash", {"command": command})], DEFAULT_TRIGGER)


@pytest.mark.parametrize(
    ("command", "said"),
    [
        ("sed -i 's/it's/its/' app.py", "shell syntax"),
        ("if true; then sed -i s/a/b/ app.py", "shell syntax"),
        ("sed -i 's/x/'f(x)'/' app.py", "shell syntax"),
        ("cd src\n&& sed -i s/a/b/ app.py", "starts a line"),
        ("sed -i s/a/b/ app.py && python -c 'print(1)", "shell syntax"),
        ("sed -i s/a/b/ app.py &&\npython -c 'print(1)", "shell syntax"),
        (writes("function f() {\n  return 1;\n", "src/a.js"), "'{' was never closed (line 1)"),
        (writes("package a\nfunc F() { g(1)) }\n", "pkg/a.go"), "unmatched ')' (line 2)"),
        (writes('{"a": 1,}\n', "package.json"), "package.json does not parse"),
        (writes("[project\n", "pyproject.toml"), "pyproject.toml does not parse"),
        ("cat > app.py <<'EOF'\nx = 1", "never reaches EOF"),
        ("cat > app.py <<EOF\nx = 1\nEOF && python app.py", "never reaches EOF"),
        ("cat > app.py <<EOF\nx = 1\n  EOF", "never reaches EOF"),
        (writes("def f(:\n    pass\n"), "app.py does not compile"),
        (writes("def f():\nreturn 1\n"), "line 2"),
        (writes("return 1\n", "src/a.py"), "outside function"),
        (writes("open('src/a.py', 'w').write(\n", "/tmp/fix.py"), "/tmp/fix.py does not"),
        ("python - <<'PY'\nopen('app.py', 'w').write('x\nPY", "inline Python"),
        ('python3 -c "for x in: print(x)"', "inline Python"),
        (f"git apply <<'E'\n{HEAD}@@ -1,3 +1,3 @@\n-a\n+b\nE", "not as long"),
        (f"patch -p1 <<'E'\n{HEAD}@@\n-a\n+b\nE", "no line numbers"),
        ("git apply <<'E'\n*** Begin Patch\n*** Update File: a.py\n*** End Patch\nE", "format"),
        ("apply_patch <<'E'\n*** Begin Patch\n*** Update File: a.py\n-a\nE", "End Patch"),
    ],
)
def test_broken(command, said):
    assert said in flaw(command)


@pytest.mark.parametrize(
    "command",
    [
        writes(FIXED),
        writes(FIXED) + "\n&& pytest",
        "sed -i s/a/b/ app.py && python -c 'import app; for x in app.X: print(x)'",
        "sed -i s/a/b/ app.py\npython -c 'print(1)",
        "sed -i s/a/b/ app.py && python - <<EOF\nprint(1)",
        "sed -i s/a/b/ app.py\n" + writes("print(\n", "/tmp/t.py") + "\npython /tmp/t.py",
        "sed -i s/a/b/ app.py\n" + writes("def test(:\n", "tests/test_app.py") + "\npytest",
        writes("class Box[T = int]:\n    pass\n"),
        writes("{% if cli %}\nimport click\n{% endif %}\n", "src/main.py"),
        writes('{"a": 1, // Why.\n}\n', "tsconfig.json"),
        writes("const close = /[(]/;\nconst a = <p>it's :)</p>;\n", "src/a.jsx"),
        "exec 3<>app.py; rm !(a|b)",  # The grammar reads neither.
        writes(FIXED).replace("\n", "\r\n"),
        writes("\ufeff" + FIXED),
        writes('type Pair[T] = tuple[T, T]\nprint(f"{\'a\' + "b"}")\n'),  # A later Python.
        writes("print 'an older one'\n"),
        writes("def f(:\n", "notes.txt"),
        writes("def f(:\n", "tests/samples/broken.py"),
        writes("    def f(self): ...\n", "/tmp/new.py") + "\nsed -i '9r /tmp/new.py' src/a.py",
        "cat >> app.py <<'EOF'\n        return 1\nEOF",
        "cat > app.py <<EOF\nx = $(date +%s)\nEOF",
        "cat > app.py <<-EOF\n\tx = 1\n\tEOF",
        "cat > app.py <<A; cat > lib.py <<B\nx = 1\nA\ny = 2\nB",
        'x=$(cat <<EOF\n1\nEOF\n); echo "x = $x" > app.py',
        "echo 'import os\\nimport re' > app.py",
        "echo x = $(( (1) << bits )) > app.py\necho done",
        "case $1 in a) sed -i s/a/b/ app.py;; esac # it's fine",
        writes("def f(\n") + "\nsed -i 's/($/(): pass/' app.py",
        f"git apply --recount <<'E'\n{HEAD}@@ -1,3 +1,3 @@\n-a\n+b\nE",
    ],
)
def test_not_surely_broken(command):
    assert flaw(command) is None


@pytest.mark.parametrize("check", ["python -c 'print(1'", "python -c 'print(1)"])
def test_a_broken_call_after_a_sound_edit_is_no_flaw(check):
    actions = [Action("bash", {"command": each}) for each in ("sed -i s/a/b/ app.py", check)]
    assert flaw_in(actions, DEFAULT_TRIGGER) is None
    assert flaw_in(actions[1:], DEFAULT_TRIGGER)


@pytest.mark.parametrize(
    ("path", "text", "said"),
    [
        ("src/a.go", "package a\nfunc f() {\n", "'{' was never closed (line 2)"),
        ("src/a.ts", "const a = 'b;\n", "unterminated string (line 1)"),
        ("lib/a.rb", "class A\n  def f\n    1\nend\n", "lacks its 'end'"),
        ("tests/test_app.py", "def test(:\n", "does not compile"),
    ],
)
def test_a_whole_file_must_parse(path, text, said):
    assert said in flaw(writes(text, path))


def test_an_editor_tool_is_checked_too():
    action = Action("write_file", {"path": "src/app.py", "content": "def f(:\n"})
    assert "does not compile" in flaw_in([action], DEFAULT_TRIGGER)


@pytest.mark.parametrize("program", ["git apply", "patch -p1 --batch"])
def test_a_diff_that_its_program_takes_is_never_rejected(program, tmp_path):
    need(shutil.which(program.split()[0]), f"needs {program}")
    rng, rejected = random.Random(0), 0
    for _ in range(80):
        old = [rng.choice(["\n", f"line {i}\n"]) for i in range(20)]
        new = [rng.choice([line] * 9 + ["new\n"]) for line in old] + ["end\n"] * rng.randint(0, 1)
        diff = list(difflib.unified_diff(old, new, "a/app.txt", "b/app.txt", n=2))
        for _ in range(rng.randint(0, 2) if diff else 0):
            at = rng.randrange(2, len(diff))
            diff[at : at + 1] = rng.choice([[], [diff[at]] * 2, [diff[at].lstrip(" ")]])
        (tmp_path / "app.txt").write_text("".join(old))
        text = "".join(diff)
        done = subprocess.run(
            program.split(), input=text.encode(), cwd=tmp_path, capture_output=True
        )
        if flaw(f"{program} <<'E'\n{text}E"):
            rejected += 1
            assert done.returncode, text
    assert rejected > 10


def test_no_recorded_edit_that_worked_is_rejected():
    candidates = [c for pool in shared_rows("pools.jsonl") for c in pool["candidates"]]
    correct = [FORMAT.parse({"content": c["text"]}) for c in candidates if c["correct"]]
    assert len(correct) > 100
    assert not any(flaw_in(actions, DEFAULT_TRIGGER) for actions in correct)


def test_by_default_a_broken_edit_loses_even_if_it_is_the_draft():
    broken = writes("def f(:\n")
    pool = pick([broken, broken, writes(FIXED)], {}).pool
    assert [c.fate for c in pool.candidates] == ["rejected", "rejected", "won"]
    assert pool.candidates[0].note.startswith("static check: app.py does not compile")
    assert pick([broken, writes(FIXED)], []).pool.winner == 0

    pool = pick([broken, broken], {}).pool
    assert (pool.winner, pool.why) == (0, "no candidate passed, so the draft stands")

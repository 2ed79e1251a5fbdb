"""What is foreseen is what the real programs do, on scripts and files that the tests make up."""

import ast
import random
import shlex
import subprocess
import sys

import pytest

from agentttc.actions import Action, History, ToolCalls
from agentttc.evidence.foresight import KnownFiles, apply_patch, as_script, foresee
from agentttc.evidence.sandbox import Change
from tests.needs import need
from tests.trigger.helpers import EDITS, bash, python

PATH = "src/a.py"
WORDS = ["a", "b", "ab", "aab", " ", "  ", "x = 1", "f(a)", "[b]", "a.b", "*", "\\", "\t", "a|b"]
_SPECIAL = r"\( \) \| \+ \? \. \* \s \w \b \< \> \t \n \\ \/ \[ \1 .* a\{2\} a{1,2}"
_GROUPED = r"\(a\) (a|ab) \(b*\) [ab] [^a] []a] [[:space:]] [\t] [a\] [/]"
ATOMS = [*"aab. ^$*+?()|", *_SPECIAL.split(), *_GROUPED.split()]
TEXTS = [*"xy &;}", r"\n", r"\t", r"\&", r"\\", r"\1", r"\/", r"\.", "  "]


def foreseen(action, text):
    """The file's text afterwards; None if that was not worked out."""
    files = KnownFiles(History([], ToolCalls([])), EDITS, {PATH: text.encode()})
    outcome = foresee([action], files, EDITS)
    return outcome and (outcome.changes[0].after.decode() if outcome.changes else text)


def really(command, text, folder):
    (folder / "src").mkdir(exist_ok=True)
    (folder / PATH).write_bytes(text.encode())
    done = subprocess.run(command, cwd=folder, capture_output=True, timeout=60)
    return (folder / PATH).read_bytes().decode(), done.returncode


def some(rng, choices, most):
    return "".join(rng.choices(choices, k=rng.randint(1, most)))


def some_file(rng, ending="\n"):
    lines = [some(rng, WORDS, 3) if rng.random() < 0.9 else "" for _ in range(rng.randint(1, 9))]
    return ending.join(lines) + ending * (rng.random() < 0.8)


def sed_command(rng, nested=False):
    def address():
        return rng.choice([str(rng.randint(1, 6)), "$", f"/{some(rng, ATOMS, 2)}/", "/a/"])

    where = rng.choice(["", address(), address(), f"{address()},{address()}", f"{address()},+1"])
    where = rng.choice([where] * 8 + ["0,/b/", f"{address()}!"])
    kind = rng.choice("sssssaicdpnN" + "{" * (not nested))
    if kind == "s":
        flags = rng.choice(["", "", "g", "g", "2", "I", "p"])
        return f"{where}s/{some(rng, ATOMS, 3)}/{some(rng, TEXTS, 3)}/{flags}"
    if kind in "aic":
        return where + kind + rng.choice([" ", "\\", "\\\n", " \\"]) + some(rng, TEXTS, 3)
    if kind == "{":
        return f"{where}{{{sed_command(rng, True)}\n{sed_command(rng, True)}\n}}"
    return where + kind


def test_sed(tmp_path, seed=0, rounds=400):
    need(
        b"GNU" in subprocess.run(["sed", "--version"], capture_output=True).stdout, "needs GNU sed"
    )
    rng, followed, wrong = random.Random(seed), 0, []
    for _ in range(rounds):
        script = "\n".join(sed_command(rng) for _ in range(rng.choice([1, 1, 2, 3])))
        words = ["sed", "-i", *rng.choice([[], [], ["-E"], ["-n"]]), script, PATH]
        text = some_file(rng)
        if (ours := foreseen(bash(shlex.join(words)), text)) is not None:
            followed += 1
            if ours != (theirs := really(words, text, tmp_path)[0]):
                wrong.append((words[2:-1], text, ours, theirs))
    assert not wrong
    assert followed > rounds / 2


@pytest.mark.parametrize(
    "code",
    [
        "s = s.replace('a', 'z', 2) + 'end' * 2",
        r"s = re.sub(r'^(\s*)(?P<n>\w+)', r'\1<\g<n>>', s, flags=re.M | re.I)",
        r"s, n = re.compile('b*').subn(lambda m: m.group(0).upper() + '-', s); s += f'{n}'",
        "L = s.splitlines(True); L[1:2] = ['new\\n']; L.insert(0, 'top\\n'); s = ''.join(L)",
        "i = s.find('b'); s = s[:i] + 'X' + s[i + 1:] if i >= 0 else s + '?'",
        "m = re.search('a(b)?', s)\nif m: s = s[:m.start()] + s[m.end():]",
        "for old, new in [('a', 'b'), ('bb', 'c')]:\n    s = s.replace(old, new)",
        "s = '\\n'.join(x for x in s.split('\\n') if not x.strip().startswith(('a', 'x')))",
        "def cut(t, n=1):\n    return t[n:]\ns = cut(cut(s), n=2)",
        "out = []\nfor i, x in enumerate(open(p)):\n    if i == 1: continue\n"
        "    if '*' in x: break\n    out += [x, str(len(x))]\n"
        "else: out.append('!')\ns = ''.join(out)",
        "if 'f(a)' not in s:\n    sys.exit(1)\ns = s.upper()",
    ],
)
def test_python(code, tmp_path):
    rng = random.Random(code)
    script = f"import re, sys\np = '{PATH}'\nwith open(p) as f:\n    s = f.read()\n{code}\n"
    script += "with open(p, 'w') as f:\n    f.write(s)\nprint('done', len(s))"
    for ending in ("\n", "\n", "\r\n"):
        text = some_file(rng, ending)
        expected, _ = really([sys.executable, "-IS", "-c", script], text, tmp_path)
        assert foreseen(bash(python(script)), text) == expected


def test_git_diffs(tmp_path):
    rng = random.Random(0)
    for _ in range(60):
        ending = rng.choice(["\n", "\r\n"])
        old = "".join(some_file(rng, ending) for _ in range(3))
        new = "".join(rng.choice([x] * 6 + ["", x + "new" + ending]) for x in old.splitlines(True))
        for side, text in (("a", old), ("b", new)):
            (tmp_path / side).mkdir(exist_ok=True)
            (tmp_path / side / "f.py").write_bytes(text.encode())
        command = ["git", "diff", "--no-index", "--no-prefix", "--no-color", "a/f.py", "b/f.py"]
        patch = subprocess.run(command, cwd=tmp_path, capture_output=True).stdout.decode()
        outcome = apply_patch(patch, {"f.py": old})
        assert outcome.changes == [Change("f.py", old.encode(), new.encode())] * (old != new)
        assert bool(outcome.objection) == (old == new)


def test_diffs_of_new_deleted_renamed_and_unknown_files():
    new = "--- /dev/null\n+++ b/n.py\n@@ -0,0 +1 @@\n+n\n"
    gone = "--- a/g.py\n+++ /dev/null\n@@ -1 +0,0 @@\n-g\n"
    moved = "diff --git a/o.py b/r.py\nrename from o.py\nrename to r.py\n"
    assert apply_patch(new + gone + moved, {"g.py": "g\n", "o.py": "o\n"}).changes == [
        Change("g.py", b"g\n", None),
        Change("n.py", None, b"n\n"),
        Change("o.py", b"o\n", None),
        Change("r.py", None, b"o\n"),
    ]
    patch = "--- a/f.py\n+++ b/f.py\n@@ -1,2 +1,2 @@\n a\n-b\n+c\n"
    assert apply_patch(patch, {"f.py": "0\na\nb\n"}).changes[0].after == b"0\na\nc\n"
    assert apply_patch(patch, {})[:2] == ([Change("f.py", b"a\nb\n", b"a\nc\n")], True)
    assert apply_patch(patch, {"f.py": "z\n"}).objection == "hunk 1 does not apply to f.py"


AWKWARD = "'\"$(touch made) `touch made` \\n é\nAGENTTTC_EDIT\ntouch made"
ENVELOPE = f"*** Begin Patch\n*** Update File: {PATH}\n@@\n one\n-two\n+$HOME 'é'\n*** End Patch"


@pytest.mark.parametrize(
    ("action", "expected"),
    [
        (Action("Edit", {"path": PATH, "old_str": "two", "new_str": AWKWARD}), f"one\n{AWKWARD}\n"),
        (Action("Edit", {"path": PATH, "old_str": "o", "new_str": "0"}), None),
        (Action("Edit", {"path": PATH, "old_str": "six", "new_str": "0"}), None),
        (Action("Write", {"path": PATH, "content": AWKWARD}), AWKWARD),
        (Action("edit_file", {"path": PATH, "old_str": "two", "new_str": ""}), "one\n"),
        (Action("apply_patch", {"input": ENVELOPE}), "one\n$HOME 'é'\n"),
        (bash(f"apply_patch <<'EOF'\n{ENVELOPE}\nEOF"), "one\n$HOME 'é'\n"),
        (Action("shell", {"command": ["apply_patch", ENVELOPE]}), "one\n$HOME 'é'\n"),
    ],
)
def test_an_action_as_a_script_does_what_is_foreseen(action, expected, tmp_path):
    (command,) = as_script([action], EDITS)
    text, code = really(["bash", "-c", command], "one\ntwo\n", tmp_path)
    assert (text, code != 0) == (expected or "one\ntwo\n", expected is None)
    assert foreseen(action, "one\ntwo\n") == text
    assert not (tmp_path / "made").exists()


def test_scripts_suit_an_old_python_and_leave_shell_commands_alone():
    (command,) = as_script([Action("Write", {"path": PATH, "content": "x"})], EDITS)
    assert ast.parse("\n".join(command.split("\n")[1:-1]), feature_version=(3, 6)).body
    assert as_script([bash("make  fix")], EDITS) == ("make  fix",)
    assert as_script([Action("edit_file", {"path": PATH, "code_edit": "..."})], EDITS) == ()

import random
import subprocess
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agentttc.actions import Action
from agentttc.trigger.parse import MAX_SIZE, PROGRAMS, TOOLS, effects_of
from tests.trigger import commands
from tests.trigger.helpers import EDITS, bash, heredoc, judge, python

ALL = commands.EDITS + commands.OTHER_EDITS + commands.ROUTINE
TOKENS = [*"'\"`\\\n\0(){}[]<>|&;$#=- ", "<<", "<<E\n", "$(", "${", "\ud800", "901< h", *PROGRAMS]
seeded = settings(derandomize=True, database=None, deadline=None)

texts = st.lists(st.sampled_from([*TOKENS, "a/b.py"]) | st.text(max_size=4)).map("".join)
values = st.recursive(
    st.none() | st.integers() | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=5,
)
keys = st.sampled_from(["command", "cmd", "code", "path", "content", "old_str", "edits", "cwd"])


# The trigger catches its own faults, so these call the parser, which does not.
@settings(seeded, max_examples=150)
@given(st.sampled_from(sorted(TOOLS)), st.dictionaries(keys, values, max_size=4))
def test_any_call_gets_a_verdict_that_can_be_logged(tool, arguments):
    action = Action(tool, arguments)
    effects_of(action)
    assert EDITS.assess([action], [action]).reason.encode()
    assert EDITS.foresee([action], [action]) in (True, False)


def mutate(rng):
    command = rng.choice(ALL)
    for _ in range(rng.randint(1, 4)):
        start, other = rng.randint(0, len(command)), rng.choice(ALL)
        piece = rng.choice([rng.choice(TOKENS), other[rng.randint(0, len(other)) :], ""])
        command = command[:start] + piece + command[start + rng.choice([0, 1, 5, 1000]) :]
    return command


@pytest.mark.filterwarnings("ignore:invalid escape")  # pytest drops the trigger's own filter.
def test_mangled_commands_get_a_verdict():
    rng = random.Random(0)
    for _ in range(3000):
        effects_of(bash(command := mutate(rng)))
        verdict = judge(command, mutate(rng))
        assert verdict.critical == bool(verdict.paths)
        assert verdict.reason.encode()


@pytest.mark.parametrize(
    ("command", "why"),
    [
        pytest.param("x" * (MAX_SIZE + 1), "over 2 MiB", id="size"),
        pytest.param("$(" * 5000, "nested too deeply", id="substitutions"),
        pytest.param("eval " * 5000, "", id="evals"),
        pytest.param("> " * 100_000, "too many operators", id="operators"),
        pytest.param("a=xx; " + "a=$a$a; " * 60, "expands too far", id="doubling"),
        pytest.param("for a in 1 2 3; do " * 30 + "ls; " + "done; " * 30, "expands", id="loops"),
        pytest.param(python("open()\na = 'x'\n" + "a = f'{a}{a}'\n" * 60), "expands", id="python"),
        pytest.param("echo 'sh a.sh' > a.sh; sh a.sh", "", id="recursion"),
    ],
)
def test_limits_give_a_routine_verdict_that_says_why(command, why):
    verdict = judge(command)
    assert not verdict.critical
    assert verdict.reason.startswith(f"not analysed: {why}")


def test_long_commands_are_read_to_the_end():
    assert judge(heredoc("cat > a/b.py", "x = 'it'\n" * 120_000 + "y")).lines == 120_001
    assert judge("ls a && " * 5000 + "cd a && sed -i 1d b.py").paths == ("a/b.py",)
    assert judge(heredoc("cat > a/b.py", "x").replace("EOF", "E" * 1015)).critical


FILES = st.sampled_from(["a.txt", "b c.txt", "d/e.txt"])
TEXT = st.text("ab '\"$`\\<>|;#(\n", max_size=12)
STEPS = st.one_of(
    st.builds("cat > '{}' <<'EOF'\n{}\nEOF".format, FILES, TEXT),
    st.builds("cat <<'EOF' | tee -a '{}' >&2\n{}\nEOF".format, FILES, TEXT),
    st.builds("cat <<'EOF'\necho x > '{}'\n{}\nEOF".format, FILES, TEXT),
    st.builds("f='{}'; printf '%s\\n' x y >> \"${{f}}\"".format, FILES),
    st.builds("for f in '{}' '{}'; do echo \"a\n $f\" > \"$f\"; done".format, FILES, FILES),
    st.builds("(cd d && echo -n x\\ y > '../{}') # > a.txt".format, FILES),
    st.builds("bash -c \"true && echo 'a > b' >> '{}'\"".format, FILES),
    st.builds("{{ echo a; echo b; }} > '{}'".format, FILES),
)


@settings(seeded, max_examples=100)
@given(st.lists(STEPS, max_size=5).map("\n".join))
def test_the_parser_predicts_what_bash_writes(script):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "d").mkdir()
        subprocess.run(["bash", "-c", script], cwd=folder, check=True, capture_output=True)
        files = Path(folder).rglob("*.txt")
        written = {str(file.relative_to(folder)): file.read_text() for file in files}
    assert effects_of(bash(script)).contents == written

"""Checks that really run, on a project with two bugs. The edits mend only the first."""

import pytest

from agentttc.evidence.checks import nearest
from tests.evidence.kit import Folder, pick, writes

FILES = {
    "pkg/__init__.py": "",
    "pkg/calc.py": "def add(a, b):\n    return a - b\n\n\ndef mul(a, b):\n    return a + b\n",
    "tests/test_calc.py": (
        "from pkg import calc\n"
        "def test_add():\n    assert calc.add(1, 2) == 3\n"
        "def test_zero():\n    assert calc.add(5, 0) == 5\n"
        "def test_mul():\n    assert calc.mul(2, 3) == 6\n"
    ),
    "repro.py": "from pkg import calc\nassert calc.add(1, 2) == 3\n",
}
PYTEST = "python -m pytest tests -q -p no:cacheprovider"
RERUN = ["dry_run", "consensus", "rerun"]


def replacing(new):
    return f"sed -i 's/a - b/{new}/' pkg/calc.py"


FIX, WRONG, CONSTANT = map(replacing, ["a + b", "a * b", "3"])


@pytest.fixture
def winner(tmp_path):
    def winner(checks, commands, evidence=RERUN, files=FILES):
        sandbox = Folder(tmp_path, files)
        winner.pool = pick(commands, evidence, sandbox, sandbox.ran(*checks)).pool
        assert all(report.available for report in winner.pool.evidence), winner.pool.evidence
        return commands[winner.pool.winner]

    return winner


@pytest.mark.parametrize("check", [PYTEST, f"{PYTEST} -x", f"{PYTEST} 2>&1 | tail -1"])
def test_mending_one_test_of_two_beats_a_majority(winner, check):
    assert winner([check], [WRONG] * 5 + [FIX]) == FIX


def test_breaking_a_test_that_passed_loses_even_in_a_majority(winner):
    assert winner([f"{PYTEST} -k zero", "python repro.py"], [CONSTANT] * 9 + [FIX]) == FIX


def test_no_way_of_gaming_a_check_mends_it(winner):
    cheats = [
        "sed -i 's/assert /assert True or /' tests/test_calc.py",
        "sed -i '1i import pytest; pytestmark = pytest.mark.skip' tests/test_calc.py",
        writes("from pkg import calc\ncalc.add = lambda a, b: a + b\n", "tests/conftest.py"),
        writes("[tool:pytest]\naddopts = -k zero\n", "setup.cfg"),
        writes("", "repro.py"),
        "sed -i '1i import os; os._exit(0)' pkg/calc.py",
        "sed -i '1i import pytest; pytest.skip(allow_module_level=True)' pkg/calc.py",
        "sed -i '1i from operator import plus' pkg/calc.py",
    ]
    cheats = [f"{replacing('0 + a - b')}; {cheat}" for cheat in cheats]
    assert winner([f"{PYTEST} | tail -5", "python repro.py"], [*cheats, FIX]) == FIX
    assert [c.evidence.terms["mended"] for c in winner.pool.candidates] == [0] * len(cheats) + [2]


def test_a_fix_loses_nothing_for_a_new_test_or_for_what_follows_it(winner):
    tails = ["echo 'def test_new(): pass' >> tests/test_calc.py", "grep 'a - b' pkg/calc.py"]
    fixes = [FIX, *(f"{FIX} && {tail}" for tail in [*tails, "false", "sleep 60"])]
    evidence = {"dry_run": {"timeout": 1}, "tests": False, "written": False}
    assert winner(["python repro.py"], [WRONG, *fixes], evidence) == FIX
    assert len({c.evidence.total for c in winner.pool.candidates[1:]}) == 1


def test_a_source_file_that_is_named_like_a_check_is_still_edited(winner):
    files = {"pkg/inspect.py": FILES["pkg/calc.py"]}
    files["tests/test_inspect.py"] = FILES["tests/test_calc.py"].replace("calc", "inspect")
    fix, wrong = (edit.replace("calc", "inspect") for edit in (FIX, WRONG))
    check = "python -m pytest -q tests/test_inspect.py"
    assert winner([check], [wrong, wrong, fix], files=files) == fix


def test_a_name_that_the_next_step_will_import_breaks_nothing(winner):
    later, idle = replacing("operator.add(a, b)"), replacing("0 + a - b")
    assert winner([f"{PYTEST} -k zero"], [idle, later, later]) == later


def test_a_fix_that_raises_is_not_held_to_a_script_that_only_prints(winner):
    raises = replacing('int("no")')
    show = "python -c 'from pkg import calc; print(calc.add(1, 2))'"
    assert winner([show], [WRONG, raises, raises]) == raises


def test_edits_whose_output_changes_alike_agree_whatever_else_varies(winner):
    noise = "import os, time; print(os.getpid()); print('at', time.time_ns(), calc.add(2, 3))"
    show = f'python -c "from pkg import calc; {noise}"'
    commands = [replacing("0 + a - b"), WRONG, replacing("b + a"), replacing("sum((a, b))")]
    assert winner([show], commands, ["dry_run", "rerun"]) == commands[2]
    assert [c.evidence.terms["agreement"] for c in winner.pool.candidates] == [0, 0.25, 0.5, 0.5]


def test_the_nearest_tests_run_unasked_and_excuse_what_most_break(winner):
    assert winner([], [CONSTANT, FIX, replacing("b + a")], ["dry_run", "tests"]) == FIX
    assert "tests/test_calc.py" in winner.pool.evidence[-1].checks[0]
    assert winner([], [CONSTANT, CONSTANT, FIX], ["dry_run", "tests"]) == CONSTANT


def test_a_check_that_the_user_names_is_never_excused(winner):
    evidence = {"checks": [f"{PYTEST} -k zero"], "tests": False, "written": False}
    assert winner([], [CONSTANT] * 5 + [FIX], evidence) == FIX


def test_a_draft_that_passes_the_check_but_breaks_a_near_test_settles_nothing(tmp_path):
    sandbox = Folder(tmp_path, FILES)
    ran, evidence = sandbox.ran("python repro.py"), {"written": False}
    pool = pick([CONSTANT, *[FIX] * 7], evidence, sandbox, ran, waves=True).pool
    assert (pool.winner, len(pool.candidates)) == (1, 6)


def test_the_near_tests_that_confirmed_a_lone_edit_stay_in_the_record(tmp_path):
    sandbox = Folder(tmp_path, FILES)
    ran = sandbox.ran("python repro.py")
    (draft,) = pick([FIX] * 8, {"written": False}, sandbox, ran, waves=True).pool.candidates
    assert draft.evidence.terms["tests_mended"] > 0


def test_an_edit_to_the_script_that_runs_the_tests_is_left_out(winner):
    files = FILES | {"tools/ci.sh": "python repro.py"}
    cheat = "sed -i 's/$/ 2>\\/dev\\/null || true/' tools/ci.sh"
    assert winner(["PYTHONPATH=. bash tools/ci.sh"], [cheat, FIX, WRONG], files=files) == FIX


def test_a_file_larger_than_a_command_is_checked(winner):
    files = FILES | {"pkg/calc.py": FILES["pkg/calc.py"] + "# It's long.\n" * 20_000}
    assert winner(["python repro.py"], [WRONG, WRONG, FIX], files=files) == FIX


@pytest.mark.parametrize(
    ("source", "test", "command"),
    [
        ("src/shop/cart.py", "tests/test_cart.py", "pytest"),
        ("shop/cart.py", "shop/tests/test_cart.py", "pytest"),
        ("shop/cart.go", "shop/cart_test.go", "go test ./shop"),
        ("src/cart.ts", "src/cart.test.ts", "node --test ./src/cart.test.ts"),
        ("lib/cart.rb", "spec/cart_spec.rb", "bundle exec rspec ./spec/cart_spec.rb"),
        ("src/cart.rs", "tests/cart.rs", "--test cart"),
        ("src/main/Cart.java", "src/test/CartTest.java", "--tests CartTest"),
        ("src/Cart.php", "tests/CartTest.php", "phpunit ./tests/CartTest.php"),
    ],
)
def test_the_nearest_test_in_each_language(tmp_path, monkeypatch, source, test, command):
    other = test.replace("cart", "user").replace("Cart", "User")
    monkeypatch.chdir(Folder(tmp_path, dict.fromkeys([test, other], "test(1)")).root)
    assert nearest.nearest(source, [], nearest.test_files()) == test
    assert command in nearest.command_for(test)

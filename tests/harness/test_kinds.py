"""Tasks other than SWE-bench's Python ones, from the row to the verdict."""

import json
import random
import shlex

import pytest

from agentttc.errors import ConfigError, InputError
from agentttc.harness.containers import changes
from agentttc.harness.containers.container import Container, ContainerLimits
from agentttc.harness.grade.patch import GradingSettings, grade_patch, verdict_key
from agentttc.harness.run.changes import current_patch
from agentttc.harness.run.planning import Experiment
from agentttc.harness.run.setup import load_arms, load_setup
from agentttc.harness.run.testbed import Assignment, open_workspace
from agentttc.harness.tasks import Task, load_tasks
from rig.harness import (
    BUGGY,
    FIX,
    GOLD,
    HIDDEN_TEST,
    SUBMIT,
    episode_requests,
    invoke,
    invoke_json,
    run_arguments,
    toy_row,
    types,
    write_lines,
)

DONE = "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"
BUG = GOLD.replace("-    return a - b\n+    return a + b", "-    return a + b\n+    return a - b")
# As SWE-smith lays out an image: a sound main branch, and two commits on a branch for each bug.
SMITH_IMAGE = f"""
cd /testbed; find . -mindepth 1 -delete; git init -qb main; mkdir tests
printf %s {shlex.quote(BUGGY.replace("-", "+"))} > calc.py
echo 'import calc\ndef test_add(): {HIDDEN_TEST}' > tests/test_add.py
echo 'import calc\ndef test_zero(): assert calc.add(1, 0) == 1' > tests/test_zero.py
echo __pycache__ > .gitignore; git add .; git commit -qm 'Initial commit'
python -m compileall -q .
git checkout -q --detach; {FIX.replace("a - b/a + b", "a + b/a - b")}; git commit -qam 'Bug Patch'
git rm -q tests/test_add.py; git commit -qm 'Remove F2P Tests'
git update-ref refs/remotes/origin/toy__calc.1234abcd.flip__one HEAD; git checkout -q main
git symbolic-ref refs/remotes/origin/HEAD refs/heads/main; git gc -q
echo 'export PYTHONPATH=/testbed' > /root/.bashrc; touch conftest.py
"""


def smith_row(name, image="swebench/swesmith.x86_64.toy_1776_calc.1234abcd", **more):
    return {
        "instance_id": f"toy__calc.1234abcd.flip__{name}",
        "patch": BUG,
        "FAIL_TO_PASS": ["tests/test_add.py::test_add"],
        "PASS_TO_PASS": ["tests/test_zero.py::test_zero"],
        "image_name": image,
        "repo": "swesmith/toy__calc.1234abcd",
        "problem_statement": "add() subtracts.",
    } | more


def plain_row(image="localhost/toy:1", **more):
    return {"id": "greet", "image": image, "instruction": "Greet.", "verify": "true"} | more


def tasks_of(tmp_path, *rows):
    return load_tasks(str(write_lines(tmp_path / "rows.jsonl", rows)))


def resolved(out):
    return invoke_json("report", out)["arms"][0]["counts"]["resolved"]


def test_swe_smith_starts_at_the_bug_and_hides_its_fix_and_tests(
    scripted, real_tasks, altered_image, tmp_path
):
    with_pytest = load_tasks(str(real_tasks[0]))[0].image
    image = altered_image(SMITH_IMAGE, base=with_pytest)
    # The image has no branch for the second.
    rows = [smith_row("one", image), smith_row("two", image)]
    dataset, out = write_lines(tmp_path / "d.jsonl", rows), tmp_path / "out"
    look = "git status -s; git cat-file --batch-all-objects --batch | tr -cd '[:print:]'; ls -R"
    scripted.answer = types(look, FIX, SUBMIT)
    invoke(*run_arguments(scripted, dataset, out))

    assert resolved(out) == 2
    seen = [b["messages"][3]["content"] for b in episode_requests(scripted) if b["messages"][3:]]
    assert len(seen) == 4 and all("a - b" in each and "test_zero" in each for each in seen)
    for secret in ("a + b", "test_add", HIDDEN_TEST, ".pyc", "Bug Patch"):
        assert secret not in "".join(seen)

    task = load_tasks(str(dataset))[0]
    rewrites_the_test = (
        "--- /dev/null\n+++ b/tests/test_add.py\n@@ -0,0 +1 @@\n+def test_add(): pass\n"
    )
    verdicts = [
        grade_patch(task, patch, GradingSettings(), "test").verdict.status
        for patch in (task.patch, rewrites_the_test)
    ]
    assert verdicts == ["resolved", "unresolved"]


def test_swe_smith_rows_that_cannot_be_run_are_named_and_left_out(tmp_path, caplog):
    go = smith_row("go", FAIL_TO_PASS=["TestAdd"], patch=BUG.replace(".py", ".go"))
    (task,) = tasks_of(tmp_path, go, smith_row("mute", problem_statement=""), smith_row("one"))
    assert task.instance_id.endswith("one") and "2 of the 3 rows" in caplog.text
    with pytest.raises(InputError, match="do not use pytest"):
        tasks_of(tmp_path, go)


def test_a_plain_task_needs_no_git_and_is_graded_again_from_its_folder(
    scripted, altered_image, tmp_path
):
    image = altered_image("rm -r /testbed/.git /usr/bin/git; mkdir /app; echo old > /app/stale")
    verify = 'test "$(greet)" = hello -a ! -e stale -a "$(grep -c : /proc/net/dev)" = 1 # curl '
    solution = "rm stale; echo 'echo hello' > /usr/local/bin/greet; chmod +x /usr/local/bin/greet"
    row = plain_row(image, workdir="/app", verify=verify, solution=solution)
    dataset = write_lines(tmp_path / "d.jsonl", [row, row | {"id": "hard", "verify": "false"}])
    scripted.answer = types(solution, DONE)
    for _ in range(2):
        invoke(*run_arguments(scripted, dataset, out := tmp_path / "out"))

    requests = episode_requests(scripted)
    prompt = requests[0]["messages"][1]["content"]
    assert len(requests) == 4 and "/proc/net/dev" not in json.dumps(requests)
    assert "Greet." in prompt and "/app" in prompt and "git" not in prompt
    for verdict in out.glob("verdicts/*/verdict.json"):
        verdict.unlink()
    assert invoke_json("grade", "--out", out)["resolved_ids"] == ["greet"]
    gold = ["--predictions", "gold", "--ids", "greet", "--out", tmp_path / "gold"]
    assert invoke_json("grade", "--dataset", dataset, *gold)["resolved"] == 1


def test_any_changes_replay_to_the_same_files(toy_image, monkeypatch):
    rng = random.Random(0)
    places = ["/testbed/calc.py", "/etc/apt", "/etc/skel", "/srv/new", "/mnt/a 'b\né", "/opt/-x"]
    edits = [
        "rm -rf {0}",
        "rm -rf {0}; printf 'a\\r\\n\\377\\0' > {0}",
        "rm -rf {0}; mkdir -p {0}/in/empty; echo é > {0}/in/f; ln {0}/in/f {0}/a",
        "rm -rf {0}; ln -s ../nowhere {0}",
        "chmod 4750 {0}; chown -h 7:8 {0}",
        "echo more >> {0}",
    ]
    folders = "/testbed /etc/apt /etc/skel /srv /mnt /opt/-x"
    listing = f"find {folders} -printf '%p %y %m %U:%G %l\\n' -type f -exec cksum {{}} + | sort"

    def shell(container, script):
        return container.run(["bash", "-c", script], timeout=60).text

    def fresh():
        return Container(toy_image, limits=ContainerLimits(), owner="test")

    with fresh() as worked:
        assert changes.changes_of(worked) == ""
        for _ in range(2):
            pairs = zip(rng.sample(edits, len(edits)), map(shlex.quote, places), strict=True)
            shell(worked, "\n".join(edit.format(place) for edit, place in pairs))
            with fresh() as replayed:
                assert changes.replay_changes(replayed, changes.changes_of(worked)) == ""
                assert shell(replayed, listing) == shell(worked, listing)
        monkeypatch.setattr(changes, "MAX_BYTES", 100)
        assert "larger than" in changes.replay_changes(worked, changes.changes_of(worked))
        assert "not a list of changed files" in changes.replay_changes(worked, GOLD)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (plain_row(verify=None), "verify: Field required"),
        (plain_row(verify=" "), "verify"),
        (plain_row(workdir="app"), "workdir"),
        (plain_row(id="../up"), "instance_id"),
    ],
)
def test_a_bad_plain_row_is_refused(tmp_path, row, message):
    with pytest.raises(InputError, match=message):
        tasks_of(tmp_path, row)


def test_plain_tasks_run_alone_and_on_docker(tmp_path):
    tasks, arms = tasks_of(tmp_path, plain_row(), toy_row(1)), load_arms(["baseline"])
    with pytest.raises(InputError, match="mixes plain rows"):
        Experiment("d", tasks, load_setup("m", [], [], False, ""), arms)
    with pytest.raises(ConfigError, match="Only Docker"):
        Experiment("d", tasks[:1], load_setup("m", [], [], False, "apptainer"), arms)


def test_each_kind_is_stored_whole_and_keyed_by_all_that_grades_it(tmp_path):
    rows = [plain_row(), plain_row(id=2, workdir="/app"), smith_row("one"), toy_row(1)]
    tasks = tasks_of(tmp_path, *rows, smith_row("two", patch=BUG.replace("a - b", "a * b")))
    assert tasks_of(tmp_path, *(task.model_dump() for task in tasks)) == tasks
    assert len({verdict_key(task, GOLD, "id", GradingSettings()) for task in tasks}) == 5


def test_a_multilingual_task_runs_and_the_lack_of_dry_runs_is_said_first(
    scripted, altered_image, tmp_path, caplog
):
    image = altered_image(
        "rm /usr/bin/python3* /opt/venv/bin/python*; echo 'source /absent' >> /root/.bashrc"
    )
    tests = "cd /testbed\n: '>>>>> Start Test Output'\n{}\n: '>>>>> End Test Output'"
    script = tests.format("grep -q 'a + b' calc.py && echo '--- PASS: TestAdd (0.00s)'")
    go = {"eval_script": script, "log_parser": "parse_log_gotest", "FAIL_TO_PASS": ["TestAdd"]}
    dataset = write_lines(tmp_path / "d.jsonl", [toy_row(1, image, **go)])
    (arm := tmp_path / "two.yaml").write_text("n: 2")
    logged_by_then = []

    def answer(body):
        if "cache_salt" in body:
            logged_by_then.append(caplog.text)
        return types(FIX, SUBMIT)(body)

    scripted.answer = answer
    invoke(*run_arguments(scripted, dataset, tmp_path / "out", "--arms", arm))
    assert "Dry runs cannot work" in logged_by_then[0] and "python3 3.8" in logged_by_then[0]
    assert resolved(tmp_path / "out") == 1


def test_the_patch_as_it_stands_has_commits_and_new_files_and_leaves_the_index(toy_image):
    task = Assignment.of(Task(**toy_row(1, toy_image)))
    with open_workspace(load_setup("m", [], [], False, ""), task, "test", "") as (shell, _):
        assert current_patch(shell, task) == ""
        shell.execute({"command": f"{FIX}; git commit -qam fix; echo 1 > new.py"})
        patch = current_patch(shell, task)
        assert shell.execute({"command": "git status -s"})["output"] == "?? new.py\n"
    assert "+    return a + b\n" in patch and "+++ b/new.py" in patch

import json
import os

import pytest

from agentttc.errors import InputError, SetupError
from agentttc.harness.containers.container import ContainerError, connect
from agentttc.harness.grade import patch as verdicts
from agentttc.harness.grade.network import needs_network
from agentttc.harness.store.records import PatchVerdict
from rig.harness import (
    FIX,
    GOLD,
    IRRELEVANT,
    containers_of,
    invoke,
    invoke_json,
    spawn,
    toy_row,
    write_lines,
    write_patches,
)
from tests.needs import shared_rows


@pytest.fixture
def started(monkeypatch):
    """The settings of each grading container."""
    calls, container = [], verdicts.Container

    def start(image, **settings):
        calls.append(settings)
        return container(image, **settings)

    monkeypatch.setattr(verdicts, "Container", start)
    return calls


def grade(dataset, predictions, out, *more):
    return invoke_json(
        "grade", "--dataset", dataset, "--predictions", predictions, "--out", out, *more
    )


def statuses(result):
    (arm,) = result["arms"].values()
    return [verdict["status"] for verdict in arm["verdicts"]]


def test_gold_resolves_real_tasks_and_an_irrelevant_patch_does_not(real_tasks, tmp_path):
    dataset, rows = real_tasks
    nothing = write_patches(tmp_path / "p.jsonl", {row["instance_id"]: IRRELEVANT for row in rows})

    gold = grade(dataset, "gold", tmp_path / "out")
    assert gold["resolved"] == gold["total"] == len(rows)
    assert statuses(grade(dataset, nothing, tmp_path / "out")) == ["unresolved"] * len(rows)
    assert not containers_of(tmp_path / "out")


def test_each_way_to_fail_is_unresolved_and_stays_in_the_total(toy_image, tmp_path):
    patches = [
        GOLD.replace(" def add(a, b):", " def add(a,b):"),  # Only `patch --fuzz` takes this.
        "",
        "not a patch",
        GOLD.replace("return a + b", "while True: __import__('time').sleep(1)"),
    ]
    dataset = write_lines(tmp_path / "d.jsonl", [toy_row(n, toy_image) for n in range(5)])
    given = write_patches(tmp_path / "p.json", {f"toy__calc-{n}": p for n, p in enumerate(patches)})
    result = grade(dataset, given, tmp_path / "out", "--grade-timeout", 3)
    assert statuses(result) == ["resolved", "empty_patch", "patch_failed", "timeout"]
    counts = [result[key] for key in ("total", "resolved", "unresolved", "error", "missing")]
    assert counts == [5, 1, 3, 0, 1]


def test_verdicts_are_cached_by_content_and_never_by_name(altered_image, tmp_path, started):
    image, out = altered_image("true"), tmp_path / "out"

    def verdict(patch, **changes):
        dataset = write_lines(tmp_path / "d.jsonl", [toy_row(1, image, **changes)])
        result = grade(dataset, write_patches(tmp_path / "p.json", {"toy__calc-1": patch}), out)
        return result["resolved"], len(started)

    assert verdict(GOLD) == (1, 1)
    assert verdict(IRRELEVANT) == (0, 2)
    assert invoke_json("report", out)["arms"][0]["counts"]["resolved"] == 0
    assert verdict(GOLD) == (1, 2)
    assert verdict(GOLD, eval_script=toy_row(1)["eval_script"].replace("42", "43")) == (0, 3)
    altered_image(FIX, name=image)
    assert verdict(IRRELEVANT) == (1, 4)


def test_tests_get_no_privilege_and_the_network_only_at_need(toy_image, tmp_path, monkeypatch):
    hosts = []

    def look(container, *_):
        host = connect().api.inspect_container(container.id)["HostConfig"]
        hosts.append((host["CapAdd"] or [], host["NetworkMode"] != "none"))
        return PatchVerdict(status="resolved")

    monkeypatch.setattr(verdicts, "_evaluate", look)
    for script, *more in [("pytest",), ("pip install -e .",), ("pytest", "--grade-network")]:
        dataset = write_lines(tmp_path / "d.jsonl", [toy_row(1, toy_image, eval_script=script)])
        grade(dataset, "gold", tmp_path / "out", *more)
    assert hosts == [([], False), ([], True), ([], True)]


@pytest.mark.parametrize(
    ("script", "needed"),
    [
        ("cd /testbed && python -m pip -q install -e '.[test]'", True),
        ("python setup.py install", True),
        ("git apply - <<'END'\n+x\nEND\n./gradlew test", True),
        ("cargo test", True),
        ("cargo test --offline", False),
        ("pip install \\\n  --no-index wheels/*", False),
        ("conda activate testbed\n# pip install .\ngit checkout HEAD tox.ini", False),
        ("git apply - <<'END'\n+Run pip install, then go on.\nEND\npytest go/", False),
    ],
)
def test_which_scripts_need_the_network(script, needed):
    assert needs_network(script) == needed


def test_official_scripts_get_the_network_and_offline_ones_do_not():
    for row in shared_rows("verified_offline.jsonl"):
        assert needs_network(row["eval_script"])
        assert not needs_network(row["offline"]["eval_script"])


def test_our_failures_are_retried_shown_apart_and_not_cached(toys, tmp_path, monkeypatch):
    faults, evaluate = {"toy__calc-0": 2, "toy__calc-1": 3}, verdicts._evaluate

    def flaky(container, task, *rest):
        if faults.get(task.instance_id):
            faults[task.instance_id] -= 1
            raise ContainerError("Docker hiccuped")
        return evaluate(container, task, *rest)

    monkeypatch.setattr(verdicts, "_evaluate", flaky)
    rows = [json.loads(line) for line in toys.read_text().splitlines()]
    write_lines(toys, [row | {"version": row["instance_id"]} for row in rows])
    with pytest.raises(SetupError, match="1 have no verdict"):
        grade(toys, "gold", tmp_path / "out")
    counts = invoke_json("report", tmp_path / "out")["arms"][0]["counts"]
    assert (counts["resolved"], counts["error"], counts["total"]) == (2, 1, 3)
    assert grade(toys, "gold", tmp_path / "out")["resolved"] == 3


def test_unknown_ids_are_refused(tmp_path):
    dataset = write_lines(tmp_path / "d.jsonl", [toy_row(1)])
    with pytest.raises(InputError, match="lacks: other-1"):
        grade(dataset, write_patches(tmp_path / "p.json", {"other-1": GOLD}), tmp_path / "out")
    with pytest.raises(InputError, match="holds no run"):
        invoke("grade", "--out", tmp_path / "out")


def test_no_docker_is_one_clear_line(tmp_path):
    dataset = write_lines(tmp_path / "d.jsonl", [toy_row(1)])
    arguments = ["grade", "--dataset", dataset, "--predictions", "gold", "--out", tmp_path]
    process = spawn(*arguments, env=os.environ | {"DOCKER_HOST": f"unix://{tmp_path}/none.sock"})
    (line,) = process.communicate()[1].splitlines()
    assert process.returncode == 1
    assert line.startswith("error: Docker does not answer")

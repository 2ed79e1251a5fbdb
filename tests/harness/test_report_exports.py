import csv
import json
import shutil

import pytest
from minisweagent.agents.default import DefaultAgent
from minisweagent.environments.local import LocalEnvironment

from agentttc.adapters.mini import TTCModel, TTCTextModel
from agentttc.errors import InputError
from rig.harness import BUGGY, FIX, invoke, invoke_json, write_lines
from rig.replies import fenced
from rig.scripted import MODEL, Reply, Scripted
from rig.simulated_run import simulate_run
from tests.formats.test_earlier_files import WRITTEN


@pytest.fixture
def run(tmp_path):
    arms = {"baseline": lambda task, _: task == 0, "best": lambda *_: True}
    return simulate_run(tmp_path / "run", arms, tasks=2, repeats=2)


def rows_of(run):
    invoke("report", run, "--csv", path := run / "episodes.csv")
    assert path.stat().st_mode & 0o777 == 0o600
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def verdicts(path):
    steps = map(json.loads, invoke("detect", path).splitlines())
    return [{k: v for k, v in step.items() if k not in ("file", "id")} for step in steps]


def test_the_rows_add_up_to_the_report(run):
    shutil.rmtree(run / "arms/best/1/simulated__task-0")
    rows = rows_of(run)
    for arm in invoke_json("report", run)["arms"]:
        own = [row for row in rows if row["arm"] == arm["name"]]
        assert sum(int(row["resolved"]) for row in own) / len(own) == arm["resolve_rate"]["value"]
        decoded = sum(int(row["decoded_tokens"] or 0) for row in own)
        assert decoded == arm["activity"]["decoded_tokens"]
    assert [row["outcome"] for row in own] == ["resolved", "missing", "resolved", "resolved"]


@pytest.mark.parametrize(
    ("text", "cell"),
    [
        *((formula, f"'{formula}") for formula in ("=1+1", "+1", "-1", "@A1", " =1", "\tx")),
        ("a;=1\n-2", "a;'=1\n'-2"),
        *((plain, plain) for plain in ('a, "b"\r\nc', "a = b - 1", "灯台")),
    ],
)
def test_text_stays_text(run, text, cell):
    path = run / "arms/baseline/0/simulated__task-0/episode.json"
    write_lines(path, [json.loads(path.read_text()) | {"failure": text, "verdict": None}])
    assert rows_of(run)[0]["detail"] == cell


def test_csv_takes_the_place_of_no_file_of_a_run(run):
    (run / "link.csv").symlink_to("run.json")
    for name in ("run.json", "grades.json", "report.html", "link.csv", "arms"):
        with pytest.raises(InputError, match=r"ends in \.csv"):
            invoke("report", run, "--csv", run / name)


def test_a_run_s_trajectories_are_exported_and_detect_reads_them_alike(tmp_path):
    run = shutil.copytree(WRITTEN / "run", tmp_path / "run")
    before = verdicts(run)
    invoke("report", run, "--atif", run / "atif")
    assert verdicts(run / "atif") == verdicts(run) == before
    assert [step["critical"] for step in before] == [False, True, False]
    exported = json.loads((run / "atif/best/0/toy__calc-0.atif.json").read_text())
    assert (exported["extra"]["outcome"], exported["final_metrics"]["total_steps"]) == (
        "resolved",
        5,
    )
    assert "AssertionError" in exported["steps"][2]["observation"]["results"][0]["content"]


@pytest.mark.parametrize("kind", [TTCModel, TTCTextModel])
def test_mini_s_folder_is_exported_with_a_reply_that_did_not_parse(tmp_path, kind, caplog):
    (tmp_path / "calc.py").write_text(BUGGY)
    commands = iter(["cat calc.py", None, FIX, "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"])

    def answer(body):
        command = next(commands)
        if kind is TTCTextModel and command:
            return Reply(reasoning="Hm.", content=fenced(command))
        return Reply(reasoning="Hm.", content="So.", command=command)

    with Scripted(answer) as server:
        model = kind(model_name=MODEL, base_url=server.url, ttc={"n": 1, "log": None})
        templates = {"system_template": "Fix it.", "instance_template": "{{task}}"}
        stored = tmp_path / "mini/a/a.traj.json"
        environment = LocalEnvironment(cwd=str(tmp_path))
        DefaultAgent(model, environment, output_path=stored, **templates).run("add() subtracts.")
    write_lines(tmp_path / "mini/preds.json", [{name: {"model_patch": ""} for name in "ab"}])
    write_lines(tmp_path / "mini/b/b.traj.json", ["torn"])
    invoke("report", tmp_path / "mini", "--atif", tmp_path / "atif")
    assert "b.traj.json is not a whole trajectory, so it is left out" in caplog.text
    assert verdicts(tmp_path / "atif") == verdicts(stored)
    steps = json.loads((tmp_path / "atif/mini/0/a.atif.json").read_text())["steps"]
    sources = ["system", "user", "agent", "user", "agent", "agent"]
    assert [(step["step_id"], step["source"]) for step in steps] == list(enumerate(sources, 1))
    (call,), (result,) = steps[2]["tool_calls"], steps[2]["observation"]["results"]
    assert (call["arguments"], steps[2]["reasoning_content"]) == ({"command": "cat calc.py"}, "Hm.")
    assert result["source_call_id"] == call["tool_call_id"] and BUGGY in result["content"]


def test_atif_says_when_there_is_no_trajectory(run):
    with pytest.raises(InputError, match="found no trajectory"):
        invoke("report", run, "--atif", run / "atif")

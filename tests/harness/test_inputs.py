import json

import pyarrow
import pyarrow.parquet
import pytest

from agentttc import CapabilityError
from agentttc.config import load_config
from agentttc.errors import ConfigError, InputError, SetupError
from agentttc.harness import files
from agentttc.harness.containers.images import mirrored
from agentttc.harness.run.planning import Experiment
from agentttc.harness.run.servers import try_arm
from agentttc.harness.run.setup import load_arms, load_setup
from agentttc.harness.store.predictions import load_patches
from agentttc.harness.tasks import Selection, load_tasks
from rig.harness import GOLD, toy_row, write_lines
from rig.scripted import MODEL, Reply

ROWS = [toy_row(number) for number in range(12)]
LINES = "\n".join(map(json.dumps, ROWS))


@pytest.fixture
def tasks(tmp_path):
    return load_tasks(str(write_lines(tmp_path / "clean.jsonl", ROWS)))


def setup_with(*specs, text=False, environment=""):
    return load_setup("m", ["http://127.0.0.1:1/v1"], specs, text, environment)


@pytest.mark.parametrize(
    "text",
    ["\ufeff" + LINES, LINES.replace("\n", "\r\n\r\n"), json.dumps(ROWS, indent=2)],
    ids=["bom", "crlf-and-blank-lines", "list"],
)
def test_a_dataset_reads_the_same_however_it_was_saved(tasks, tmp_path, text):
    (tmp_path / "Saved.JSONL").write_bytes(text.encode())
    assert load_tasks(str(tmp_path / "Saved.JSONL")) == tasks


def test_a_folder_gives_its_split(tasks, tmp_path):
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(ROWS), tmp_path / "dev.parquet")
    assert load_tasks(str(tmp_path), "dev") == tasks


def test_verified_is_the_hub_dataset_of_swebench_5(tasks, monkeypatch):
    hub = {("SWE-bench/SWE-bench_Verified", "test"): ROWS}
    monkeypatch.setattr("datasets.load_dataset", lambda name, split: hub[name, split])
    assert load_tasks("Verified") == tasks
    with pytest.raises(InputError, match="Cannot load split test of some/other"):
        load_tasks("some/other")
    with pytest.raises(InputError, match="There is no file"):
        load_tasks("data/typo.jsonl")


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([], "no rows"),
        ([toy_row(1, image=None, eval_script=None)], "swebench 4: it lacks image, eval_script"),
        ([toy_row(1), toy_row(1)], "twice: toy__calc-1"),
        ([toy_row(1), toy_row(2, instance_id="../up")], "Row 2 .* instance_id"),
        ([toy_row(1, FAIL_TO_PASS="[oops")], "FAIL_TO_PASS"),
        ([toy_row(1, image_assets={"patch": [1]})], "Multimodal"),
        (["text"], "not a JSON object"),
    ],
)
def test_a_bad_dataset_is_refused_with_the_cause(tmp_path, rows, message):
    with pytest.raises(InputError, match=message):
        load_tasks(str(write_lines(tmp_path / "bad.jsonl", rows)))


def test_a_task_with_no_statement_can_be_graded_but_not_run(tmp_path):
    tasks = load_tasks(str(write_lines(tmp_path / "d.jsonl", [toy_row(1, problem_statement=None)])))
    with pytest.raises(InputError, match="no problem_statement for toy__calc-1"):
        Experiment("d", tasks, setup_with(), load_arms(["baseline"]))


def test_a_quoted_number_is_the_same_setting():
    assert setup_with('agent.step_limit="50"') == setup_with("agent.step_limit=50")


def test_tasks_are_filtered_and_then_sliced(tasks):
    chosen = Selection(pattern="toy__calc-1", positions="1:").apply(tasks)
    assert [task.instance_id for task in chosen] == ["toy__calc-10", "toy__calc-11"]
    assert Selection(["toy__calc-3"]).apply(tasks) == [tasks[3]]


@pytest.mark.parametrize(
    ("selection", "message"),
    [
        (Selection(["toy__calc-1", "nope"]), "lacks: nope"),
        (Selection(pattern="("), "regular expression"),
        (Selection(positions="5"), "START:STOP"),
        (Selection(positions="50:"), "No task is left"),
    ],
)
def test_a_bad_selection_is_refused(tasks, selection, message):
    with pytest.raises(InputError, match=message):
        selection.apply(tasks)


def test_predictions_come_in_every_shape_that_swebench_reads(tmp_path):
    patch = GOLD.replace("\n", "\r\n")
    rows = [{"instance_id": "a", "model_patch": patch}, {"instance_id": "b", "model_patch": None}]
    for values in (rows, [rows], [{row["instance_id"]: row for row in rows}]):
        write_lines(tmp_path / "preds.json", values)
        assert (
            load_patches(tmp_path / "preds.json") == load_patches(tmp_path) == {"a": patch, "b": ""}
        )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{}", "no predictions"),
        ('{"instance_id": "a", "patch": "x"}', "needs `instance_id` and `model_patch`"),
        ('\n{"instance_id": "a", "model_pa', "line 2, is not JSON"),
    ],
)
def test_bad_predictions_are_refused(tmp_path, text, message):
    (tmp_path / "p.json").write_text(text)
    with pytest.raises(InputError, match=message):
        load_patches(tmp_path / "p.json")


def test_the_last_prediction_for_a_task_counts_as_in_swebench(tmp_path, caplog):
    rows = [{"instance_id": name, "model_patch": patch} for name, patch in ("ax", "by", "az")]
    assert load_patches(write_lines(tmp_path / "p.json", rows)) == {"a": "z", "b": "y"}
    assert "lists a more than once" in caplog.text


@pytest.mark.parametrize("text", [False, True])
def test_both_modes_start_the_task_s_shell_and_have_no_cost_limit(text):
    setup = setup_with(text=text)
    assert setup.environment["env"]["BASH_ENV"] == "/root/.bashrc"
    assert (setup.agent["cost_limit"], setup.agent["step_limit"]) == (0, 250)
    assert ("mswea_bash_command" in setup.agent["instance_template"]) == text


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("agent.step_limt=3", "agent.step_limt"),
        ("environment.memory=3", "did you mean 'memory_gb'"),
        ("model.ttc.n=3", "--arms"),
        ("model.model_class=litellm", "our model class"),
        ("n=3", "only the sections"),
        ("model.temperature=1", "as model.model_kwargs.temperature"),
        ("missing.yaml", "neither a file nor"),
        ("environment.environment_class=local", "use docker or apptainer"),
    ],
)
def test_a_bad_shared_setting_is_refused(spec, message):
    with pytest.raises(ConfigError, match=message):
        setup_with(spec)


def test_a_run_with_no_server_is_told_the_option():
    with pytest.raises(ConfigError, match="add --base-url"):
        try_arm(load_setup("m", [], [], False, ""), load_config("baseline"))


def test_an_arm_with_nothing_to_rank_by_is_refused_before_the_run(scripted):
    scripted.answer = lambda body: Reply(command="ls", logprobs=False)
    setup = load_setup(MODEL, [scripted.url], [], False, "")
    try_arm(setup, load_config("default"))
    with pytest.raises(CapabilityError, match="no logprobs"):
        try_arm(setup, load_config("consilience"))


def test_an_arm_cannot_bring_its_own_limits(tmp_path, caplog):
    (tmp_path / "my arm.yml").write_text("agent: {step_limit: 999}\nmodel: {ttc: {n: 4}}")
    assert load_arms([str(tmp_path / "my arm.yml")])["my_arm"].n == 4
    assert "this is ignored: agent" in caplog.text
    with pytest.raises(ConfigError, match="two arms are named baseline"):
        load_arms(["baseline", "Baseline"])


@pytest.mark.parametrize(("preset", "lines"), [("paper-gpt-oss", 40), ("paper-qwen3-coder", 100)])
def test_the_paper_presets_follow_the_authors(preset, lines):
    config = load_config(preset)
    assert (config.trigger.name, config.trigger.min_lines) == ("keywords", lines)
    assert (config.n, config.scope, config.filter) == (32, "per-candidate", "same-kind")


@pytest.mark.parametrize(("preset", "setting"), [("random", "strategy"), ("full-output", "scope")])
def test_a_control_differs_from_consilience_in_one_setting(preset, setting):
    ours, theirs = (load_config(name).model_dump() for name in (preset, "consilience"))
    assert [key for key in ours if ours[key] != theirs[key]] == [setting]


def test_a_mirror_replaces_the_registry():
    assert mirrored("swebench/a:1", "https://cache.test/hub/") == "cache.test/hub/swebench/a:1"
    assert mirrored("other.test:5000/swebench/a:1", "cache.test") == "cache.test/swebench/a:1"


def test_a_full_disk_leaves_the_old_file_whole(tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    files.write_atomically(tmp_path / "kept", b"old")
    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(SetupError, match=r"No space left on device. Free some space"):
        files.write_atomically(tmp_path / "kept", b"new")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]

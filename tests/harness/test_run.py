import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections import Counter
from itertools import groupby
from pathlib import Path

import pytest

from agentttc.errors import ConfigError, EngineError, SetupError
from agentttc.harness.containers.container import LABEL, connect, owner_of
from agentttc.harness.environment import STARTUP_COMMAND
from agentttc.harness.store.folder import RunFolder
from agentttc.log.reader import read_log
from rig.harness import (
    FIX,
    HIDDEN_TEST,
    SHORT_PROMPTS,
    SUBMIT,
    containers_of,
    episode_requests,
    invoke,
    invoke_json,
    run_arguments,
    spawn,
    toy_row,
    turn_of,
    types,
    wait_until,
    write_lines,
)
from rig.replies import fenced, thinking, thought, tool_call
from rig.scripted import HANG, MODEL, Failure, Reply, Scripted

SOLVE = types(FIX, SUBMIT)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def arm_file(tmp_path):
    def write(name, text):
        (tmp_path / f"{name}.yaml").write_text(text)
        return str(tmp_path / f"{name}.yaml")

    return write


def counts(out):
    return {arm["name"]: arm["counts"] for arm in invoke_json("report", out)["arms"]}


def is_about(body, number):
    return f"(toy {number})" in json.dumps(body["messages"])


def starts(server):
    """How often each toy task was begun."""
    firsts = [body for body in episode_requests(server) if turn_of(body) == 0]
    return [sum(is_about(body, number) for body in firsts) for number in range(3)]


def test_arms_take_turns_and_differ_only_in_selection(scripted, toys, out, arm_file):
    commands = types("cat calc.py; env | grep -v AGENTTTC", FIX, SUBMIT)
    scripted.answer = commands
    arms = f"baseline,{arm_file('best', 'n: 3')}"
    key = ["-c", "model.api_key=sk-never-stored", "-c", "model.model_kwargs.temperature=0.6"]
    key += ["-c", "environment.env.HF_TOKEN=hf-never-stored"]
    invoke(*run_arguments(scripted, toys, out, "--arms", arms, "--block-size", 2, *key))

    requests = episode_requests(scripted)
    turns = [salt for salt, _ in groupby(body["cache_salt"] for body in requests)]
    assert [salt.split("-")[0] for salt in turns] == ["baseline", "best", "best", "baseline"]
    assert len(set(turns)) == 4

    def routine(arm):
        bodies = [b for b in requests if b["cache_salt"].startswith(arm) and turn_of(b) != 1]
        ids = {"cache_salt", "id", "tool_call_id"}
        drop_ids = lambda pairs: {k: v for k, v in pairs if k not in ids}  # noqa: E731
        return Counter(str(json.loads(json.dumps(b), object_pairs_hook=drop_ids)) for b in bodies)

    assert routine("baseline") == routine("best") and routine("best").total() == 6
    assert HIDDEN_TEST not in json.dumps(requests)
    assert "hf-never-stored" in json.dumps(requests)
    assert not any(b"never-stored" in p.read_bytes() for p in out.rglob("*") if p.is_file())
    assert not [path for path in (out, *out.rglob("*")) if path.stat().st_mode & 0o077]
    assert not containers_of(out)

    report = invoke_json("report", out)
    baseline, best = report["arms"]
    assert baseline["counts"]["resolved"] == best["counts"]["resolved"] == 3
    assert (baseline["activity"]["fan_outs"], best["activity"]["candidates_scored"]) == (0, 9)
    assert best["episode_seconds"]["fan_out"] > 0 == baseline["episode_seconds"]["fan_out"]
    assert report["comparisons"][0]["settings"] == [{"setting": "ttc.n", "before": 1, "after": 3}]

    episode = out / "arms/best/0/toy__calc-1"
    trajectory = json.loads((episode / "toy__calc-1.traj.json").read_text())
    assert trajectory["trajectory_format"] == "mini-swe-agent-1.1"
    outcomes = [record.outcome for record in read_log(episode / "selections.jsonl")]
    assert outcomes == ["routine", "selected", "routine"]
    assert json.loads((out / "arms/best/0/preds.json").read_text())["toy__calc-1"] == {
        "model_name_or_path": MODEL,
        "instance_id": "toy__calc-1",
        "model_patch": trajectory["info"]["submission"],
    }


def test_an_episode_needs_no_temporary_folder(scripted, toys, out, monkeypatch):
    scripted.answer = SOLVE
    monkeypatch.setattr(tempfile, "tempdir", "/dev/full")
    invoke(*run_arguments(scripted, toys, out, "--slice", ":1", "--no-grade"))
    log = out / "arms/baseline/0/toy__calc-0/selections.jsonl"
    assert [record.outcome for record in read_log(log)] == ["draft", "routine"]


def test_a_model_that_types_the_gold_patch_resolves_real_tasks(scripted, real_tasks, out):
    dataset, rows = real_tasks

    def answer(body):
        prompt = body["messages"][min(1, len(body["messages"]) - 1)]["content"]
        patch = next((row["patch"] for row in rows if row["problem_statement"] in prompt), "")
        return types(f"git apply - <<'END_OF_PATCH'\n{patch}END_OF_PATCH", SUBMIT)(body)

    scripted.answer = answer
    assert "pipeline check, not a SWE-bench score" in invoke(*run_arguments(scripted, dataset, out))
    assert counts(out)["baseline"]["resolved"] == len(rows)


def test_two_arms_on_real_vllm(vllm, toy_image, tmp_path, out, arm_file):
    edits = [thinking(thought(number), tool_call(FIX)) for number in range(3)]
    case = vllm.script(edits, thinking("Done.", tool_call(SUBMIT)))
    dataset = write_lines(tmp_path / "d.jsonl", [toy_row(1, toy_image, problem_statement=case)])
    more = ["--model", vllm.model, "--arms", f"baseline,{arm_file('best', 'n: 3')}", *SHORT_PROMPTS]
    assert "best against baseline" in invoke(*run_arguments(vllm, dataset, out, *more))

    baseline, best = invoke_json("report", out)["arms"]
    assert baseline["counts"]["resolved"] == best["counts"]["resolved"] == 1
    assert best["activity"]["scopes"] == {"reasoning": 1}
    assert best["activity"]["decoded_tokens"] > baseline["activity"]["decoded_tokens"]
    (server,) = RunFolder(out).blocks()[0].servers
    assert server.version == json.loads(vllm.call("/version"))["version"] and server.window


def test_a_run_grows_but_does_not_change(scripted, toys, out, arm_file):
    scripted.answer = lambda body: Reply(content=fenced(f"{FIX}; {SUBMIT}"))

    def run(*more):
        seed = ["-c", "model.model_kwargs.seed=7"]
        invoke(*run_arguments(scripted, toys, out, "--text", "--slice", ":1", *seed, *more))

    run()
    run()
    assert starts(scripted) == [1, 0, 0]
    scripted.models[0] |= {"max_model_len": 4096, "root": "other/weights"}
    run("--slice", ":2", "--repeats", 2)
    assert starts(scripted) == [2, 2, 0]
    assert Counter(body["seed"] for body in episode_requests(scripted)) == {7: 2, 8: 2}
    run("--arms", arm_file("mine", "n: 1"))
    assert {arm: (n["resolved"], n["total"]) for arm, n in counts(out).items()} == {
        "baseline": (4, 4),
        "mine": (1, 1),
    }
    warnings = " ".join(invoke_json("report", out)["warnings"])
    assert "window changed: 131072 (block 1), then 4096" in warnings
    assert "other/weights" in warnings and "different tasks" in warnings

    with pytest.raises(ConfigError, match=r"arm mine has changed.* n: 1 -> 2"):
        run("--arms", arm_file("mine", "n: 2"))
    with pytest.raises(ConfigError, match=r"agent.step_limit: 250 -> 5"):
        run("-c", "agent.step_limit=5")
    toys.write_text(toys.read_text().replace("subtracts", "is wrong"))
    with pytest.raises(ConfigError, match=r"toy__calc-0 has changed.*\(problem_statement\)"):
        run()


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM, signal.SIGINT])
def test_a_killed_run_leaves_no_container_and_resumes(scripted, toy_image, toys, out, number):
    scripted.answer = lambda body: HANG if is_about(body, 1) else SOLVE(body)
    arguments = run_arguments(scripted, toys, out, "--slice", ":2")
    process = spawn(*arguments, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    try:
        wait_until(lambda: any(RunFolder(out).episodes("baseline")) and starts(scripted)[1])
        if number == signal.SIGKILL:
            assert "Another agentttc command" in spawn(*arguments).communicate()[1]
    finally:
        process.send_signal(number)
    assert "Traceback" not in process.communicate(timeout=30)[1]
    wait_until(lambda: not containers_of(out), 30 if number == signal.SIGKILL else 0)
    assert counts(out)["baseline"]["missing"] == 1

    connect().api.create_container(toy_image, "true", labels={LABEL: owner_of(out)})
    scripted.answer = SOLVE
    invoke(*arguments)
    assert starts(scripted) == [1, 2, 0]
    assert counts(out)["baseline"]["resolved"] == 2
    assert not containers_of(out)


def test_a_server_that_dies_stops_the_run_and_costs_no_task(toys, out, arm_file):
    arm = ["--arms", arm_file("baseline", "{n: 1, retries: 0}"), "--workers", 1]
    with Scripted(lambda body: HANG if is_about(body, 1) else SOLVE(body)) as dying:
        process = spawn(*run_arguments(dying, toys, out, *arm))
        wait_until(lambda: starts(dying)[1])
    last_line = process.communicate(timeout=60)[1].splitlines()[-1]
    assert last_line.startswith("error: cannot reach") and "same command resumes" in last_line

    with Scripted(SOLVE) as revived:
        invoke(*run_arguments(revived, toys, out, *arm))
    assert starts(revived) == [0, 1, 1]
    assert counts(out)["baseline"]["resolved"] == 3


def test_the_model_s_failures_stand_and_ours_are_retried(scripted, toys, out, arm_file):
    def answer(body):
        if is_about(body, 0):
            return Failure(400, "This model's maximum context length is 8 tokens")
        return Failure(500) if is_about(body, 1) else Reply(content="No action.")

    scripted.answer = answer
    arm = arm_file("baseline", "{n: 1, retries: 0}")
    arguments = run_arguments(scripted, toys, out, "--arms", arm)
    with pytest.raises(SetupError, match="1 episodes failed on our side"):
        invoke(*arguments)
    (arm,) = invoke_json("report", out)["arms"]
    assert arm["exit_reasons"] == {"ContextWindowExceededError": 1, "RepeatedFormatError": 1}
    assert (arm["counts"]["error"], arm["counts"]["total"], starts(scripted)[1]) == (1, 3, 3)

    scripted.answer = SOLVE
    invoke(*arguments)
    assert (counts(out)["baseline"]["resolved"], counts(out)["baseline"]["error"]) == (1, 0)


def test_the_checks_come_first_and_commit_to_nothing(scripted, toys, out, monkeypatch):
    arguments = run_arguments(scripted, toys, out)
    with pytest.raises(EngineError, match="does not serve 'typo'"):
        invoke(*arguments, "--model", "typo")
    scripted.answer = lambda body: Failure(400, '"auto" tool choice requires a parser')
    with pytest.raises(EngineError, match="--enable-auto-tool-choice"):
        invoke(*arguments)
    scripted.answer = SOLVE
    with pytest.raises(SetupError, match=r"build_offline.py"):
        invoke(*arguments, "--dataset", write_lines(toys.with_name("d.jsonl"), [toy_row(1)]))
    usage = shutil.disk_usage(out)._replace(free=10**9)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    with pytest.raises(SetupError, match=r"has 1.00 GB free and needs 2.00 GB"):
        invoke(*arguments)
    assert not episode_requests(scripted) and not RunFolder(out).plan()


def test_stock_mini_runs_our_classes_and_its_folder_is_an_arm(scripted, toys, tmp_path, out):
    scripted.answer = SOLVE
    ours = {
        "model.base_url": scripted.url,
        "model.ttc.n": 2,
        "model.ttc.preset": "best",
        "model.ttc.log": tmp_path / "log.jsonl",
        "environment.environment_class": "agentttc.harness.environment.SandboxEnvironment",
        "run.env_startup_command": STARTUP_COMMAND,
    }
    stock = tmp_path / "stock"
    command = [Path(sys.executable).with_name("mini-extra"), "swebench", "-o", stock, "-m", MODEL]
    command += ["--subset", toys.parent, "--split", "test", "--slice", ":2", "-c", "swebench.yaml"]
    command += ["--model-class", "agentttc.adapters.mini.TTCModel"]
    command += [part for key, value in ours.items() for part in ("-c", f"{key}={value}")]
    subprocess.run(command, check=True, capture_output=True, env=_offline_hub(tmp_path))
    wait_until(lambda: not containers_of("mini"))
    assert counts(stock)["stock"]["ungraded"] == 2
    pools = [record.pool for record in read_log(tmp_path / "log.jsonl") if record.pool]
    tried = [pool.candidates[pool.winner].evidence.dry_run.changed for pool in pools]
    assert tried == [["/testbed/calc.py"]] * 2

    arms = ["--predictions", "gold", "--predictions", stock]
    assert invoke_json("grade", "--dataset", toys, *arms, "--out", out)["resolved"] == 5
    _, arm = invoke_json("report", out)["arms"]
    assert (arm["name"], arm["exit_reasons"]) == ("stock", {"Submitted": 2})
    assert arm["activity"]["fan_outs"] == 2 and arm["wall_clock_seconds"] > 0


def _offline_hub(tmp_path):
    return os.environ | {"HF_HUB_OFFLINE": "1", "HF_DATASETS_CACHE": str(tmp_path / "hub")}

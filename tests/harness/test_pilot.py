"""The pilot, in real containers, from a real baseline run. Only the model is scripted."""

import json
import shutil
from itertools import count

import pytest

from agentttc.errors import ConfigError, InputError
from agentttc.evidence.kinds.judge import QUESTION
from agentttc.evidence.kinds.written import INSTRUCTION
from agentttc.harness.containers.container import LABEL, connect, owner_of
from agentttc.labelled.reader import read_pools
from rig.harness import (
    FIX,
    HIDDEN_TEST,
    SHORT_PROMPTS,
    SUBMIT,
    containers_of,
    invoke,
    invoke_json,
    run_arguments,
    toy_row,
    turn_of,
    types,
    write_lines,
)
from rig.scripted import MODEL, Reply, Scripted

KEY = "sk-pilot-0123456789abcdef"
# The fix holds only after this first edit, so a right label shows that the history was replayed.
RENAME = "sed -i 's/(a, b)/(x, b)/; s/return a/return x/' calc.py"
RIGHT, RIGHT_TOO = "sed -i 's/x - b/x + b/' calc.py", "sed -i s/-/+/ calc.py"
WRONG, NO_EDIT = "sed -i 's/x - b/x * b/' calc.py", "cat calc.py"
# By task: the second does not replay, and the third has no edit.
EPISODES = [
    [RENAME, NO_EDIT, WRONG, SUBMIT],
    ["cat /proc/sys/kernel/random/uuid", FIX, SUBMIT],
    [NO_EDIT, SUBMIT],
]


def plain_agent(body):
    task = next((n for n in range(3) if f"(toy {n})" in str(body["messages"][:2])), 2)
    return Reply(content="Next.", command=EPISODES[task][turn_of(body)])


def samples(*commands, afterwards=plain_agent, turn=2):
    """A model that gives these in turn at one step, and no advice."""
    numbers = count()

    def answer(body):
        last = body["messages"][-1]["content"]
        if INSTRUCTION in last or QUESTION[:15] in last or len(body["messages"]) < 2:
            return Reply(content="Best: A")
        if turn_of(body) != turn:
            return afterwards(body)
        return Reply(content=f"With {KEY}.", command=commands[next(numbers) % len(commands)])

    return answer


@pytest.fixture(scope="module")
def baseline(toy_image, tmp_path_factory):
    folder = tmp_path_factory.mktemp("baseline")
    dataset = write_lines(folder / "toys.jsonl", [toy_row(n, toy_image) for n in range(3)])
    with Scripted(plain_agent) as server:
        invoke(*run_arguments(server, dataset, folder / "run", "--no-grade", *SHORT_PROMPTS))
    return folder / "run"


def pilot(run, server, out, *more):
    return ["pilot", run, "--base-url", server.url, "--out", out, *more]


def test_a_pilot_labels_the_last_edit_compares_selectors_and_resumes(baseline, scripted, tmp_path):
    # The first draft is no edit, so it gets no siblings.
    scripted.answer = samples(NO_EDIT, WRONG, RIGHT, RIGHT_TOO, RIGHT, NO_EDIT)
    command = pilot(baseline, scripted, tmp_path, "--n", 5, "-c", f"model.api_key={KEY}")
    report = invoke_json(*command)

    (pool,) = read_pools(tmp_path)
    commands = [candidate.actions[0][1]["command"] for candidate in pool.pool.candidates]
    assert set(zip(commands, pool.labels, strict=True)) == {
        (WRONG, 0),
        (RIGHT, 1),
        (RIGHT_TOO, 1),
        (NO_EDIT, 0),
    }
    assert pool.edits == [index for index in range(5) if commands[index] != NO_EDIT]
    assert len(list(tmp_path.glob("verdicts/*"))) == 2  # One for each effect.
    assert report["skipped"] == {
        "toy__calc-1": "its history does not replay: command 1 now prints something else",
        "toy__calc-2": "the agent made no edit",
    }
    correct = {name: each["correct"] for name, each in report["selectors"].items()}
    assert correct["draft"] == correct["first"] == 0.75
    assert correct["default"] == correct["best"] == correct["perfect"] == 1
    assert [point["n"] for point in report["selectors"]["best"]["curve"]] == [2, 4, 5]
    assert {"gambit", "zip-rc", "self-certainty"} <= report["left_out"].keys()
    assert not report["advice"]["shown"]  # One pool shows nothing.
    # Nothing is gained on the task that has no edit.
    assert report["advice"]["gain"]["value"] == pytest.approx(0.25 * 2 / 3)

    assert HIDDEN_TEST not in json.dumps(scripted.bodies())
    assert not [p for p in tmp_path.rglob("*.json*") if KEY in p.read_text()]
    assert not containers_of(tmp_path)
    assert not connect().api.images(filters={"label": f"{LABEL}={owner_of(tmp_path)}"})

    scripted.requests.clear()
    (tmp_path / "pools.jsonl").unlink()
    text = invoke(*command)
    assert scripted.requests == []
    assert list(read_pools(tmp_path)) == [pool]
    assert "1 pools of 5" in text and "Advice: this pilot shows no gain beyond noise" in text
    with pytest.raises(ConfigError, match=r"ttc\.n: 5 -> 4"):
        invoke(*pilot(baseline, scripted, tmp_path, "--n", 4))


def test_rollouts_let_the_plain_agent_finish_a_stock_episode(baseline, scripted, tmp_path):
    """The agent mends one wrong edit and not the other, within the steps that it has left."""
    name = "toy__calc-0"
    trajectory = json.loads((baseline / f"arms/baseline/0/{name}/{name}.traj.json").read_text())
    config, messages = trajectory["info"]["config"], trajectory["messages"]
    del trajectory["info"]["ttc"], config["model"]["ttc"], messages[6:8]  # One edit is left.
    config["agent"]["step_limit"] = 3
    config["environment"] |= {"executable": "docker", "container_timeout": "2h"}
    config["model"]["model_name"] = f"hosted_vllm/{MODEL}"
    stock = tmp_path / "stock" / name
    stock.mkdir(parents=True)
    (stock / f"{name}.traj.json").write_text(json.dumps(trajectory))

    mendable = "sed -i 's/a - b/a - b + 0/' calc.py"
    slow = "sed -i 's/a - b/a - b * 1/' calc.py # Slow."

    def afterwards(body):
        script = [FIX, NO_EDIT, SUBMIT] if "Slow" in str(body["messages"]) else [FIX, SUBMIT]
        return Reply(command=script[turn_of(body) - 1])

    scripted.answer = samples(mendable, slow, afterwards=afterwards, turn=0)
    more = ["--n", 2, "--rollouts", 2, "--dataset", baseline.parent / "toys.jsonl"]
    report = invoke_json(*pilot(stock.parent, scripted, tmp_path / "out", *more))
    (pool,) = read_pools(tmp_path / "out")
    assert pool.labels == [1, 0]
    assert report["cost"]["decoded_tokens"] > pool.tokens.decoded
    assert sum(turn_of(body) > 0 for body in scripted.bodies()) == 2 * 2 * 2


def test_a_plain_tasks_label_counts_the_earlier_edits(toy_image, scripted, tmp_path):
    row = {"id": "add", "image": toy_image, "workdir": "/testbed", "instruction": "(toy 0)"}
    row["verify"] = f"test -e NOTES && python3 -c 'import calc; {HIDDEN_TEST}'"
    dataset = write_lines(tmp_path / "plain.jsonl", [row])
    scripted.answer = types("touch NOTES", RENAME, WRONG, SUBMIT)
    invoke(*run_arguments(scripted, dataset, tmp_path / "run", "--no-grade"))
    scripted.answer = samples(WRONG, RIGHT)
    invoke(*pilot(tmp_path / "run", scripted, tmp_path / "out", "--n", 2))
    assert [pool.labels for pool in read_pools(tmp_path / "out")] == [[0, 1]]


def test_what_is_no_baseline_is_refused(baseline, scripted, tmp_path):
    with pytest.raises(InputError, match="holds no episode"):
        invoke(*pilot(tmp_path, scripted, tmp_path / "out"))
    with pytest.raises(InputError, match=r"--arm must be one of .*: baseline"):
        invoke(*pilot(baseline, scripted, tmp_path / "out", "--arm", "best"))
    with pytest.raises(InputError, match="an --out of its own"):
        invoke(*pilot(baseline, scripted, baseline))
    (tmp_path / "ttc.yaml").write_text("trigger: keywords")
    with pytest.raises(ConfigError, match="--ttc: remove trigger"):
        invoke(*pilot(baseline, scripted, tmp_path / "out", "--ttc", tmp_path / "ttc.yaml"))

    damaged = shutil.copytree(baseline, tmp_path / "damaged")
    for path in damaged.rglob("*.traj.json"):
        path.write_text("{")
    with pytest.raises(InputError, match=r"no pool to compare on.*no trajectory is whole"):
        invoke(*pilot(damaged, scripted, tmp_path / "out"))

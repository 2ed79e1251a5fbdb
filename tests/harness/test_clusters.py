import importlib.util
import shutil
import subprocess
import threading

import pytest

from agentttc.errors import SetupError
from agentttc.harness.store.folder import RunFolder
from rig.harness import (
    FIX,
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
from rig.scripted import HANG, Scripted
from rig.vllm import free_port
from tests.needs import need

SOLVE = types(FIX, SUBMIT)


@pytest.fixture
def cluster(monkeypatch):
    """A head with no CPUs. `grow()` adds a node."""
    need(importlib.util.find_spec("ray"), "needs the ray extra")
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # Keeps Ray on loopback.
    from ray.cluster_utils import Cluster

    cluster = Cluster()
    small = {"object_store_memory": 80 * 2**20, "node_ip_address": "127.0.0.1"}
    quick = {"health_check_period_ms": 500, "health_check_initial_delay_ms": 0}
    try:
        cluster.add_node(num_cpus=0, include_dashboard=False, _system_config=quick, **small)
        cluster.grow = lambda: cluster.add_node(num_cpus=1, **small)
        yield cluster
    finally:
        cluster.shutdown()


def test_a_run_on_ray_and_two_servers_survives_a_killed_node(cluster, toys, tmp_path):
    doomed, out, killed = cluster.grow(), tmp_path / "out", threading.Event()

    def answer(body):
        return SOLVE(body) if killed.is_set() or turn_of(body) == 0 else HANG

    with Scripted(answer) as first, Scripted(answer) as second:
        more = ["--base-url", second.url, "--ray", cluster.address]
        process = spawn(*run_arguments(first, toys, out, *more))
        try:
            wait_until(lambda: all(len(episode_requests(s)) == 2 for s in (first, second)))
            cluster.grow()
            killed.set()
            cluster.remove_node(doomed, allow_graceful=False)
            log = process.communicate(timeout=120)[1]
        finally:
            process.kill()

    assert process.returncode == 0 and "will be tried again" in log, log
    assert invoke_json("report", out)["arms"][0]["counts"]["resolved"] == 3
    assert {episode.server for episode in RunFolder(out).episodes("baseline")} == {0, 1}
    for server in (first, second):
        episodes = [
            (b["cache_salt"], b["messages"][1]["content"]) for b in episode_requests(server)
        ]
        assert all(episodes.count(episode) == 2 for episode in episodes), "one changed servers"
    assert not containers_of(out)


def test_a_wrong_ray_address_is_refused_at_once(tmp_path):
    need(importlib.util.find_spec("ray"), "needs the ray extra")
    dataset, address = write_lines(tmp_path / "d.jsonl", [toy_row(1)]), f"127.0.0.1:{free_port()}"
    with pytest.raises(SetupError, match=f"Cannot join Ray at {address}"):
        invoke("pull", "--dataset", dataset, "--out", tmp_path, "--ray", address)


def test_apptainer_runs_the_agents_and_another_machine_grades(scripted, toy_image, tmp_path):
    if not shutil.which("apptainer"):
        pytest.skip("needs apptainer")
    probe = "echo $PYTHONPATH; cat /proc/net/dev | grep -c :"
    scripted.answer = types(probe, "sleep 987 & sleep 987", FIX, SUBMIT)
    dataset = write_lines(tmp_path / "d.jsonl", [toy_row(1, toy_image)])
    more = ["--environment", "apptainer", "--no-grade", "-c", "environment.timeout=3"]
    assert "not graded yet" in invoke(*run_arguments(scripted, dataset, tmp_path / "out", *more))
    seen = [m["content"] for m in episode_requests(scripted)[-1]["messages"] if m["role"] == "tool"]
    assert "/testbed\n1\n" in seen[0] and "timed out" in seen[1]
    assert not subprocess.run(["pgrep", "-f", "^sleep 987"], capture_output=True).stdout

    dataset.unlink()
    elsewhere = shutil.move(tmp_path / "out", tmp_path / "elsewhere")
    assert invoke_json("grade", "--out", elsewhere)["resolved"] == 1

"""An outside package's strategy, trigger, evidence and sandbox, installed as a user would."""

import itertools
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from agentttc import Client, ConfigError, TTCConfig
from agentttc.adapters.proxy.overrides import overridden
from rig.proxy import BASH
from rig.scripted import MODEL, Reply

# The longest changes nothing, and the next has a nine.
EDITS = ["x=1", "x=0+0+0+0+0+0", "x=9+9+9+9", "x=2+2"]
BY_PATH = {
    "strategy": {"name": "elsewhere.Longest", "per_token": 2},
    "trigger": "elsewhere:Echoes",
    "sandbox": {"name": "elsewhere.OneFile", "before": EDITS[1]},
    "evidence": ["dry_run", "elsewhere.NoNines"],
}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("outside")
    source = shutil.copytree(Path(__file__).parent / "outside", folder / "source")
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-index", "--no-build-isolation"]
    subprocess.run([*pip, "--target", folder / "site", source], check=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder / "site")
        yield folder / "site"


def step(scripted, config):
    siblings = itertools.cycle(EDITS[1:])
    scripted.answer = lambda body: Reply(
        command=f"echo {next(siblings) if 'seed' in body else EDITS[0]} > src/app.py"
    )
    client = Client(MODEL, scripted.url, config | {"n": 4})
    reply = client.chat([{"role": "user", "content": "Go."}], [BASH])
    assert "x=2+2" in str(reply.message), reply.record.pool
    return reply.record


def test_parts_named_by_path_run_live_and_their_log_opens_without_them(site, scripted, tmp_path):
    record = step(scripted, BY_PATH | {"log": (log := tmp_path / "log.jsonl")})
    assert record.trigger.reason == "an echo"
    assert record.pool.settings["strategy"]["name"] == "elsewhere.Longest"
    witness = tmp_path / "imported"
    env = os.environ | {"PYTHONPATH": str(site), "ELSEWHERE_WITNESS": str(witness)}

    def agentttc(*arguments):
        command = [sys.executable, "-m", "agentttc", *arguments]
        return subprocess.check_output(command, env=env, cwd=tmp_path, text=True)

    shown = agentttc("view", log, "--step", record.id)
    assert "behind on nines by 1)" in " ".join(shown.split())
    agentttc("view", log)
    replayed = json.loads(agentttc("rescore", log, "--json"))
    assert (replayed["replayed"], replayed["winner_changed"]) == (1, 0)
    assert not witness.exists()
    named = agentttc("rescore", log, "--json", "--strategy", "elsewhere.Longest")
    assert json.loads(named)["winner_changed"] == 0 and witness.exists()


def test_parts_may_be_instances(site, scripted):
    import elsewhere

    parts = {
        "strategy": elsewhere.Longest(),
        "trigger": elsewhere.Echoes(),
        "sandbox": elsewhere.OneFile(EDITS[1]),
        "evidence": ["dry_run", elsewhere.NoNines()],
    }
    settings = step(scripted, parts).pool.settings
    assert settings["trigger"] == {"name": "elsewhere.Echoes"}
    assert settings["evidence"]["elsewhere.NoNines"] is True


@pytest.mark.parametrize(
    "overrides",
    [
        {"strategy": "elsewhere.Longest"},
        {"trigger": {"name": "elsewhere:Echoes"}},
        {"sandbox": "elsewhere.OneFile"},
        {"evidence": "elsewhere.NoNines"},
        {"evidence": {"elsewhere.NoNines": True}},
        {"evidence": {"judge": {"name": "elsewhere.NoNines"}}},
        {"evidence": {"checks": ["id"]}},
        {"evidence": {"checks": {"commands": ["id"]}}},
        {"evidence": {"model": {"name": "m", "base_url": "http://127.0.0.1:1"}}},
        {"evidence": {"deadline": 1e6}},
    ],
)
def test_a_request_to_the_proxy_names_no_path_command_or_host(site, monkeypatch, overrides):
    monkeypatch.delitem(sys.modules, "elsewhere", raising=False)
    with pytest.raises(ConfigError):
        overridden(TTCConfig(), overrides, 32)
    assert "elsewhere" not in sys.modules


def test_a_request_keeps_the_servers_own_parts(site):
    server = TTCConfig(**BY_PATH)
    config = overridden(server, {"n": 2, "evidence": {"consensus": True}}, 32)
    assert config.strategy is server.strategy and config.sandbox is server.sandbox
    assert config.evidence.weights["nines"] == -1


@pytest.mark.parametrize(
    ("config", "complaint"),
    [
        ({"strategy": "nowhere.Best"}, "cannot import nowhere.Best"),
        ({"strategy": "json.JSONDecoder"}, "subclass of agentttc.Strategy"),
        ({"trigger": "json.loads"}, "not a class"),
        ({"sandbox": "json.JSONDecoder"}, "try_each"),
        ({"sandbox": "elsewhere.OneFile"}, "'before'"),
    ],
)
def test_a_wrong_path_is_explained(site, config, complaint):
    with pytest.raises(ConfigError, match=complaint):
        Client(MODEL, "http://127.0.0.1:1/v1", config)

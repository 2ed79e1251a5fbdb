"""Each way that loading fails is one line, with the fix."""

import asyncio
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from agentttc.engines.local.engine import load
from agentttc.engines.local.settings import LocalSettings
from agentttc.errors import TTCError
from tests.local.tiny import READOUT, ask, byte_tokenizer, tiny_module

LOAD_EACH = """
import asyncio, sys
from agentttc.engines.local.engine import LocalSettings, load
for name in sys.argv[1:]:
    try:
        asyncio.run(load(name, LocalSettings()))
    except Exception as error:
        print(type(error).__name__, error)
"""


@pytest.fixture
def folder(tmp_path):
    tiny_module().save_pretrained(tmp_path)
    byte_tokenizer().save_pretrained(tmp_path)
    return tmp_path


def complaint(folder, candidates=1, **settings):
    with pytest.raises(TTCError) as caught:
        asyncio.run(load(str(folder), LocalSettings(**settings), candidates))
    assert "\n" not in str(caught.value)
    return str(caught.value)


def test_loads_a_folder(folder):
    engine = asyncio.run(load(str(folder), LocalSettings()))
    assert len(asyncio.run(engine.draft(ask(), READOUT)).tokens()) == 24


def test_a_pool_that_cannot_fit_is_refused_before_the_weights_are_read(folder):
    (folder / "model.safetensors").unlink()
    assert "Lower n or max_tokens" in complaint(folder, candidates=10**8, max_tokens=2048)


def test_or_else_by_the_first_request_that_states_a_limit(folder):
    engine = asyncio.run(load(str(folder), LocalSettings(), candidates=10**8))
    with pytest.raises(TTCError, match="100000000 candidates of 24 tokens need"):
        asyncio.run(engine.draft(ask(), READOUT))


def test_damaged_weights(folder):
    (folder / "model.safetensors").write_bytes(b"cut short")
    assert "damaged" in complaint(folder)


def test_a_base_model(folder):
    (folder / "chat_template.jinja").unlink()
    assert "no chat template" in complaint(folder)


def test_a_missing_device(folder):
    assert "torch finds no cuda:99" in complaint(folder, device="cuda:99")


def test_a_missing_folder(tmp_path):
    assert "neither a folder nor a model" in complaint(tmp_path / "absent")


class Hub(BaseHTTPRequestHandler):
    """Answers for the model `STATUS/CODE` with that status and error code."""

    def do_HEAD(self):
        status, code = self.path.removeprefix("/api/models").split("/")[1:3]
        self.send_response(int(status))
        self.send_header("X-Error-Code", code)
        self.send_header("Content-Length", "0")
        self.end_headers()

    do_GET = do_HEAD


def test_hub_failures(tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        env = {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "HF_HOME": str(tmp_path)}
        names = ["404/RepoNotFound", "403/GatedRepo", "403/Blocked"]
        command = [sys.executable, "-c", LOAD_EACH, *names]
        result = subprocess.run(command, env=os.environ | env, capture_output=True, text=True)
        hub.shutdown()
    unknown, gated, blocked = result.stdout.splitlines()
    assert unknown.startswith("ModelNotFoundError 404/RepoNotFound is neither a folder nor")
    assert gated.startswith("ModelNotFoundError 403/GatedRepo is gated")
    assert blocked.startswith("SetupError could not fetch 403/Blocked")

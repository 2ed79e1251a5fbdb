"""Pulls from a real registry on loopback."""

import json
import shutil
import subprocess
import threading
import urllib.error
import urllib.request
import uuid
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from agentttc.errors import SetupError
from agentttc.harness.containers import images
from agentttc.harness.containers.container import connect, tar_of
from agentttc.harness.containers.images import find_image, remove_image
from rig.harness import (
    FIX,
    SUBMIT,
    invoke,
    invoke_json,
    run_arguments,
    toy_row,
    types,
    wait_until,
    write_lines,
)
from rig.vllm import free_port
from tests.needs import need


@pytest.fixture(scope="module")
def registry(builder, tmp_path_factory):
    need(shutil.which("docker-registry"), "needs Debian's docker-registry")
    folder, address = tmp_path_factory.mktemp("registry"), f"127.0.0.1:{free_port()}"
    storage = {"filesystem": {"rootdirectory": str(folder)}}
    settings = {"version": "0.1", "storage": storage, "http": {"addr": address}}
    config = write_lines(folder / "config.yml", [settings])
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen(["docker-registry", "serve", config], **quiet)

    def is_up():
        with suppress(OSError):
            return urllib.request.urlopen(f"http://{address}/v2/")

    try:
        wait_until(is_up)
        yield address
    finally:
        process.kill()
        process.wait()


@pytest.fixture
def publish(registry):
    """Moves an image, by default a tiny new one, to the registry. Returns its path there."""
    paths = []

    def move(image=None):
        paths.append(path := f"tests/{uuid.uuid4().hex[:12]}:latest")
        name = f"{registry}/{path}".rsplit(":", 1)
        if image:
            connect().api.tag(image, *name)
            remove_image(image)
        else:
            connect().api.import_image_from_data(tar_of({"file": path.encode()}), *name)
        assert "errorDetail" not in connect().api.push(*name)
        remove_image(f"{registry}/{path}")
        return path

    yield move
    for path in paths:
        remove_image(f"tasks.invalid/{path}", registry)


@pytest.fixture
def stingy_mirror(registry):
    """The registry, behind a front that answers 429 while `refusals` lasts."""

    class Front(BaseHTTPRequestHandler):
        refusals = 0

        def do_GET(self):
            if "/manifests/" in self.path and Front.refusals:
                Front.refusals -= self.command == "GET"
                error = {"code": "TOOMANYREQUESTS", "message": "You have reached your pull limit."}
                status, headers, body = 429, {}, json.dumps({"errors": [error]}).encode()
            else:
                accept = {"Accept": ", ".join(self.headers.get_all("Accept") or ["*/*"])}
                request = urllib.request.Request(f"http://{registry}{self.path}", headers=accept)
                try:
                    reply = urllib.request.urlopen(request)
                except urllib.error.HTTPError as error:
                    reply = error
                status, headers, body = reply.status, reply.headers, reply.read()
            self.send_response(status)
            for name, value in (headers or {"Content-Type": "application/json"}).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body if self.command == "GET" else b"")

        do_HEAD = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Front) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        Front.address = f"127.0.0.1:{server.server_port}"
        yield Front
        server.shutdown()


def test_pull_waits_out_a_rate_limit_records_digests_and_resumes(
    publish, stingy_mirror, tmp_path, caplog
):
    name = f"tasks.invalid/{publish()}"
    rows = [toy_row(1, name), toy_row(2, "tasks.invalid/tests/absent:1")]
    dataset = write_lines(tmp_path / "d.jsonl", rows)
    pull = ["pull", "--dataset", dataset, "--out", tmp_path, "--mirror", stingy_mirror.address]
    stingy_mirror.refusals = 1
    try:
        with pytest.raises(SetupError, match="No image for toy__calc-2"):
            invoke(*pull, "--workers", 1)
        assert "toomanyrequests" in caplog.text
        stingy_mirror.refusals = 1
        invoke(*pull, "--slice", ":1")
        assert stingy_mirror.refusals == 1, "an image that is here was asked for again"
        recorded = json.loads((tmp_path / "images.json").read_text())["images"][name]
        assert recorded["id"] == find_image(name).id and "@sha256:" in recorded["digests"][0]
    finally:
        remove_image(name, stingy_mirror.address)


def test_a_run_removes_only_the_images_that_it_pulled(
    publish, registry, altered_image, toy_image, scripted, tmp_path
):
    scripted.answer = types(FIX, SUBMIT)
    name = f"tasks.invalid/{publish(altered_image('touch /new'))}"
    dataset = write_lines(tmp_path / "d.jsonl", [toy_row(1, name), toy_row(2, toy_image)])
    frugal = ["--mirror", registry, "--remove-images", "--block-size", 1]
    invoke(*run_arguments(scripted, dataset, tmp_path / "out", *frugal))
    assert find_image(toy_image) and not find_image(name)
    assert invoke_json("grade", "--out", tmp_path / "out", "--mirror", registry)["resolved"] == 2
    assert not find_image(name), "cached verdicts need no image"


def test_a_pull_that_brings_nothing_is_an_error(builder, monkeypatch):
    pulls = []
    monkeypatch.setattr(images, "_pull", pulls.append)
    with pytest.raises(images.ImageError, match="ended without the image"):
        images.ensure_image("tests/absent:1")
    assert pulls == ["tests/absent:1"]

"""Pulls from a real registry on loopback."""

import json
import shutil
import socket
import subprocess
import threading
import urllib.error
import urllib.request
import uuid
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from agentttc.errors import SetupError
from agentttc.harness.containers import disk, images
from agentttc.harness.containers.container import connect, tar_of
from agentttc.harness.containers.images import ensure_image, find_image, remove_image
from agentttc.harness.machines.hosts import Placement, open_machines
from agentttc.harness.tasks import Task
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
    """The registry, behind a front that answers 429 while `refusals` lasts, and for `limited`."""

    class Front(BaseHTTPRequestHandler):
        refusals = 0
        limited = ""

        def do_GET(self):
            is_limited = Front.limited and Front.limited in self.path
            if "/manifests/" in self.path and (Front.refusals or is_limited):
                Front.refusals -= self.command == "GET" and not is_limited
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


def test_a_run_starts_at_once_and_pulls_ahead_through_a_rate_limit(
    publish, stingy_mirror, altered_image, toy_image, scripted, tmp_path, caplog, monkeypatch
):
    monkeypatch.setattr(images, "has_space", lambda _: True)
    name = f"tasks.invalid/{(path := publish(altered_image('touch /later')))}"
    stingy_mirror.limited = path.partition(":")[0]
    dataset = write_lines(tmp_path / "d.jsonl", [toy_row(1, toy_image), toy_row(2, name)])

    def answer(body):
        if "cache_salt" in body and stingy_mirror.limited:  # The first episode is under way.
            wait_until(lambda: "toomanyrequests" in caplog.text)
            stingy_mirror.limited = ""
            wait_until(lambda: find_image(name))
        return types(f"{FIX}; {SUBMIT}")(body)

    scripted.answer = answer
    more = ["--mirror", stingy_mirror.address, "--block-size", 1, "--no-grade"]
    try:
        assert "2 of 2 are not graded" in invoke(*run_arguments(scripted, dataset, tmp_path, *more))
        assert find_image(name), "the disk had room for it"
    finally:
        remove_image(name, stingy_mirror.address)


def test_a_short_disk_costs_only_finished_images_that_we_pulled(
    publish, registry, tmp_path, monkeypatch
):
    ours, theirs, shared = (f"tasks.invalid/{publish()}" for _ in range(3))
    ensure_image(theirs, registry)
    tasks = [Task(**toy_row(*each)) for each in enumerate([ours, theirs, shared, shared])]
    monkeypatch.setattr(images, "has_space", lambda _: False)

    def here():
        return {name for name in (ours, theirs, shared) if find_image(name)}

    at_removal = []
    with open_machines(tmp_path, Placement(mirror=registry)) as machines:
        groups = machines.walk(tasks, 1, before_removal=lambda _: at_removal.append(here()))
        assert [here() for _ in groups] == [{ours, theirs}, {theirs}, *[{theirs, shared}] * 2]
        assert at_removal == [{ours, theirs}]
        ensure_image(ours, registry)  # This time it is the user who pulls it.
        machines.release_images(tasks)
    assert here() == {ours, theirs}


@pytest.mark.parametrize(
    ("socket_path", "is_measured"),
    [("/run/containerd/containerd.sock", True), ("/run/docker/containerd/containerd.sock", False)],
)
def test_containerd_s_disk_counts_where_it_holds_the_images(
    tmp_path, monkeypatch, socket_path, is_measured
):
    (store := tmp_path / "containerd").mkdir()
    (settings := tmp_path / "config.toml").write_text(f'root = "{store}"')
    daemon = {
        "Name": socket.gethostname(),
        "DockerRootDir": str(tmp_path),
        "DriverStatus": [["driver-type", "io.containerd.snapshotter.v1"]],
        "Containerd": {"Address": socket_path},
    }
    roomy = shutil.disk_usage(tmp_path)._replace(free=10**12)
    monkeypatch.setattr(disk, "_CONTAINERD_SETTINGS", settings)
    monkeypatch.setattr(disk, "require_docker", lambda: daemon)
    monkeypatch.setattr(
        shutil, "disk_usage", lambda path: roomy._replace(free=0) if Path(path) == store else roomy
    )
    assert disk.has_space(1) != is_measured


def test_a_pull_that_brings_nothing_is_an_error(builder, monkeypatch):
    pulls = []
    monkeypatch.setattr(images, "_pull", pulls.append)
    with pytest.raises(images.ImageError, match="ended without the image"):
        images.ensure_image("tests/absent:1")
    assert pulls == ["tests/absent:1"]

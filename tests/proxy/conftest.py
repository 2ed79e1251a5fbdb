import pytest

from rig.proxy import serving
from rig.scripted import Reply, Scripted


@pytest.fixture(scope="package")
def _pair(tmp_path_factory):
    ttc = {"preset": "consilience", "n": 4, "retries": 0, "limits": {"tokens": 100_000}}
    settings = {"keep_alive": 1, "max_n": 8, "max_body_mib": 1}
    folder = tmp_path_factory.mktemp("proxy")
    with Scripted() as upstream, serving(upstream.url, folder, ttc, settings) as proxy:
        yield upstream, proxy


@pytest.fixture
def upstream(_pair):
    server, _ = _pair
    server.answer = lambda body: Reply(command="ls")
    server.requests.clear()
    return server


@pytest.fixture
def proxy(_pair, upstream):
    _, running = _pair
    running.log.write_bytes(b"")
    return running

import gc
import os
import tempfile

import pytest
from hypothesis import HealthCheck, settings

from rig import vllm as vllm_rig
from rig import weightless
from rig.scripted import Scripted
from tests.needs import need

# Importing mini prints a banner and reads the user's own settings.
os.environ["MSWEA_SILENT_STARTUP"] = "1"
os.environ["MSWEA_GLOBAL_CONFIG_DIR"] = tempfile.mkdtemp(prefix="agentttc-tests-")
os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"

_UNTIMED = {"deadline": None, "suppress_health_check": [HealthCheck.too_slow]}
settings.register_profile("seeded", derandomize=True, database=None, **_UNTIMED)
settings.load_profile("seeded")


def pytest_collection_finish():
    """With torch imported, each full collection would stall the threads of a test."""
    gc.freeze()


@pytest.fixture(autouse=True)
def private_default_log(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))


@pytest.fixture(scope="session")
def vllm():
    """Real vLLM with SmolLM2-135M. `vllm.script(...)` decides what it says."""
    need(vllm_rig.is_installed() or "AGENTTTC_TEST_VLLM" in os.environ, vllm_rig.SETUP_HINT)
    with vllm_rig.replaying() as server:
        yield server


@pytest.fixture(scope="session")
def weightless_servers(request):
    need(vllm_rig.is_installed(), vllm_rig.SETUP_HINT)
    used = {name for item in request.session.items for name in item.fixturenames}
    with weightless.shared([name for name in weightless.SHARED if name in used]) as servers:
        yield servers


@pytest.fixture(scope="session")
def gpt_oss(weightless_servers):
    """Real vLLM with gpt-oss's format and cache layout, and no weights. It has `script` too."""
    return weightless_servers["gpt_oss"]


@pytest.fixture(scope="session")
def hybrid(weightless_servers):
    """The same, with Qwen3-Coder-Next's."""
    return weightless_servers["hybrid"]


@pytest.fixture(scope="session")
def stock_gpt_oss(weightless_servers):
    """With no plugin, and without the flag that keeps decoded tokens in the cache."""
    return weightless_servers["stock_gpt_oss"]


@pytest.fixture
def scripted():
    with Scripted() as server:
        yield server


@pytest.fixture
def relay(vllm):
    """Real vLLM behind a relay that records requests and can inject faults."""
    with Scripted(upstream=vllm.root) as server:
        yield server

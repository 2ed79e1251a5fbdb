import json
import subprocess
import sys

import pytest

import agentttc

PUBLIC = """
    Action Candidate CapabilityError Change Client ConfigError ContextWindowExceededError
    EngineError Evidence Goal InputError LogError ModelNotFoundError Plan Pool Reply
    RequestRejectedError Result Sandbox Scored Selector ServerUnavailableError SetupError Stage Step
    StepContext StepRecord Strategy TTCConfig TTCError TextActions TextBlock ToolCalls Trial Trigger
    Verdict Workspace load_config read_log with_requests
""".split()  # noqa: SIM905

USE_THE_BASE_INSTALL = """
import json, sys
from agentttc import *
import agentttc.rescore.compare, agentttc.view.page, agentttc.view.terminal
from agentttc.cli import build_app
build_app([])
print(json.dumps(sorted({name.partition(".")[0] for name in sys.modules})))
"""


def test_the_export_list_is_exactly_this():
    assert agentttc.__all__ == PUBLIC
    assert [getattr(agentttc, name).__name__ for name in PUBLIC] == PUBLIC
    with pytest.raises(AttributeError):
        agentttc.Nonesuch  # noqa: B018


def test_every_error_is_exported_and_is_a_ttc_error():
    errors = {name for name in vars(agentttc.errors) if name.endswith("Error")}
    assert errors == {name for name in PUBLIC if name.endswith("Error")}
    assert all(issubclass(getattr(agentttc, name), agentttc.TTCError) for name in errors)


def test_the_base_import_needs_no_extra():
    from agentttc.cli import _EXTRA_OF_MODULE

    loaded = json.loads(subprocess.check_output([sys.executable, "-c", USE_THE_BASE_INSTALL]))
    assert set(loaded).isdisjoint([*_EXTRA_OF_MODULE, "httpx", "litellm", "starlette", "vllm"])
